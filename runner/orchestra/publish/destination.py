"""The remote that a run publishes to, and the forge behind it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.forges.choose import forge_for
from orchestra.forges.errors import ForgeError, push_refusal
from orchestra.forges.forge import Forge, PullRequest
from orchestra.forges.registry import known_kind
from orchestra.repo.git import NETWORK_TIMEOUT, GitError
from orchestra.repo.remotes import Login, host_of, without_login
from orchestra.repo.repository import Repository


@dataclass(frozen=True)
class Destination:
    """A remote and its forge. The methods block, and raise `ForgeError` if the remote refuses."""

    repository: Repository
    remote: str
    forge: Forge | None
    """None for a remote that has no pull requests."""
    login: Login | None

    def require_forge(self, purpose: str) -> Forge:
        """Return the forge, or raise `UsageError` saying that `purpose` needs one."""
        if self.forge is None:
            raise UsageError(
                f"`{self.remote}` is on no forge that Orchestra knows, so it cannot {purpose}."
                " Name yours with the `forge` setting."
            )
        return self.forge

    def tips(self, *branches: str) -> dict[str, str]:
        """Fetch those of the branches that the remote has, and return their commits by name. No ref is
        changed.
        """
        refs = {f"refs/heads/{branch}": branch for branch in branches}
        with _refusals("fetch"):
            listed = self.repository.remote_refs(self.source(), *refs, login=self.login)
        tips = {ref: commit for ref, commit in listed.items() if ref in refs}
        self._fetch(tips)
        return {refs[ref]: commit for ref, commit in tips.items()}

    def tip(self, branch: str) -> str:
        """Fetch a branch that must exist, and return its commit."""
        if (tip := self.tips(branch).get(branch)) is None:
            raise ForgeError("base_missing", f"`{self.remote}` has no branch `{branch}`")
        return tip

    def heads(self) -> dict[str, str]:
        """Return the commits of all the remote's branches by name, without fetching them."""
        with _refusals("fetch"):
            listed = self.repository.remote_refs(self.source(), "refs/heads/*", login=self.login)
        return {ref.removeprefix("refs/heads/"): commit for ref, commit in listed.items()}

    def fetch_tips(self, tips: dict[str, str]) -> None:
        self._fetch({f"refs/heads/{branch}": commit for branch, commit in tips.items()})

    def branches(self, pattern: str) -> list[str]:
        """Return the names of the remote's branches that match a glob."""
        with _refusals("fetch"):
            listed = self.repository.remote_refs(self.source(), f"refs/heads/{pattern}", login=self.login)
        return [ref.removeprefix("refs/heads/") for ref in listed]

    def head_of(self, pull: PullRequest) -> str:
        """Fetch and return the head commit that `pull` names, never one that was pushed since."""
        has_branch = pull.push_branch and pull.is_open
        self._fetch({f"refs/heads/{pull.head}" if has_branch else pull.fetch_ref: pull.head_sha})
        if self.repository.find(pull.head_sha) != pull.head_sha:
            raise ForgeError("refused", f"Pull request {pull.number} no longer holds {pull.head_sha[:12]}")
        return pull.head_sha

    def deepen(self, branch: str) -> None:
        """Fetch a branch's whole history, if the clone is shallow."""
        if (self.repository.git_dir / "shallow").exists():
            source = self.source()
            options = ("--quiet", "--unshallow", "--no-tags", "--refmap=", "--recurse-submodules=no")
            with _refusals("fetch"):
                git = self.repository.git_for_remote(source, self.login)
                git("fetch", *options, "--", source, f"refs/heads/{branch}", timeout=NETWORK_TIMEOUT)

    def push(self, commit: str, branch: str, *, dry_run: bool = False) -> None:
        with _refusals("push"):
            self.repository.push(self.remote, commit, f"refs/heads/{branch}", self.login, dry_run=dry_run)

    def _fetch(self, commits: dict[str, str]) -> None:
        if lacking := [ref for ref, commit in commits.items() if not self.repository.find(commit)]:
            with _refusals("fetch"):
                self.repository.fetch(self.source(), lacking, self.login)

    def source(self) -> str:
        """Return the remote or address to read: the one that pushes go to, if it differs from the one for
        fetches.
        """
        pushed_to = self.repository.push_url(self.remote)
        fetched_from = without_login(self.repository.git("remote", "get-url", "--", self.remote).text)
        return self.remote if pushed_to == fetched_from else pushed_to


def destination_of(repository: Repository, team: Team) -> Destination:
    """Return where the team publishes, without making a request. Raise `UsageError` for a missing remote or
    token.
    """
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
    """Return a login with the forge's token if this machine has one. With None, Git uses its own credentials."""
    try:
        return _login(forge_for(url, os.environ, kind=team.forge.kind, api_url=team.forge.api_url), url)
    except UsageError:
        return None


def _login(forge: Forge | None, url: str) -> Login | None:
    """Return the login for an address on the forge's own host. A mirror is never sent the forge's token."""
    if forge is None or host_of(url) not in (host_of(forge.server.web_url), host_of(forge.server.api_url)):
        return None
    return Login(forge.token, known_kind(forge.server.kind).git_user)


@contextmanager
def _refusals(action: str) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise push_refusal(error.reason, action) from None
