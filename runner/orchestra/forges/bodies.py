"""The mark on what we post, and making it fit."""

from orchestra.core.text import encodable

MARK = "<!-- orchestra"
_CUT = "\n\n*Cut to fit the forge's size limit.*"


def is_marked(body: str) -> bool:
    """Only the start counts: a person who quotes us is still a person."""
    return body.startswith(MARK)


def marked(body: str, limit: int) -> str:
    return fit(body if is_marked(body) else f"{MARK} -->\n\n{body}", limit)


def fit(body: str, limit: int) -> str:
    """Cut between lines, since half a code span would no longer be code, and close an open fence."""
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
