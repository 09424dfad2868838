"""Converts events that earlier versions stored. This is the only code that parses our own sentences."""

import re
from collections.abc import Mapping
from typing import Any

from orchestra.core.codec import to_data
from orchestra.core.notes import RunEnded, WarningNote
from orchestra.core.status import LimitScope, LimitSetting, ReachedLimit, Status

_NUMBER = r"\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?"
_VALUE = rf"(?P<value>{_NUMBER})"
_OWNER = r"`(?P<owner>[^`]+)`"
_MONEY = (
    rf" is \${_VALUE}: \$(?P<used>{_NUMBER}) is spent, and the next call could take \$(?P<needed>{_NUMBER})"
)
# These are the sentences of e5d009f. They do not follow today's wording. Its cap on tokens of
# models with no known price is left out: that limit no longer exists.
_LIMIT_SENTENCES: tuple[tuple[LimitSetting, LimitScope, str], ...] = (
    ("timeout", "run", rf"The run used up its time \(timeout: {_VALUE} s\)"),
    ("max_steps", "run", rf"The run used up its steps \(max_steps: {_VALUE}\)"),
    ("max_steps", "agent", rf"{_OWNER} used up its steps \(its max_steps: {_VALUE}\)"),
    ("max_routing_loops", "team", rf"The team used up its [a-z ]+ \(max_routing_loops: {_VALUE}\)"),
    ("max_budget", "run", rf"The run's budget{_MONEY}"),
    ("max_budget", "agent", rf"The budget of agent {_OWNER}{_MONEY}"),
    ("max_budget", "workflow", rf"The budget of workflow {_OWNER}{_MONEY}"),
    ("daily_budget", "account", rf"The daily budget of account {_OWNER}{_MONEY}"),
    ("monthly_budget", "account", rf"The monthly budget of account {_OWNER}{_MONEY}"),
)


def upgrade(kind: str, data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `data` as this version would have written it. What is stored is never changed."""
    if kind == RunEnded.kind and data.get("status") == Status.LIMIT_REACHED and not data.get("limit"):
        return {**data, "limit": to_data(_limit_in(str(data.get("reason"))))}
    if kind == WarningNote.kind and str(data.get("text")).startswith("Publishing also sends"):
        return {**data, "publishing": True}
    return data


def _limit_in(reason: str) -> ReachedLimit | None:
    for setting, scope, sentence in _LIMIT_SENTENCES:
        if match := re.match(sentence, reason):
            found = match.groupdict()
            owner = found.pop("owner", "")
            numbers = {name: float(text.replace(",", "")) for name, text in found.items()}
            # Only the sentences about money say what was used and what is needed.
            numbers = {"used": numbers["value"], "needed": 0 if setting == "timeout" else 1} | numbers
            return ReachedLimit(setting, scope, numbers["value"], numbers["used"], numbers["needed"], owner)
    return None
