"""Finds each submodule's commit on the host: in the user's own checkout, or else in a cached clone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.repo.addresses import is_on_origin_host, lfs_addresses, resolved, settings_in
from orchestra.repo.git import NETWORK_TIMEOUT, Git, GitError
from orchestra.repo.remotes import cached_clone, logged_in, without_login
from orchestra.repo.repository import Repository
from orchestra.repo.trees import SUBMODULE, CommitTree

MAX_DEPTH = 8


@dataclass(frozen=True)
class Submodule:
    path: str
    """From the root of the outermost repository."""
    parent: str
    commit: str
    url: str
    source: Git | None
    """A repository on the host that has the commit."""
    problem: str = ""
    """Why there is no source."""


def untrusted_addresses(repository: Repository, commit: str) -> list[str]:
    """Return the submodule and LFS addresses off origin's host that a run would need. Nothing is fetched."""
    needed = [submodule.url for submodule in _walk(repository, commit, None) if submodule.source is None]
    needed += [url for _, url in lfs_addresses(repository.git, commit)]
    return sorted({without_login(url) for url in needed if not is_on_origin_host(url, repository.origin)})


def use_listed_addresses(repository: Repository, base: str) -> None:
    """Allow the addresses of `untrusted_addresses`, for a run whose user has seen and trusted them."""
    repository.trusted_addresses = untrusted_addresses(repository, base)


def submodules(repository: Repository, commit: str, home: OrchestraHome) -> list[Submodule]:
    """Return a commit's submodules, fetching where needed. A nested one comes after its parent."""
    return list(_walk(repository, commit, home))


def _walk(repository: Repository, commit: str, home: OrchestraHome | None) -> Iterator[Submodule]:
    if not settings_in(repository.git, commit, ".gitmodules"):
        return
    top = Submodule("", "", commit, repository.origin or str(repository.root), repository.git)
    pending = [(top, repository.git_dir, 0)]
    for parent, git_dir, depth in pending:
        if parent.source is None or depth == MAX_DEPTH:
            continue
        for name, own_path, pinned, url in _declared(parent.source, parent.commit):
            path, url = str(PurePosixPath(parent.path, own_path)), resolved(url, parent.url)
            kept = git_dir / "modules" / name
            source, problem = _holding(pinned, kept, repository.root / path / ".git"), ""
            if source is None and home:
                source, problem = _fetched(repository, url, pinned, home)
            found = Submodule(path, parent.path, pinned, url, source, problem)
            pending.append((found, kept, depth + 1))
            yield found


def _declared(git: Git, commit: str) -> Iterator[tuple[str, str, str, str]]:
    settings, tree = dict(settings_in(git, commit, ".gitmodules")), CommitTree(git, commit)
    for key, path in settings.items():
        name = key.removeprefix("submodule.").removesuffix(".path")
        entry = tree.entries.get(path) if key.endswith(".path") else None
        url = settings.get(f"submodule.{name}.url")
        # Either could otherwise lead to any repository on this machine.
        escapes = any(part.startswith("/") or ".." in part.split("/") for part in (name, path))
        if entry and entry.mode == SUBMODULE and url and not escapes:
            yield name, path, entry.id, url


def _holding(commit: str, *git_dirs: Path) -> Git | None:
    for git_dir in filter(Path.exists, git_dirs):
        # The work tree that its settings name may be gone.
        git = Git(git_dir.parent).with_env(GIT_DIR=str(git_dir), GIT_WORK_TREE=str(git_dir.parent))
        if git("cat-file", "-e", f"{commit}^{{commit}}", ok=(0, 1, 128)).status == 0:
            return git
    return None


def _fetched(repository: Repository, url: str, commit: str, home: OrchestraHome) -> tuple[Git | None, str]:
    near = is_on_origin_host(url, repository.origin)
    # What a trusted submodule nests cannot be listed before it is fetched, and is pinned by it.
    if not near and not repository.trusted_addresses:
        remedy = "Run `git submodule update --init --recursive` in your clone, or `orchestra trust`."
        return None, f"{without_login(url)} is not on origin's host. {remedy}"
    login = repository.login if near else None
    try:
        folder = cached_clone(url, home, login)
        if not _holding(commit, folder):
            git = logged_in(Git(folder, bare=True), url, login)
            git("fetch", "-q", "origin", f"{commit}:refs/orchestra/pinned/{commit}", timeout=NETWORK_TIMEOUT)
    except (UsageError, GitError) as error:
        return None, str(error)
    return Git(folder, bare=True), ""
