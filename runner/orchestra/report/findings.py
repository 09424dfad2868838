"""Splits a review's text into a summary and comments on lines."""

import re
import textwrap
from collections.abc import Collection

from orchestra.forges.forge import LineComment

_PLACE = re.compile(
    r"(?<![\w./@+-])(?:\./)?([\w./@+-]++)(?::L?|#L|[`*]*+[,:]? \(?(?:at |on )?[Ll]ines? )([1-9]\d{0,8})\b"
    r"|`([^`\n]{1,500}):([1-9]\d{0,8})\b"
)
_MARKER = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s+")


def split_review(text: str, paths: Collection[str]) -> tuple[str, list[LineComment]]:
    """Return a review's summary and its findings. No text is lost.

    A finding is an item of a top-level list that names `path:line` in one of `paths`.
    """
    from markdown_it import MarkdownIt

    lines = re.split(r"\r\n?|\n", text)
    tokens = MarkdownIt().parse(text)
    items = [
        token.map for token in tokens if token.type == "list_item_open" and token.level == 1 and token.map
    ]
    findings, taken = [], set[int]()
    for start, end in items:
        item = "\n".join(lines[start:end])
        places = ((_path(m[1] or m[3], paths), m[2] or m[4]) for m in _PLACE.finditer(item))
        if place := next((place for place in places if place[0]), None):
            first = _MARKER.sub("", lines[start], count=1)
            body = "\n".join([first, textwrap.dedent("\n".join(lines[start + 1 : end]))])
            findings.append(LineComment(place[0], int(place[1]), body.strip()))
            taken.update(range(start, end))
    return "\n".join(line for number, line in enumerate(lines) if number not in taken).strip(), findings


def _path(named: str, paths: Collection[str]) -> str:
    """Return the path that `named` stands for, or "". The end of a path is enough if only one path ends that way."""
    if named in paths:
        return named
    matches = [path for path in paths if path.endswith(f"/{named}")]
    return matches[0] if len(matches) == 1 else ""
