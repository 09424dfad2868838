"""Finds values by JSONPath in an answer that is JSON, or that has JSON in a code fence."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError, JSONPathQuery

_PATHS = JSONPathEnvironment()
# These two run regular expressions with no time limit.
del _PATHS.function_extensions["match"], _PATHS.function_extensions["search"]


def compile_path(path: str) -> JSONPathQuery:
    """Compile a JSONPath, whose leading `$.` may be left out. Raises `ValueError`."""
    try:
        return _PATHS.compile(path if path.startswith("$") else f"${'' if path[:1] == '[' else '.'}{path}")
    except (JSONPathError, RecursionError) as error:
        raise ValueError(f"Write a JSONPath, such as $.items[0].name or $['a-b']: {error}.") from None


def value_at(path: str, answer: str) -> Any:
    """Return the value at `path`, or a list for a path that can match several.

    Raises `LookupError`, which says what is missing.
    """
    query = compile_path(path)
    missing = "the answer holds no JSON"
    for document in _documents(answer):
        missing = f"the answer's JSON has no {path}"
        with suppress(JSONPathError):
            values = query.find(document).values()
            if not query.singular_query():
                return values
            if values:
                return values[0]
    raise LookupError(missing)


def json_equal(one: Any, other: Any) -> bool:
    """Return whether two values are equal as JSON: 1 equals 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(json_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(json_equal, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _documents(answer: str) -> Iterator[Any]:
    """Yield each JSON document in an answer: the whole text, then its code fences."""
    from markdown_it import MarkdownIt

    blocks = MarkdownIt().disable("inline").parse(answer)
    # Markdown takes a fence that opens and closes on one line for inline code.
    one_line = answer.strip().strip("`").removeprefix("json")
    for text in (one_line, *(block.content for block in blocks if block.type == "fence")):
        with suppress(ValueError, RecursionError):
            yield json.loads(text)
