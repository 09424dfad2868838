"""The user's repository. Its working tree, index and HEAD are only ever read."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree
from orchestra.core.home import OrchestraHome
from orchestra.core.text import suggest
from orchestra.repo import lfs
from orchestra.repo.git import NETWORK_TIMEOUT, Git, GitError
from orchestra.repo.remotes import Login, cached_clone, host_of, logged_in, without_login
from orchestra.repo.trees import CommitTree, FolderTree

FALLBACK_NAME = "Orchestra"
FALLBACK_EMAIL = "orchestra@localhost"
UNCOMMITTED = "Add uncommitted changes"
_ENDS_WITH_HEAD = re.compile(r"\n([0-9a-f]{40}|[0-9a-f]{64})(?:\nHEAD|\nrefs/heads/(.+)|\nrefs/.+)?\Z")


@dataclass(frozen=True)
class Head:
    """Where HEAD points."""

    commit: str | None
    """None on a branch that has no commits yet."""
    branch: str | None
    """None on a detached HEAD."""


class Repository:
    """The user's repository, or the cached clone of a URL."""

    def __init__(self, root: Path, git_dir: Path, *, bare: bool, subfolder: str = "") -> None:
        self.root = root
        """The top of the working tree, or the repository itself where it is bare."""
        self.git_dir = git_dir
        """Shared by all linked worktrees."""
        self.bare = bare
        self.subfolder = subfolder
        """Where it was opened, relative to the root; empty at the root."""
        self.git = Git(root, bare=bare)
        self.login: Login | None = None
        """For origin's host, where submodules, LFS objects or a partial clone's files must be fetched."""
        self.trusted_addresses: Sequence[str] = ()
        """The submodule and LFS addresses on another host than origin's that may be used."""

    @classmethod
    def open(cls, path_or_url: str | Path, home: OrchestraHome, login: Login | None = None) -> "Repository":
        """Open the repository at a path. A URL is cloned into a cache under `home`, or refreshed there."""
        folder = Path(path_or_url).expanduser().absolute()
        if not folder.exists() and host_of(str(path_or_url)) is not None:
            folder = cached_clone(str(path_or_url), home, login)
        shown = without_login(str(path_or_url)) if host_of(str(path_or_url)) is not None else folder
        if not folder.is_dir():
            raise UsageError(f"{shown} is not a folder: give the path or URL of a Git repository.")
        repository = cls._discover(folder, home)
        if not repository.head.commit and not repository.refs("refs/", limit=1):
            raise UsageError(f"{shown} has no commits yet: commit something for a run to start from.")
        repository.login = login
        return repository

    @classmethod
    def _discover(cls, folder: Path, home: OrchestraHome) -> "Repository":
        # Any other bare repository is subject to the user's `safe.bareRepository`.
        is_our_clone = folder.resolve().is_relative_to(home.root.resolve()) and (folder / "HEAD").is_file()
        git = Git(folder, bare=is_our_clone)
        folders = ("--is-inside-work-tree", "--show-cdup", "--git-common-dir")
        try:
            # With --revs-only, a HEAD that has no commit prints nothing, and is no error.
            facts = git(
                "rev-parse", *folders, "--revs-only", "HEAD^{commit}", "--symbolic-full-name", "HEAD"
            ).text
        except GitError as error:
            if "not a git repository" not in error.reason:
                raise UsageError(f"Git cannot open {folder}: {error.reason}") from None
            remedy = "run this inside one, or name one with --repo."
            raise UsageError(f"{folder} is not in a Git repository: {remedy}") from None
        head = _ENDS_WITH_HEAD.search(facts)
        inside, _, rest = facts[: head.start() if head else None].partition("\n")
        if inside == "true":
            up, _, common = rest.partition("\n")
            root = (folder / up).resolve()
            subfolder = folder.resolve().relative_to(root).as_posix() if up else ""
            repository = cls(root, (folder / common).resolve(), bare=False, subfolder=subfolder)
        else:
            git_dir = (folder / git("rev-parse", "--git-common-dir").text).resolve()
            repository = cls(git_dir, git_dir, bare=True)
        if head and head[2]:
            repository.head = Head(head[1], head[2])
        return repository

    @cached_property
    def head(self) -> Head:
        """HEAD as it was when the repository was opened. `resolve` and `current_branch` ask Git again."""
        return Head(self.find("HEAD"), self.current_branch())

    def find(self, ref: str) -> str | None:
        """Return the commit that a name stands for, if this repository has it."""
        found = self.git(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}", ok=(0, 1, 128)
        )
        return found.text if found.status == 0 else None

    def resolve(self, ref: str = "HEAD") -> str:
        """Return the commit that a name stands for, or raise `UsageError`.

        Like `git switch`, it also finds a branch that only origin has.
        """
        if commit := self.find(ref) or self.find(f"refs/remotes/origin/{ref}"):
            return commit
        known = [name.split("/", 2)[2] for name in self.refs("refs/heads/", "refs/remotes/", limit=30)]
        raise UsageError(f"`{ref}` names no commit in {self.root}. {suggest(ref, known)}")

    def refs(self, *prefixes: str, limit: int = 0) -> dict[str, str]:
        """Return object ids by full ref name."""
        listing = self.git("for-each-ref", f"--count={limit}", "--format=%(refname) %(objectname)", *prefixes)
        return dict(line.split(" ") for line in listing.text.split("\n") if line)

    def delete_ref(self, ref: str) -> None:
        self.git("update-ref", "-d", "--", ref)

    def current_branch(self) -> str | None:
        """Return HEAD's branch, or None if it is detached.

        The clone of a URL gives that URL's default branch.
        """
        ref = self.git("symbolic-ref", "-q", "HEAD", ok=(0, 1)).text
        if not ref and self.bare:
            ref = self.git("symbolic-ref", "-q", "refs/remotes/origin/HEAD", ok=(0, 1)).text
        return ref.removeprefix("refs/heads/").removeprefix("refs/remotes/origin/") or None

    def default_branch(self) -> str | None:
        """Return origin's default branch, as far as this clone knows it."""
        ref = self.git("symbolic-ref", "-q", "refs/remotes/origin/HEAD", ok=(0, 1)).text
        usual = (name for name in ("main", "master") if self.find(f"refs/heads/{name}"))
        return ref.removeprefix("refs/remotes/origin/") or next(usual, None) or self.current_branch()

    def checked_out(self, branch: str) -> bool:
        """Return whether any worktree has the branch, also in the middle of a rebase or bisection."""
        ref = f"refs/heads/{branch}"
        if f"branch {ref}" in self.git("worktree", "list", "--porcelain").text.split("\n"):
            return True
        return any(
            marker.is_file() and marker.read_text(errors="replace").strip() in (ref, branch)
            for folder in (self.git_dir, *self.git_dir.glob("worktrees/*"))
            for name in ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
            for marker in [folder / name]
        )

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.git("merge-base", "--is-ancestor", "--", older, newer, ok=(0, 1)).status == 0

    def is_dirty(self) -> bool:
        arguments = ("--porcelain", "-z", "--untracked-files=normal", "--ignore-submodules=dirty")
        return not self.bare and bool(self.git("status", *arguments).data)

    def commit_dirty(self) -> str:
        """Return a child of HEAD that holds the working tree, or HEAD itself if there is nothing to add."""
        head = self.resolve()
        if self.bare:
            return head
        index = self.root / self.git("rev-parse", "--git-path", "index").text
        with tempfile.TemporaryDirectory(prefix="orchestra-") as folder:
            git = self.as_user.with_env(GIT_INDEX_FILE=f"{folder}/index")
            git = git.with_config(("core.splitIndex", "false"))
            if index.exists():
                shutil.copy2(index, f"{folder}/index")
            git("add", "--all")
            tree = git("write-tree").text
        if tree == self.git("rev-parse", f"{head}^{{tree}}").text:
            return head
        return self.as_user("commit-tree", tree, "-p", head, "-m", UNCOMMITTED).text

    def untracked_in(self, commit: str) -> list[str]:
        """Return the files that a commit adds and that are not in the user's index."""
        options = ("-r", "-z", "--no-renames", "--no-commit-id", "--name-only", "--diff-filter=A")
        tracked = set(self.git("ls-files", "-z").fields)
        return [path for path in self.git("diff-tree", *options, commit).fields if path not in tracked]

    def former_tips(self, ref: str) -> list[str]:
        """Return the commits that a ref holds and has held, as far as its log goes."""
        if not (tip := self.find(ref)):
            return []
        logged = self.git("rev-list", "--walk-reflogs", ref, "--").text.split()
        # The oldest entry also says where the ref was before it.
        return [tip, *logged, *filter(None, [self.find(f"{ref}@{{{len(logged)}}}")])]

    def files(self, commit: str) -> CommitTree:
        return CommitTree(self.git, commit)

    def working_files(self) -> FileTree:
        """Return the tracked and unignored files as they are on disk, or HEAD's in a bare repository."""
        return self.files(self.resolve()) if self.bare else FolderTree(self.git)

    def setting(self, key: str, kind: str | None = None) -> str | None:
        typed = [f"--type={kind}"] if kind else []
        return self.git("config", *typed, "--get", key, ok=(0, 1)).text or None

    @cached_property
    def as_user(self) -> Git:
        """Git with the user's identity, or ours where they have set none."""
        fallback: dict[str, str] = {}
        for role in ("AUTHOR", "COMMITTER"):
            strict = self.git.with_config(("user.useConfigOnly", "true"))
            if strict("var", f"GIT_{role}_IDENT", ok=(0, 128)).status:
                fallback |= {f"GIT_{role}_NAME": FALLBACK_NAME, f"GIT_{role}_EMAIL": FALLBACK_EMAIL}
        return self.git.with_env(**fallback)

    def commit_tree(self, *arguments: str, message: str, objects: Path) -> str:
        """Write a commit by the user into another object folder, and return its id."""

        def write(git: Git) -> str:
            git = git.with_config(("i18n.commitEncoding", "UTF-8")).with_env(
                GIT_OBJECT_DIRECTORY=str(objects)
            )
            return git("commit-tree", *arguments, stdin=message.encode(errors="replace")).text

        # Most users have an identity, and finding that out beforehand takes two more processes.
        try:
            return write(self.git.with_config(("user.useConfigOnly", "true")))
        except GitError:
            if self.as_user == self.git:
                raise
            return write(self.as_user)

    def author(self) -> tuple[str, str]:
        """Return the name and email address that a run's commits get."""
        name, _, rest = self.as_user("var", "GIT_AUTHOR_IDENT").text.partition(" <")
        return name, rest.partition(">")[0]

    def own_addresses(self) -> set[str]:
        """Return the user's email addresses in lower case: the current one, and any that has committed in
        this clone.
        """
        options = ("--walk-reflogs", "--grep-reflog=^commit", "--no-show-signature", "--format=%ce")
        used = self.git("log", *options, "HEAD", "--", ok=(0, 128)).text.split()
        return {address.lower() for address in (self.author()[1], FALLBACK_EMAIL, *used)}

    def remotes(self) -> dict[str, str]:
        """Return the remotes' URLs by name, as configured but without any login."""
        found = self.git("config", "-z", "--get-regexp", r"^remote\..*\.url$", ok=(0, 1))
        pairs = (entry.partition("\n") for entry in reversed(found.fields))
        return {key[len("remote.") : -len(".url")]: without_login(url) for key, _, url in pairs}

    @cached_property
    def origin(self) -> str:
        """Origin's URL; empty if there is none."""
        return self.remotes().get("origin", "")

    @property
    def is_partial(self) -> bool:
        return any(self.git_dir.glob("objects/pack/*.promisor"))

    def move_large_files(self, action: str, remote: str, commit: str, login: Login | None) -> None:
        """Fetch or push a commit's Git LFS objects."""
        git = self.git_for_remote(remote, login)
        lfs.transfer(
            git, self.git_dir, action, remote, commit, origin=self.origin, trusted=self.trusted_addresses
        )

    def push_url(self, remote: str) -> str:
        """Return where a push really goes, after the user's rewriting rules."""
        return without_login(self.git("remote", "get-url", "--push", "--", remote).text)

    def push(
        self, remote: str, commit: str, ref: str, login: Login | None = None, *, dry_run: bool = False
    ) -> None:
        """Push a commit to the full name `ref`, never by force.

        `remote` is a name or a URL. Raises `GitError`.
        """
        self._check_ref(ref)
        git = self.git_for_remote(remote, login, "--push")
        options = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no", *["--dry-run"] * dry_run)
        commit = self.resolve(commit)
        # Hooks are off, so the one with which Git LFS uploads does not run.
        if not dry_run and (self.git_dir / "lfs" / "objects").is_dir() and lfs.is_used(self.git, commit):
            self.move_large_files("push", remote, commit, login)
        git("push", *options, "--", remote, f"{commit}:{ref}", timeout=NETWORK_TIMEOUT)

    def fetch(
        self, remote: str, refspecs: Sequence[str], login: Login | None = None, *, strict: bool = False
    ) -> None:
        """Fetch only the refs that `refspecs` name, such as `+refs/pull/7/head:refs/orchestra/pull/7`."""
        options = ("--quiet", "--no-tags", "--no-prune", "--refmap=", "--no-write-fetch-head")
        git = self.git_for_remote(remote, login)
        git = git.with_config(("fetch.fsckObjects", "true")) if strict else git
        git("fetch", *options, "--recurse-submodules=no", "--", remote, *refspecs, timeout=NETWORK_TIMEOUT)

    def remote_refs(self, remote: str, *patterns: str, login: Login | None = None) -> dict[str, str]:
        listing = self.git_for_remote(remote, login)("ls-remote", "--", remote, *patterns).text
        return {ref: name for line in listing.split("\n") if line for name, ref in [line.split("\t")]}

    def git_for_remote(self, remote: str, login: Login | None, *direction: str) -> Git:
        """Return a Git that offers `login` to this remote's host."""
        if login is None:
            return self.git
        url = self.git("remote", "get-url", *direction, "--", remote, ok=(0, 2, 128)).text
        return logged_in(self.git, url or remote, login)

    def _check_ref(self, ref: str) -> None:
        if not ref.startswith("refs/") or self.git("check-ref-format", ref, ok=(0, 1)).status:
            raise UsageError(f"`{ref}` is not the full name of a ref, such as refs/heads/main.")
