"""The remote that a run publishes to, and the forge behind it."""

import os
from dataclasses import dataclass

from orchestra.core.errors import UsageError
from orchestra.forges.choose import forge_for
from orchestra.forges.forge import Forge
from orchestra.repo.remotes import Login, host_of
from orchestra.repo.repository import Repository
from orchestra.team.schema import Team


@dataclass(frozen=True)
class Destination:
    remote: str
    forge: Forge | None
    """None for a remote that has no pull requests."""
    login: Login | None


def destination_of(repository: Repository, team: Team) -> Destination:
    """Makes no request. Raises `UsageError` for a missing remote or token."""
    remote = team.pull_request.remote
    url = repository.remotes().get(remote)
    if url is None:
        raise UsageError(
            f"There is no remote `{remote}` to push to. Add it with `git remote add {remote} URL`."
        )
    pushed_to = repository.push_url(remote)
    forge = forge_for(
        url, os.environ, rewritten_url=pushed_to, kind=team.forge.kind, api_url=team.forge.api_url
    )
    return Destination(remote, forge, _login(forge, pushed_to))


def _login(forge: Forge | None, url: str) -> Login | None:
    """A mirror that stands in for the forge is not sent the forge's token."""
    if forge is None or host_of(url) not in (host_of(forge.server.web_url), host_of(forge.server.api_url)):
        return None
    return Login(forge.token, "oauth2" if forge.server.kind == "gitlab" else "x-access-token")
