"""Splits a document into passages that are short enough for an embedding model."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# About the 256 tokens that the default model was made for.
PASSAGE_LENGTH = 1_000
_HEADING = re.compile(r"(?:#{1,6}|={2,6}) +\S")
_UNDERLINE = re.compile(r"([=~^-])\1{2,}\s*")


@dataclass(frozen=True)
class Passage:
    """A run of lines from one section of a document."""

    first_line: int
    last_line: int
    text: str
    """What is embedded: the lines, after the heading that they stand under."""


def passages(document: str) -> Iterator[Passage]:
    """Yield a document's passages. None spans two sections, and a very long line is split among several."""
    for heading, section in _sections(document.split("\n")):
        pieces = (
            (number, line[start : start + PASSAGE_LENGTH])
            for number, line in section
            for start in range(0, len(line), PASSAGE_LENGTH)
        )
        pending: list[tuple[int, str]] = []
        length = 0
        for number, piece in pieces:
            if pending and length + len(piece) > PASSAGE_LENGTH:
                yield _passage(heading, pending)
                pending, length = [], 0
            pending.append((number, piece))
            length += len(piece) + 1
        if pending:
            yield _passage(heading, pending)


def _passage(heading: str, pending: list[tuple[int, str]]) -> Passage:
    text = "\n".join(piece for _, piece in pending)
    return Passage(pending[0][0], pending[-1][0], text if text.startswith(heading) else f"{heading}\n{text}")


def _sections(lines: list[str]) -> Iterator[tuple[str, list[tuple[int, str]]]]:
    """Yield each heading with its numbered lines. A heading with nothing under it joins the next section."""
    heading, fenced, has_body = "", False, False
    section: list[tuple[int, str]] = []
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        if not line.strip():
            continue
        fenced ^= line.lstrip().startswith("```")
        if not fenced and (_HEADING.match(line) or _UNDERLINE.fullmatch(following)):
            if has_body:
                yield heading, section
                section, has_body = [], False
            heading = line[:200]
        elif not _UNDERLINE.fullmatch(line):
            has_body = True
        section.append((number, line))
    yield heading, section
