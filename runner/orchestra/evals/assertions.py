"""Checks a response against a case's assertions, except `judge`, which needs a model."""

import json
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import regex
from pathspec import GitIgnoreSpec

from orchestra.core.errors import OrchestraError
from orchestra.core.spending import dollars
from orchestra.core.text import clip, count, one_line
from orchestra.evals.json_paths import json_equal, value_at
from orchestra.evals.results import AssertionResult, Response
from orchestra.evals.schema import Expected

REGEX_SECONDS = 2
_SHOWN = 600


class Undecided(OrchestraError):
    """An assertion could be shown neither to hold nor to fail."""


def check(expected: Expected, response: Response) -> list[AssertionResult]:
    """Return the result of each assertion on `response`. Raises `Undecided`."""
    text = response.text.strip()
    return [
        *_contains(expected, text),
        *(_matches(pattern, text) for pattern in expected.regex),
        *_length(expected, text),
        *(_json(path, value, text) for path, value in expected.json_path.items()),
        *_tools(expected, response.tools),
        *_files(expected, response.files),
        *_outcome(expected, response),
    ]


def _contains(expected: Expected, text: str) -> Iterator[AssertionResult]:
    folded = _folded(text)
    for word in expected.contains:
        yield AssertionResult(
            "contains", _folded(word) in folded, f"contains {_json_text(word)}", _excerpt(text)
        )
    for word in expected.not_contains:
        absent = _folded(word) not in folded
        found_in = next((line for line in text.splitlines() if _folded(word) in _folded(line)), text)
        yield AssertionResult(
            "not_contains", absent, f"does not contain {_json_text(word)}", _excerpt(found_in)
        )


def _matches(pattern: str, text: str) -> AssertionResult:
    try:
        match = regex.search(pattern, text, timeout=REGEX_SECONDS, concurrent=True)
    except TimeoutError:
        raise Undecided(f"The regex `{pattern}` took over {REGEX_SECONDS} s. Simplify it.") from None
    return AssertionResult("regex", bool(match), f"matches {pattern}", _excerpt(match[0] if match else text))


def _length(expected: Expected, text: str) -> Iterator[AssertionResult]:
    actual = count(len(text), "character")
    if least := expected.min_length:
        yield AssertionResult(
            "min_length", len(text) >= least, f"at least {count(least, 'character')}", actual
        )
    if (most := expected.max_length) is not None:
        yield AssertionResult("max_length", len(text) <= most, f"at most {count(most, 'character')}", actual)


def _json(path: str, wanted: Any, text: str) -> AssertionResult:
    claim = f"{path} is {_json_text(wanted)}"
    try:
        value = value_at(path, text)
    except LookupError as missing:
        return AssertionResult("json_path", False, claim, f"{missing}: {_excerpt(text)}")
    return AssertionResult(
        "json_path", json_equal(value, wanted), claim, _excerpt(f"{path} is {_json_text(value)}")
    )


def _tools(expected: Expected, called: tuple[str, ...]) -> Iterator[AssertionResult]:
    actual = f"called {_listed(called, 'no tool')}"
    for tool in expected.tools_called:
        yield AssertionResult("tools_called", tool in called, f"calls {tool}", actual)
    for tool in expected.tools_not_called:
        yield AssertionResult("tools_not_called", tool not in called, f"does not call {tool}", actual)


def _files(expected: Expected, changed: tuple[str, ...]) -> Iterator[AssertionResult]:
    actual = f"changed {_listed(changed, 'no file')}"
    if expected.files_changed == ():
        yield AssertionResult("files_changed", not changed, "changes no file", actual)
    for pattern in expected.files_changed or ():
        claim = f"changes {'a file' if pattern == '*' else pattern}"
        yield AssertionResult("files_changed", bool(_matching(pattern, changed)), claim, actual)
    for pattern in expected.files_not_changed:
        hits = _matching(pattern, changed)
        shown = f"changed {_listed(hits, '')}" if hits else actual
        yield AssertionResult("files_not_changed", not hits, f"does not change {pattern}", shown)


def _outcome(expected: Expected, response: Response) -> Iterator[AssertionResult]:
    if (wanted := expected.checks_pass) is not None:
        descriptions = {
            True: "the checks pass",
            False: "the checks fail",
            None: "no checks ran, as nothing changed",
        }
        found = response.checks_passed
        yield AssertionResult("checks_pass", found is wanted, descriptions[wanted], descriptions[found])
    if outcome := expected.outcome:
        actual = f"said {response.outcome or 'no outcome'}"
        yield AssertionResult("outcome", response.outcome == outcome, f"says {outcome}", actual)
    if (most := expected.max_cost) is not None:
        if (cost := response.cost_usd) is None:
            raise Undecided("`max_cost` needs the model's price. Give it one under `prices`.")
        yield AssertionResult("max_cost", cost <= most, f"at most {dollars(most)}", dollars(cost))
    if steps := expected.max_steps:
        claim, actual = f"at most {count(steps, 'step')}", count(response.steps, "step")
        yield AssertionResult("max_steps", response.steps <= steps, claim, actual)


def _matching(pattern: str, paths: Iterable[str]) -> list[str]:
    return list(filter(GitIgnoreSpec.from_lines([pattern]).match_file, paths))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _excerpt(text: str) -> str:
    return clip(text, _SHOWN) or "(empty)"


def _listed(names: Iterable[str], nothing: str) -> str:
    return one_line(", ".join(names), _SHOWN) or nothing
