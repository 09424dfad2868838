"""Which lines of a change can take a comment."""

import codecs
import re

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


def split_diff(diff: str) -> dict[str, str]:
    """The hunks of Git's diff, by each file's new path."""
    patches = {}
    for section in re.split(r"^diff --git ", diff, flags=re.M):
        if header := re.search(r'^\+\+\+ (?:b/(.*?)|"b/(.*)")\t?\n', section, re.M):
            patches[header[1] or unquoted(header[2] or "")] = section[header.end() :]
    return patches


def unquoted(path: str) -> str:
    """What stands between Git's quotes, without its escapes."""
    return codecs.decode(path.encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


def shown_lines(patch: str) -> dict[int, int | None]:
    """Each line of the new file that the hunks show, with its old number unless it was added."""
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
