"""Validates located data against the schema, and words each failure for the person who typed it."""

from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from orchestra.config.embedded import EMBEDDED
from orchestra.config.formats.aliases import MEMBER_ALIASES, TOP_LEVEL_SPELLINGS
from orchestra.config.located import Findings, KeyPath, Map, locate, plain
from orchestra.config.schema import AGENT_TAG, GROUP_TAG, Agent, Group, Team
from orchestra.config.sections import (
    Ci,
    DocumentSettings,
    ForgeSettings,
    McpServer,
    Notify,
    PullRequestSettings,
    Temporal,
)
from orchestra.core.errors import Problem
from orchestra.core.text import nearest, one_line, suggest

_SECTIONS: dict[str | int, Any] = {
    **EMBEDDED,
    "mcp_servers": McpServer,
    "documents": DocumentSettings,
    "pull_request": PullRequestSettings,
    "forge": ForgeSettings,
    "ci": Ci,
    "notify": Notify,
    "temporal": Temporal,
}
_NOT_KEYS = (AGENT_TAG, GROUP_TAG, "<short>", "<full>", "[key]")
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": "text, in quotes if it holds `: ` or starts with a bracket",
    "list": "a list",
    "tuple": "a list",
    "dict": "keys and values",
    "model": "keys and values",
    "dataclass": "keys and values",
}
_MEANT = {
    "prompt": "instruction",
    "system_prompt": "instruction",
    "budget": "max_budget",
    "steps": "agents",
    "tests": "checks",
}


def validate(settings: Map, findings: Findings) -> tuple[Team, set[str | int]]:
    """Return the team and the keys that were dropped from it as invalid.

    Their problems go to `findings`. Dropping them lets the rest still be checked.
    """
    data, dropped = _copy(settings), set[str | int]()
    for attempt in range(5):
        try:
            return Team.model_validate(data), dropped
        except ValidationError as failure:
            for error in failure.errors(include_url=False):
                path = tuple(step for step in error["loc"] if step not in _NOT_KEYS)
                if attempt == 0:
                    findings.problems.append(_problem(error, path, settings))
                dropped.add(_drop(data, path))
    findings.raise_problems()
    raise AssertionError("a failed validation always leaves a problem")


def _copy(value: Any) -> Any:
    """Return a deep copy in which numbers stay as read, since a text setting wants them as typed."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _drop(data: dict[str, Any], path: KeyPath) -> str | int:
    """Remove the setting, of the team or of a member, that holds the error, and return its key."""
    key, rest = str(path[0]), path[1:]
    value = data.get(key)
    if key == "agents" and rest and isinstance(index := rest[0], int) and isinstance(value, list):
        if rest[1:] and rest[1] != "id":
            return _drop(value[index], rest[1:])
        value[index] = {**(value[index] if rest[1:] else {}), "id": f"unnamed-{index}"}
        return "id"
    if key == "team" and rest and isinstance(value, dict):
        return _drop(value, rest)
    data.pop(key, None)
    return key


def _problem(error: ErrorDetails, path: KeyPath, settings: Map) -> Problem:
    if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return locate(settings, path).problem(*_unknown_key(_last_key(path), error["loc"]))
    return wrong_value(error, path, settings)


def _last_key(path: KeyPath) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


def wrong_value(error: ErrorDetails, path: KeyPath, settings: Map) -> Problem:
    """Return the problem for a key, of any schema, that is missing or has a value that it cannot take."""
    location, kind, key = locate(settings, path), error["type"], _last_key(path)
    if kind == "missing":
        return location.problem(f"`{key}` is missing here.", "Add it.")
    given = one_line(str(plain(error["input"])), 60)
    subject = f"An entry of `{key}`" if isinstance(path[-1], int) else f"`{key}`"
    if kind == "value_error":
        whole = isinstance(error["input"], dict | list)
        cause = f"{subject} is not valid." if whole else f"{subject} cannot be `{given}`."
        return location.problem(cause, str(error["ctx"]["error"]))
    if kind in ("literal_error", "enum"):
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return location.problem(f"{subject} cannot be `{given}`.", suggest(given, choices))
    expected = _EXPECTED.get(kind.partition("_")[0])
    remedy = f"Write {expected}." if expected else error["msg"].replace("Input should", "It must") + "."
    return location.problem(f"{subject} cannot be `{given}`.", remedy)


def _unknown_key(key: str, location: KeyPath) -> tuple[str, str]:
    owner = _owner(location)
    known = [field.name for field in fields(owner)] if is_dataclass(owner) else list(owner.model_fields)
    if owner is Team:
        known += [*TOP_LEVEL_SPELLINGS, "orchestration", "manifest_version"]
    elif owner in (Agent, Group):
        known += [*MEMBER_ALIASES, "ref"]
    if owner in (Agent, Group) and key in Team.model_fields and key not in Agent.model_fields:
        where = "a group" if key in Group.model_fields else "the whole run"
        return f"`{key}` is a setting of {where}.", "Move it up, beside `agents` or under `orchestra:`."
    if owner in (Team, Group) and key in Agent.model_fields:
        return f"`{key}` is a setting of an agent.", "Move it to an entry of `agents`."
    if owner is Team and key == "orchestra":
        return "`orchestra:` belongs only in AGENTS.md.", "Remove it, and unindent what is under it."
    meant = _MEANT[key] if _MEANT.get(key) in known else nearest(key, known)
    many = len(known) > 12 and not meant
    remedy = (
        "Remove it; `orchestra team --schema` lists the settings." if many else suggest(meant or key, known)
    )
    return f"Unknown setting `{key}`.", remedy


def _owner(location: KeyPath) -> Any:
    """Return the class whose field is at this location in a validation error."""
    if len(location) == 1:
        return Team
    return _SECTIONS.get(location[0]) or (Agent if location[-2] == AGENT_TAG else Group)
