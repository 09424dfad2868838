"""A read-only view of a project's files, whether they are in a commit or in a folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


class FileTree(Protocol):
    """The files of a commit or a folder."""

    def paths(self) -> Sequence[str]:
        """Return every file's path, relative to the root and with forward slashes."""

    def read(self, path: str) -> bytes | None:
        """Return a file's content, or None if there is no such file. Links are followed only within the tree."""


@dataclass(frozen=True)
class FileChange:
    """How one file differs between two commits."""

    path: str
    kind: Literal["added", "modified", "deleted"]
    added_lines: int = 0
    removed_lines: int = 0
    binary: bool = False
