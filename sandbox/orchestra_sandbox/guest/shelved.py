"""Work that an agent left in its clone's stash, or on a branch that is not checked out."""

from __future__ import annotations

import os
from collections.abc import Iterator

from .store import GuestGit

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames")
_CHANGED_BY_GIT = ("HEAD", "logs/HEAD", "logs/refs/stash", "refs/heads", "packed-refs")
_MAX_STASHES = 20


class Shelved:
    def __init__(self, clone: GuestGit) -> None:
        self._clone = clone
        self._signature: list[tuple[int, int] | None] = []
        self._files: dict[str, tuple[str, str | None]] = {}

    def files(self, base: str) -> dict[str, tuple[str, str | None]]:
        """Return each such path with its place (`stash` or `branch`) and its blob there, which is None if
        deleted.
        """
        # There is no log until someone has committed, stashed or switched.
        if not os.path.isdir(os.path.join(self._clone.git_dir, "logs")):
            return {}
        signature = [_signature(os.path.join(self._clone.git_dir, name)) for name in _CHANGED_BY_GIT]
        if signature != self._signature:
            self._signature, self._files = signature, {}
            for place, changes in self._changes(base):
                for at in range(0, len(changes) - 1, 2):
                    blob = changes[at].split()[3]
                    self._files.setdefault(changes[at + 1], (place, blob if blob.strip("0") else None))
        return self._files

    def _changes(self, base: str) -> Iterator[tuple[str, list[str]]]:
        """Yield the raw diffs of the stashes, newest first, and then of the other branches."""
        ask = self._clone.ask
        for stash in ask("rev-list", "-g", f"-{_MAX_STASHES}", "refs/stash", "--", separator="\n"):
            yield "stash", ask("diff-tree", "-r", *_RAW, f"{stash}^1", stash, "--")
            yield "stash", ask("diff-tree", "-r", *_RAW, "--root", "--no-commit-id", f"{stash}^3", "--")
        yield "branch", ask("log", "--format=", *_RAW, "--branches", "--not", "HEAD", base, "--")


def _signature(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size
