"""Marks the text that Orchestra posts as its own, and cuts it to a forge's size limit."""

from orchestra.core.text import encodable

MARK = "<!-- orchestra"
_CUT = "\n\n*Cut to fit the forge's size limit.*"


def is_marked(body: str) -> bool:
    """Return whether Orchestra posted this text. Only the start counts, since a person may quote the mark."""
    return body.startswith(MARK)


def marked(body: str, limit: int) -> str:
    """Return the text with Orchestra's mark at its start, cut to `limit` characters."""
    return fit(body if is_marked(body) else f"{MARK} -->\n\n{body}", limit)


def fit(body: str, limit: int) -> str:
    """Return Markdown cut to `limit` characters, with any open code fence closed.

    It cuts between lines, since half a code span would no longer be code.
    """
    body = encodable(body)
    if len(body) <= limit:
        return body
    kept: list[str] = []
    room, fence = limit - len(_CUT), ""
    for line in body.split("\n"):
        ticks = line[: len(line) - len(line.lstrip("`"))]
        if fence:
            after = "" if line == ticks and len(ticks) >= len(fence) else fence
        else:
            after = ticks if len(ticks) >= 3 and "`" not in line[len(ticks) :] else ""
        room -= len(line) + 1
        if room < len(after):
            break
        kept.append(line)
        fence = after
    return "\n".join([*kept, fence] if fence else kept) + _CUT
