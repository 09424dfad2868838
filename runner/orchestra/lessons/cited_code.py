"""Ties a lesson to the code that it corrected, and tells when that code has gone."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from orchestra.core.files import FileTree
from orchestra.lessons.lesson import Lesson

MAX_LINES = 5
_MIN_LENGTH = 12


def corrected_lines(
    before: FileTree, after: FileTree, paths: Sequence[str], near: int | None = None
) -> tuple[str, ...]:
    """Return the hashes of a few distinctive lines that a change added, those nearest to line `near` first.

    A line is distinctive if it is not short and stands once in its file.
    """
    found: list[tuple[int, bytes]] = []
    for path in paths:
        old, new = set(_lines(before.read(path))), _lines(after.read(path))
        times = Counter(new)
        found += [
            (abs(number - near) if near else -len(line), line)
            for number, line in enumerate(new, 1)
            if len(line) >= _MIN_LENGTH and times[line] == 1 and line not in old
        ]
    return tuple(_hash(line) for _, line in sorted(found)[:MAX_LINES])


def has_lapsed(lesson: Lesson, files: FileTree) -> bool:
    """Return whether all the lesson's files are gone, or none of its corrected lines is left in them."""
    wanted = set(lesson.line_hashes)
    contents = (content for path in lesson.files if (content := files.read(path)) is not None)
    return not any(not wanted or not wanted.isdisjoint(map(_hash, _lines(each))) for each in contents)


def _lines(content: bytes | None) -> list[bytes]:
    """Return a file's lines without white space, so that indenting a line does not make it another."""
    return [b"".join(line.split()) for line in (content or b"").removeprefix(b"\xef\xbb\xbf").splitlines()]


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()[:12]
