"""Small helpers for text that people and models read."""

import difflib
import re
import time
from collections.abc import Iterable

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely meant, in any letter case."""
    by_lower_case = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name."""
    names = list(known)
    if match := nearest(name, names):
        return f"Did you mean `{match}`?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def clip(text: str, limit: int) -> str:
    """Keep the head and tail of a long text."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters cut ...]\n{text[len(text) - half :]}"


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def encodable(text: str) -> str:
    """Replace the stand-ins for bytes that were not UTF-8, which no request or file can carry."""
    return _SURROGATE.sub("\ufffd", text)


def inert(text: str) -> str:
    """Remove whatever a terminal would obey."""
    return encodable(_CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text)))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def age(moment: float) -> str:
    seconds = max(0, int(time.time() - moment))
    size, unit = next(each for each in ((86400, "d"), (3600, "h"), (60, "m"), (0, "s")) if seconds >= each[0])
    return f"{seconds // (size or 1)}{unit}"
