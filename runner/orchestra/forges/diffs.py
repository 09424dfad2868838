"""Finds the lines of a diff that can take a review comment."""

import re

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


def shown_lines(patch: str) -> dict[int, int | None]:
    """Map each line number of the new file that the hunks show to its old number, or to None if it was added."""
    lines: dict[int, int | None] = {}
    old = new = 0
    for line in patch.split("\n"):
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            continue
        if line.startswith(("+", " ")):
            lines[new] = old if line[0] == " " else None
            new += 1
        if line.startswith(("-", " ")):
            old += 1
    return lines
