"""Reads JSON from a sandbox within limits, and takes secrets out of JSON."""

import json
import math
from collections.abc import Callable, Collection
from typing import Any

from orchestra.core.text import encodable, one_line
from orchestra.models.adapters.wire import Json

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
# An empty list takes three bytes to send, and this many to keep.
_VALUE_BYTES = 72


class RequestRefused(Exception):
    """The gateway does not forward a request. The text says why."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def require(condition: object, cause: str) -> None:
    if not condition:
        raise RequestRefused(cause)


def require_among(value: object, allowed: Collection[object], what: str) -> None:
    """Refuse a value that is not listed."""
    if isinstance(value, dict | list) or value not in allowed:
        raise RequestRefused(f"{what} `{one_line(str(value), 80)}` is not allowed through the gateway.")


def require_fields(holder: object, allowed: Collection[str], what: str = "The field") -> None:
    """Refuse an object with a field that is not listed. Null counts as absent."""
    for name, value in as_object(holder).items():
        if value is not None:
            require_among(name, allowed, what)


def as_object(value: object) -> Json:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise RequestRefused("The request is malformed: an object was expected.")
    return value


def as_objects(value: object) -> list[Json]:
    if value is None:
        return []
    if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
        raise RequestRefused("The request is malformed: a list of objects was expected.")
    return value


def as_text(value: object) -> str:
    if not isinstance(value, str | None):
        raise RequestRefused("The request is malformed: text was expected.")
    return value or ""


def memory_for(data: bytes) -> int:
    """Return about how many bytes a piece of JSON can take once it is parsed."""
    return len(data) + _VALUE_BYTES * sum(map(data.count, b"[{,"))


def parse(data: bytes | str) -> Json:
    """Return the JSON object in `data`, or raise `RequestRefused`."""
    try:
        text = data.decode("utf-8-sig") if isinstance(data, bytes) else data
        require(sum(map(text.count, "[{,")) <= MAX_VALUES, f"The request has over {MAX_VALUES:,} values.")
        value = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise RequestRefused("The request is not JSON.") from None
    require(isinstance(value, dict), "The request is not a JSON object.")
    _texts(value)
    return as_object(value)


def redacted(value: Json, redact: Callable[[str], str]) -> Json:
    """Return the object with no secret or lone surrogate in any name or value. It is the same one if clean."""

    def clean(text: str) -> str:
        return redact(encodable(text))

    # One pass over all the text is much quicker than one for each piece, and most requests are clean.
    joined = "\0".join(_texts(value))
    return value if clean(joined) == joined else as_object(_mapped(value, clean))


def _texts(value: Json) -> list[str]:
    texts: list[str] = []
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for each in level:
            if isinstance(each, str):
                texts.append(each)
            elif isinstance(each, dict):
                texts += each
                below += each.values()
            elif isinstance(each, list):
                below += each
        if not (level := below):
            return texts
    raise _too_deep()


def _mapped(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(name): _mapped(each, change) for name, each in value.items()}
    if isinstance(value, list):
        return [_mapped(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _too_deep() -> RequestRefused:
    return RequestRefused(f"The JSON is nested more than {MAX_DEPTH} levels deep.")
