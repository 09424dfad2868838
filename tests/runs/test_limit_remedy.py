"""The flags that lift a limit come from the stop's fields, whatever its sentence says."""

from types import SimpleNamespace

import pytest

from orchestra.config.schema import Team
from orchestra.core.status import ReachedLimit, Status
from orchestra.runs.limit_remedy import remedy_for

TEAM = Team.model_validate({"max_steps": 5, "max_budget": 1, "agents": [{"id": "lead", "max_steps": 3}]})


@pytest.mark.parametrize(
    ("limit", "flags"),
    [
        (ReachedLimit("max_steps", "run", 5, 5, 1), "--max-steps 10"),
        (ReachedLimit("max_steps", "agent", 3, 3, 1, "lead"), "--agent lead --max-steps 6"),
        (ReachedLimit("max_budget", "run", 1, 0.75, 0.5), "--max-budget 2"),
        (ReachedLimit("max_budget", "run", 1, 0.5, 4), "--max-budget 4.51"),
        (ReachedLimit("daily_budget", "account", 1, 1, 1, "work"), None),
        (None, None),
    ],
)
def test_the_remedy_is_twice_the_limit_or_what_the_next_call_needs(limit, flags):
    remedy = remedy_for(SimpleNamespace(status=Status.LIMIT_REACHED, reason="Any words.", limit=limit))
    assert (remedy and remedy.flags(TEAM)) == flags
