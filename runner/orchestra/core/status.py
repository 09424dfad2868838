"""A run's status, its exit code, and the limit that stopped it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

USAGE_EXIT_CODE = 2


class Status(StrEnum):
    """The state that a run is in."""

    QUEUED = "queued"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CHECKS_FAILED = "checks_failed"
    INCOMPLETE = "incomplete"
    LIMIT_REACHED = "limit_reached"
    NO_CHANGES = "no_changes"
    WAITING = "waiting"
    CANCELLED = "cancelled"

    @property
    def is_live(self) -> bool:
        """Whether a process is running it, or is about to."""
        return self in (Status.QUEUED, Status.RUNNING)

    @property
    def is_finished(self) -> bool:
        """Whether the team ended its work, so that there is nothing to resume."""
        return self in (Status.SUCCEEDED, Status.CHECKS_FAILED, Status.INCOMPLETE, Status.NO_CHANGES)

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES.get(self, 1)


_EXIT_CODES = {
    Status.SUCCEEDED: 0,
    Status.CHECKS_FAILED: 3,
    Status.LIMIT_REACHED: 4,
    Status.NO_CHANGES: 5,
    Status.WAITING: 6,
    Status.INCOMPLETE: 7,
    Status.CANCELLED: 130,
}

LimitSetting = Literal[
    "max_steps", "timeout", "max_routing_loops", "max_budget", "daily_budget", "monthly_budget"
]
LimitScope = Literal["run", "team", "agent", "workflow", "account"]


@dataclass(frozen=True)
class ReachedLimit:
    """A limit that stopped a run or an agent. Amounts are in the setting's unit: steps, seconds, rounds or dollars."""

    setting: LimitSetting
    scope: LimitScope
    """Whose limit it is. `team` is for `max_routing_loops`, of the top team or a nested one."""
    value: float
    """What the limit was set to."""
    used: float
    needed: float = 0
    """What the next call could take, on top of `used`."""
    owner: str = ""
    """The id of the agent, workflow or account. Empty for the run and for a team."""
    needs_price: bool = False
    """Whether a model's price was assumed. The remedy is then to give its price, not a higher budget."""
