"""The changed code of one file, in any language."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Piece:
    """A changed statement or line."""

    first: int
    last: int
    marker_lines: frozenset[int]
    """It ran if any of these lines did."""
    on_import: bool = False
    alters_value: bool = False
    """It runs on import, and gives a new value to a name that was there before."""
    optional: bool = False
    """That no test runs it is no gap, as with the fallback for a missing module."""
    branch: range = range(0)
    """The lines of its branch, if that is for one platform or version. It is optional where none of them runs."""
    on_def_line: bool = False
    """Its line also runs when its function is defined, so only a run during a test counts."""


@dataclass(frozen=True)
class Mutant:
    """A small fault, put in place of the text between two positions. Columns count bytes of UTF-8."""

    piece: Piece
    start: tuple[int, int]
    end: tuple[int, int]
    replacement: str
    description: str
    """Completes "The tests still pass with …"."""


@dataclass
class ChangedCode:
    """One changed file's new content, with its changed statements and their mutants."""

    path: str
    data: bytes
    pieces: list[Piece] = field(default_factory=list)
    deletes: bool = False
    beside_deletions: set[int] = field(default_factory=set)
    """The lines just before and after deleted ones, in the same function."""
    mutants: list[Mutant] = field(default_factory=list)

    @property
    def called_lines(self) -> set[int]:
        """The lines by which a test is known to run the change."""
        lines = {line for piece in self.pieces if not piece.on_import for line in piece.marker_lines}
        return lines | self.beside_deletions

    @property
    def watched_lines(self) -> set[int]:
        """All the lines that the tracer has to record."""
        branches = {piece.branch for piece in self.pieces}
        return self.called_lines.union(*branches, *(piece.marker_lines for piece in self.pieces))
