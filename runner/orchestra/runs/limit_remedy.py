"""Which limit stopped a run, and the flags that lift it."""

import math
import re
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestra.core.status import Status
from orchestra.report.run_state import RunState

if TYPE_CHECKING:
    from orchestra.config.schema import Team

_MONEY = re.compile(r"\$([\d,]+\.\d+) is spent, and the next call could take \$([\d,]+\.\d+)")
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
    needed: float = 0
    """What a budget must reach for even the next call."""

    def flags(self, team: "Team") -> str:
        agent = f"--agent {shlex.quote(self.member)} " if self.member else ""
        return f"{agent}--{self.setting.replace('_', '-')} {self.higher(team)}"

    def higher(self, team: "Team") -> str:
        """Twice the limit that was reached, or more where one call needs it."""
        higher = max(2 * self._limit(team), math.ceil(self.needed * 100 + 1) / 100 if self.needed else 0)
        return f"{higher or 1:.10g}"

    def is_met(self, before: "Team", after: "Team") -> bool:
        # The reason does not say whose rounds ran out, so they may be those of a nested team.
        nested = self.setting == "max_routing_loops" and before.agents != after.agents
        return nested or self._limit(after) > self._limit(before)

    def _limit(self, team: "Team") -> float:
        from orchestra.runs.resume_options import members_of

        if self.member:
            return float(getattr(members_of(team).get(self.member), self.setting, None) or 0)
        return team.budget if self.setting == "max_budget" else float(getattr(team, self.setting))


def remedy_for(run_state: RunState) -> Remedy | None:
    """None where no flag helps, as with an account's budget."""
    for pattern, setting in _REASONS.items():
        if run_state.status is Status.LIMIT_REACHED and (match := re.match(pattern, run_state.reason)):
            money = _MONEY.search(run_state.reason)
            needed = sum(float(each.replace(",", "")) for each in money.groups()) if money else 0
            return Remedy(setting, match.groupdict().get("member"), needed)
    return None
