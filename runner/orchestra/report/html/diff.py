"""Splits a patch into files, chunks and numbered lines. Nothing is parsed or highlighted until it is shown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from markupsafe import Markup

from orchestra.core.diffs import FilePatch, split_by_file
from orchestra.report.gaps import Gaps
from orchestra.report.html.highlight import Piece, coloured, markup, visible

PART_LINES = 200
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_NO_NEWLINE = "\\"


class DiffLine(NamedTuple):
    """A line of a diff, with its numbers in the old and new file."""

    old: int | None
    new: int | None
    text: str


@dataclass
class Block:
    """A hunk's heading, a run of unchanged lines, or removed lines with the added lines that replace them."""

    heading: str = ""
    same: list[DiffLine] = field(default_factory=list)
    removed: list[DiffLine] = field(default_factory=list)
    added: list[DiffLine] = field(default_factory=list)

    def __len__(self) -> int:
        return bool(self.heading) + len(self.same) + len(self.removed) + len(self.added)


@dataclass(frozen=True)
class DiffChunk:
    """As much of a file's diff as is sent to the browser at once."""

    path: str
    blocks: list[Block]
    gaps: Mapping[int, str]
    """What the tests miss, by line of the new file."""

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def shown(self, colour: bool = True) -> Iterator[Block]:
        """Yield the blocks, with each line's text as HTML."""
        starts = [at for at, block in enumerate(self.blocks) if block.heading or not at]
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            yield from _hunk(self.blocks[start:end], self.path if colour else None)


class FileDiff:
    """One file's diff, as the run page shows it."""

    def __init__(self, patch: FilePatch, gaps: Gaps) -> None:
        self.path = patch.path
        self.shown_path = visible(self.path)
        self.gaps = gaps.get(self.path, {})
        header = patch.header
        self.kind = "added" if "\nnew file" in header else "deleted" if "\ndeleted file" in header else ""
        self.note = _note(header, has_lines=bool(patch.hunks))
        self._body = patch.hunks.removesuffix("\n")
        self.added, self.removed = self._body.count("\n+"), self._body.count("\n-")

    @cached_property
    def parts(self) -> list[DiffChunk]:
        """The diff in chunks of about `PART_LINES` lines."""
        groups: list[list[Block]] = []
        room = 0
        for block in (small for whole in _blocks(self._body) for small in _cut(whole)):
            if len(block) > room and not (groups and groups[-1][-1].heading):
                groups.append([])
                room = PART_LINES
            groups[-1].append(block)
            room -= len(block)
        return [DiffChunk(self.path, blocks, self.gaps) for blocks in groups]


def files_of(patch: str, gaps: Gaps | None = None) -> list[FileDiff]:
    """Return the diff of each file in a patch."""
    return [FileDiff(section, gaps or {}) for section in split_by_file(patch)]


def _note(head: str, *, has_lines: bool) -> str:
    if mode := re.search(r"\nold mode (\d+)\nnew mode (\d+)", head):
        return f"The mode changed from {mode[1]} to {mode[2]}."
    if mode := re.search(r"\nnew file mode (120000|100755)", head):
        return "A symbolic link." if mode[1] == "120000" else "An executable file."
    if "\nGIT binary patch" in head or "\nBinary files" in head:
        return "A binary file."
    return "" if has_lines else "An empty file."


def _blocks(body: str) -> list[Block]:
    lines = body.split("\n") if body else []
    # Where every line ends in CRLF, that is the file's convention and not part of the change.
    if all(line.endswith("\r") for line in lines if line[:1] in "+- "):
        lines = [line.removesuffix("\r") for line in lines]
    blocks: list[Block] = []
    old = new = 0
    for line in lines:
        sign, text = line[:1], line[1:]
        if sign == "@" and (hunk := _HUNK.match(line)):
            old, new = int(hunk[1]), int(hunk[2])
            blocks.append(Block(heading=line))
        elif sign == _NO_NEWLINE:
            if last := blocks[-1].added or blocks[-1].removed:
                last[-1] = last[-1]._replace(text=f"{last[-1].text}  ⊘ no newline at the end")
        else:
            if blocks[-1].heading or (sign == " ") != bool(blocks[-1].same):
                blocks.append(Block())
            block = blocks[-1]
            side = block.same if sign == " " else block.added if sign == "+" else block.removed
            side.append(DiffLine(None if sign == "+" else old, None if sign == "-" else new, text))
            old, new = old + (sign != "+"), new + (sign != "-")
    return blocks


def _cut(block: Block) -> Iterator[Block]:
    """Split a long block. Removed and added lines are cut at the same places, so that they stay side by side."""
    size = PART_LINES // 2
    for at in range(0, max(1, len(block.same), len(block.removed), len(block.added)), size):
        yield Block(
            block.heading, *(side[at : at + size] for side in (block.same, block.removed, block.added))
        )


def _hunk(blocks: Sequence[Block], path: str | None) -> Iterator[Block]:
    """Yield a hunk's blocks as HTML. Each side is highlighted as one continuous text, as it is in its file."""
    before = [line.text for block in blocks for line in block.same or block.removed]
    after = [line.text for block in blocks for line in block.same or block.added]
    old = iter(coloured(before, path if any(block.removed for block in blocks) else None))
    new = iter(coloured(after, path))
    for block in blocks:
        went = [next(old) for _ in block.same or block.removed]
        came = [next(new) for _ in block.same or block.added]
        if block.same:
            yield Block(same=_with_texts(block.same, list(map(markup, came))))
        elif len(went) == len(came) > 0:
            pairs = [_with_changes_marked(*pair) for pair in zip(went, came, strict=True)]
            removed, added = zip(*pairs, strict=True)
            yield Block(removed=_with_texts(block.removed, removed), added=_with_texts(block.added, added))
        else:
            removed, added = tuple(map(markup, went)), tuple(map(markup, came))
            yield Block(
                block.heading, [], _with_texts(block.removed, removed), _with_texts(block.added, added)
            )


def _with_texts(lines: Sequence[DiffLine], texts: Sequence[Markup]) -> list[DiffLine]:
    return [DiffLine(line.old, line.new, text) for line, text in zip(lines, texts, strict=True)]


def _with_changes_marked(old: Sequence[Piece], new: Sequence[Piece]) -> tuple[Markup, Markup]:
    """Return two lines as HTML with the words that differ marked, unless that is most of the line."""
    before, after = (re.findall(r"\w+|.", "".join(text for _, text in pieces)) for pieces in (old, new))
    lead = _shared_start(before, after)
    tail = _shared_start(before[len(lead) :][::-1], after[len(lead) :][::-1])
    start, end = len("".join(lead)), len("".join(tail))
    lengths = len("".join(before)), len("".join(after))
    if len("".join([*lead, *tail]).strip()) * 4 < min(lengths):
        return markup(old), markup(new)
    return markup(old, range(start, lengths[0] - end)), markup(new, range(start, lengths[1] - end))


def _shared_start(one: Sequence[str], other: Sequence[str]) -> list[str]:
    return [word for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))]
