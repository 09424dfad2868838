"""Commits that no ref holds, made without touching the working tree or the index. The same input gives the same id."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from orchestra.core.errors import UsageError
from orchestra.repo.git import Git, GitError
from orchestra.repo.repository import FALLBACK_EMAIL, FALLBACK_NAME, Repository

_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", FALLBACK_NAME), ("EMAIL", FALLBACK_EMAIL), ("DATE", "2000-01-01T00:00:00Z"))
}


def with_files(repository: Repository, parent: str | None, files: Mapping[str, str]) -> str:
    """Return a child of `parent`, or else a first commit, that has these files."""
    with _index_of(repository, parent) as git:
        blobs = {
            path: git("hash-object", "-w", "--stdin", stdin=text.encode()) for path, text in files.items()
        }
        listing = "".join(f"100644 {blob.text}\t{path}\0" for path, blob in blobs.items())
        git("update-index", "-z", "--index-info", stdin=os.fsencode(listing))
        if dropped := files.keys() - set(git("ls-files", "-z").fields):
            raise UsageError(f"Git cannot hold a file called `{min(dropped)}` there. Rename it.")
        return _commit(git, parent)


def with_patch(repository: Repository, parent: str, patch: str) -> str:
    """Return a child of `parent` with the patch applied. Raises `UsageError` where it does not apply."""
    with _index_of(repository, parent) as git:
        try:
            git("apply", "--cached", "--whitespace=nowarn", stdin=patch.removesuffix("\n").encode() + b"\n")
        except GitError as error:
            raise UsageError(f"A patch does not apply: {error.reason}") from None
        return _commit(git, parent)


@contextmanager
def _index_of(repository: Repository, commit: str | None) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="orchestra-") as folder:
        git = repository.git.with_env(GIT_INDEX_FILE=f"{folder}/index", **_IDENTITY)
        git = git.with_config(("core.splitIndex", "false"), ("core.sparseCheckout", "false"))
        git("read-tree", commit or "--empty")
        yield git


def _commit(git: Git, parent: str | None) -> str:
    parents = ["-p", parent] if parent else []
    return git("commit-tree", "--no-gpg-sign", *parents, "-m", "Add files", git("write-tree").text).text
