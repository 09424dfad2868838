"""Small helpers for text that people and models read."""

import difflib
import re
import time
from collections.abc import Iterable

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def nearest(name: str, known: Iterable[str]) -> str | None:
    """Return the known name that `name` most likely meant, ignoring case, or None if none is close."""
    by_lower_case = {option.lower(): option for option in known}
    matches = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a remedy for an unknown name: the nearest known one, or else the list of them."""
    names = list(known)
    if match := nearest(name, names):
        return f"Did you mean `{match}`?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a text that is longer than `limit`, and say how much was cut."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters cut ...]\n{text[len(text) - half :]}"


def one_line(text: str, limit: int) -> str:
    """Return the text on one line of at most `limit` characters."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def encodable(text: str) -> str:
    """Replace the surrogates that stand for invalid UTF-8, which no request or file can carry."""
    try:
        # Many times quicker than the search, and nearly all text passes.
        text.encode()
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def inert(text: str) -> str:
    """Remove escape sequences and control characters, so that the text is safe to print in a terminal."""
    return encodable(_CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text)))


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 step" or "2,000 steps"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def age(moment: float) -> str:
    """Return the time since `moment` in its largest unit, such as "3h"."""
    seconds = max(0, int(time.time() - moment))
    size, unit = next(pair for pair in ((86400, "d"), (3600, "h"), (60, "m"), (0, "s")) if seconds >= pair[0])
    return f"{seconds // (size or 1)}{unit}"
