"""Parses a suite's file, and reports each problem with its line."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestra.config.formats.write import to_yaml
from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.located import Findings, Location, Map, decode, locate, placed
from orchestra.config.validation import wrong_value
from orchestra.core.errors import Problem
from orchestra.core.text import encodable, one_line, suggest
from orchestra.evals.schema import Case, Expected, Input, Judge, Suite, Target

M = TypeVar("M", bound=BaseModel)
_SECTIONS: dict[str, type[BaseModel]] = {
    "target": Target,
    "test_cases": Case,
    "input": Input,
    "expected": Expected,
    "judge": Judge,
}
_NEED_CHANGES = ("files_changed", "files_not_changed", "checks_pass")


def parse_suite(text: str, file: str = "suite.yaml") -> Suite:
    """Parse a suite, or raise `UsageError` with every problem.

    `file` gives the format, and the id if the text has none.
    """
    location, findings = Location(file), Findings()
    settings = read_settings(decode(encodable(text).encode(), location), location, findings)
    if not settings:
        findings.error(location, "This file is empty.", "Add `target` and `test_cases`, or delete it.")
    if settings.get("id") is None:
        settings.put("id", PurePath(file).stem, location)
    suite = _validate(Suite, settings, findings)
    names: set[str] = set()
    for index, case in enumerate(suite.test_cases):
        here = locate(settings, ("test_cases", index))
        if case.name in names:
            findings.error(here, f"Another case is called `{one_line(case.name, 80)}`.", "Rename one.")
        names.add(case.name)
        for key in _NEED_CHANGES if suite.read_only else ():
            if key in case.expected.asserted:
                cause = f"A `read_only` suite keeps no changes, so `{key}` shows nothing."
                findings.error(locate(settings, ("test_cases", index, "expected", key)), cause, "Remove one.")
    findings.raise_problems()
    return suite


def checked(kind: type[M], data: M | Mapping[str, Any], name: str) -> M:
    """Validate a part of a suite that was given as data. Problems are reported under `name`."""
    return data if isinstance(data, BaseModel) else _validate(kind, placed(data, Location(name)), Findings())


def suite_text(part: Suite | Case) -> str:
    """Return a suite as YAML that `parse_suite` reads, or a case as one entry of a list."""
    data = part.model_dump(mode="json", exclude_defaults=True)
    if data.get("target") == {}:
        del data["target"]
    return to_yaml(data if isinstance(part, Suite) else [data])


def _validate(kind: type[M], settings: Map, findings: Findings) -> M:
    try:
        return kind.model_validate(settings)
    except ValidationError as failure:
        findings.problems += (_problem(error, kind, settings) for error in failure.errors(include_url=False))
        findings.raise_problems()
        raise


def _problem(error: ErrorDetails, top: type[BaseModel], settings: Map) -> Problem:
    path = tuple(step for step in error["loc"] if step != "[key]")
    if not path:
        return settings.location.problem("This is not valid.", str(error["ctx"]["error"]))
    location = locate(settings, path)
    if error["type"] == "extra_forbidden":
        *above, key = (step for step in path if isinstance(step, str))
        known = (_SECTIONS[above[-1]] if above else top).model_fields
        section = next((name for name, model in _SECTIONS.items() if key in model.model_fields), None)
        return location.problem(
            f"Unknown key `{key}`.", f"Put it under `{section}`." if section else suggest(key, known)
        )
    if path[-1] == "expected" and error["type"] == "missing":
        return location.problem(
            "This case asserts nothing.", "Add `expected`, with a key such as `contains`."
        )
    if error["type"] == "too_long":
        return location.problem(
            f"`{path[-1]}` has over {error['ctx']['max_length']} entries.", "Split the suite."
        )
    return wrong_value(error, path, settings)
