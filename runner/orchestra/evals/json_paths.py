"""Finding values in an answer's JSON."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonpath_rfc9535 import JSONPathEnvironment, JSONPathError, JSONPathQuery

_PATHS = JSONPathEnvironment()
# These two run regular expressions with no time limit.
del _PATHS.function_extensions["match"], _PATHS.function_extensions["search"]


def compile_path(path: str) -> JSONPathQuery:
    """The leading `$.` may be left out. Raises ValueError."""
    try:
        return _PATHS.compile(path if path.startswith("$") else f"${'' if path[:1] == '[' else '.'}{path}")
    except (JSONPathError, RecursionError) as error:
        raise ValueError(f"Write a JSONPath, such as $.items[0].name or $['a-b']: {error}.") from None


def value_at(path: str, answer: str) -> Any:
    """A path that can match several values gives their list. Raises LookupError, saying what is missing."""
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


def same(one: Any, other: Any) -> bool:
    """As JSON has it: 1 is 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _documents(answer: str) -> Iterator[Any]:
    from markdown_it import MarkdownIt

    blocks = MarkdownIt().disable("inline").parse(answer)
    # Markdown takes a fence that opens and closes on one line for inline code.
    one_line = answer.strip().strip("`").removeprefix("json")
    for text in (one_line, *(block.content for block in blocks if block.type == "fence")):
        with suppress(ValueError, RecursionError):
            yield json.loads(text)
