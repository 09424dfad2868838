"""Suggesting the flags that let a run continue past the limit that stopped it."""

import math
import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestra.core.status import Status
from orchestra.report.run_state import RunState

if TYPE_CHECKING:
    from orchestra.config.schema import Team


@dataclass(frozen=True)
class Remedy:
    """The setting to raise, for the whole run or for one `member` of its team."""

    setting: str
    member: str | None
    needed: float = 0
    """What a budget must reach for even the next call."""

    def flags(self, team: "Team") -> str:
        """Return the flags for `orchestra resume` that raise the limit."""
        agent = f"--agent {shlex.quote(self.member)} " if self.member else ""
        return f"{agent}--{self.setting.replace('_', '-')} {self.higher(team)}"

    def higher(self, team: "Team") -> str:
        """Return the value to suggest: twice the limit, or more if the next call needs it."""
        higher = max(2 * self._limit(team), math.ceil(self.needed * 100 + 1) / 100 if self.needed else 0)
        return f"{higher or 1:.10g}"

    def is_met(self, before: "Team", after: "Team") -> bool:
        """Return whether the limit is higher in `after` than in `before`."""
        # The stop does not record whose rounds ran out, so they may be those of a nested team.
        nested = self.setting == "max_routing_loops" and before.agents != after.agents
        return nested or self._limit(after) > self._limit(before)

    def _limit(self, team: "Team") -> float:
        from orchestra.runs.resume_options import members_of

        if self.member:
            return float(getattr(members_of(team).get(self.member), self.setting, None) or 0)
        return team.budget if self.setting == "max_budget" else float(getattr(team, self.setting))


def remedy_for(run_state: RunState) -> Remedy | None:
    """Return the setting to raise, or None if no limit stopped the run or no flag helps, as for an account."""
    limit = run_state.limit
    if (
        run_state.status is not Status.LIMIT_REACHED
        or limit is None
        or limit.scope == "account"
        or limit.needs_price
    ):
        return None
    needed = limit.used + limit.needed if limit.setting == "max_budget" else 0
    return Remedy(limit.setting, limit.owner or None, needed)
