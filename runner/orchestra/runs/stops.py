"""Which limit stopped a run, and the flags that lift it."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestra.core.status import Status
from orchestra.report.story import Story

if TYPE_CHECKING:
    from orchestra.team.schema import Team

_REASONS = {
    r"The run used up its time": "timeout",
    r"The run used up its steps": "max_steps",
    r"The run's budget": "max_budget",
    r"`(?P<member>[^`]+)` used up its steps": "max_steps",
    r"The budget of (agent|workflow) `(?P<member>[^`]+)`": "max_budget",
    r".*\(max_routing_loops: ": "max_routing_loops",
}


@dataclass(frozen=True)
class Remedy:
    setting: str
    member: str | None

    def flags(self, team: "Team") -> str:
        """Twice the limit that was reached."""
        agent = f"--agent {self.member} " if self.member else ""
        return f"{agent}--{self.setting.replace('_', '-')} {2 * self._limit(team) or 1:.10g}"

    def is_met(self, before: "Team", after: "Team") -> bool:
        # The reason does not say whose rounds ran out, so they may be those of a nested team.
        nested = self.setting == "max_routing_loops" and before.agents != after.agents
        return nested or self._limit(after) > self._limit(before)

    def _limit(self, team: "Team") -> float:
        from orchestra.runs.changes import members_of

        if self.member:
            return float(getattr(members_of(team).get(self.member), self.setting, None) or 0)
        return team.budget if self.setting == "max_budget" else float(getattr(team, self.setting))


def remedy_for(story: Story) -> Remedy | None:
    """None where no flag helps, as with an account's budget."""
    for pattern, setting in _REASONS.items():
        if story.status is Status.LIMIT_REACHED and (match := re.match(pattern, story.reason)):
            return Remedy(setting, match.groupdict().get("member"))
    return None
