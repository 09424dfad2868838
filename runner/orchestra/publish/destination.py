"""The remote that a run publishes to, and the forge behind it. Whatever reaches either of them blocks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.forges.choose import forge_for
from orchestra.forges.errors import ForgeError, push_refusal
from orchestra.forges.forge import Forge, PullRequest
from orchestra.repo.git import NETWORK_TIMEOUT, GitError
from orchestra.repo.remotes import Login, host_of, without_login
from orchestra.repo.repository import Repository


@dataclass(frozen=True)
class Destination:
    repository: Repository
    remote: str
    forge: Forge | None
    """None for a remote that has no pull requests."""
    login: Login | None

    def require_forge(self, purpose: str) -> Forge:
        if self.forge is None:
            raise UsageError(
                f"`{self.remote}` is on no forge that Orchestra knows, so it cannot {purpose}."
                " Name yours with the `forge` setting."
            )
        return self.forge

    def tips(self, *branches: str) -> dict[str, str]:
        """The commits of those branches that the remote has. They are fetched, and no ref is changed."""
        refs = {f"refs/heads/{branch}": branch for branch in branches}
        with _refusals("fetch"):
            listed = self.repository.remote_refs(self._source(), *refs, login=self.login)
        tips = {ref: commit for ref, commit in listed.items() if ref in refs}
        self._fetch(tips)
        return {refs[ref]: commit for ref, commit in tips.items()}

    def heads(self) -> dict[str, str]:
        """The commits of all the remote's branches, none of which is fetched."""
        with _refusals("fetch"):
            listed = self.repository.remote_refs(self._source(), "refs/heads/*", login=self.login)
        return {ref.removeprefix("refs/heads/"): commit for ref, commit in listed.items()}

    def fetch_tips(self, tips: dict[str, str]) -> None:
        self._fetch({f"refs/heads/{branch}": commit for branch, commit in tips.items()})

    def branches(self, pattern: str) -> list[str]:
        with _refusals("fetch"):
            listed = self.repository.remote_refs(self._source(), f"refs/heads/{pattern}", login=self.login)
        return [ref.removeprefix("refs/heads/") for ref in listed]

    def head_of(self, pull: PullRequest) -> str:
        """The head that `pull` names, fetched: never one that was pushed since."""
        self._fetch({f"refs/heads/{pull.head}" if pull.push_branch else pull.fetch_ref: pull.head_sha})
        if self.repository.find(pull.head_sha) != pull.head_sha:
            raise ForgeError("refused", f"Pull request {pull.number} no longer holds {pull.head_sha[:12]}")
        return pull.head_sha

    def deepen(self, branch: str) -> None:
        """Give a shallow clone its history."""
        if (self.repository.git_dir / "shallow").exists():
            source = self._source()
            options = ("--quiet", "--unshallow", "--no-tags", "--refmap=", "--recurse-submodules=no")
            with _refusals("fetch"):
                git = self.repository.reaching(source, self.login)
                git("fetch", *options, "--", source, f"refs/heads/{branch}", timeout=NETWORK_TIMEOUT)

    def push(self, commit: str, branch: str, *, dry_run: bool = False) -> None:
        with _refusals("push"):
            self.repository.push(self.remote, commit, f"refs/heads/{branch}", self.login, dry_run=dry_run)

    def _fetch(self, commits: dict[str, str]) -> None:
        if lacking := [ref for ref, commit in commits.items() if not self.repository.find(commit)]:
            with _refusals("fetch"):
                self.repository.fetch(self._source(), lacking, self.login)

    def _source(self) -> str:
        """What counts is the state of the place that we push to, which a fetch need not read."""
        pushed_to = self.repository.push_url(self.remote)
        fetched_from = without_login(self.repository.git("remote", "get-url", "--", self.remote).text)
        return self.remote if pushed_to == fetched_from else pushed_to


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
    return Destination(repository, remote, forge, _login(forge, pushed_to))


def login_for(url: str, team: Team) -> Login | None:
    """The forge's token where this machine has one. Otherwise Git uses its own credentials."""
    try:
        return _login(forge_for(url, os.environ, kind=team.forge.kind, api_url=team.forge.api_url), url)
    except UsageError:
        return None


def _login(forge: Forge | None, url: str) -> Login | None:
    """A mirror that stands in for the forge is not sent the forge's token."""
    if forge is None or host_of(url) not in (host_of(forge.server.web_url), host_of(forge.server.api_url)):
        return None
    return Login(forge.token, "oauth2" if forge.server.kind == "gitlab" else "x-access-token")


@contextmanager
def _refusals(action: str) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise push_refusal(error.reason, action) from None
