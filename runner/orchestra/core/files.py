"""A read-only view of a project's files, whether they are in a commit or in a folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol


class FileTree(Protocol):
    def paths(self) -> Sequence[str]:
        """Every file, relative to the root and with forward slashes."""

    def read(self, path: str) -> bytes | None:
        """None where there is no such file. A link is followed only to another file of the tree."""


@dataclass(frozen=True)
class FileChange:
    path: str
    kind: Literal["added", "modified", "deleted"]
    added_lines: int = 0
    removed_lines: int = 0
    binary: bool = False
