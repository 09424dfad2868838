"""Enforces the team's limits on steps and time before each model call."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.config.schema import Agent
from orchestra.core.effects import ModelCalled
from orchestra.core.errors import AgentLimitReached, LimitReached, Suspension
from orchestra.core.status import ReachedLimit
from orchestra.core.text import count
from orchestra.journal.journal import Journal


class TeamLimits:
    """Counts the steps of every agent in a run, and watches the run's clock."""

    def __init__(self, journal: Journal, max_steps: int, timeout: float) -> None:
        self._journal = journal
        self._max_steps = max_steps
        self._timeout = timeout
        self._steps = Counter(event.agent for event in journal.of_kind(ModelCalled.kind))
        self.suspension: Suspension | None = None
        """Set when an agent suspends the run, so that the others stop before their next call."""

    @property
    def seconds_left(self) -> float:
        return self._timeout - self._journal.elapsed

    @property
    def spare_seconds(self) -> float:
        """The time left, less a reserve for finishing and for the checks."""
        return self.seconds_left - min(600, self._timeout / 5)

    def has_room(self, agent: Agent, steps: int, seconds: float) -> bool:
        """Return whether `agent` can take this many more steps and seconds without nearing the timeout."""
        own = agent.max_steps is None or self._steps[agent.id] + steps <= agent.max_steps
        return own and self._steps.total() + steps <= self._max_steps and seconds < self.spare_seconds

    def out_of_time(self) -> LimitReached:
        """Return the error that stops a run at its timeout."""
        limit = ReachedLimit("timeout", "run", self._timeout, used=self._journal.elapsed)
        return LimitReached(f"The run used up its time (timeout: {self._timeout:g} s).", limit)

    @contextmanager
    def step(self, agent: Agent) -> Iterator[None]:
        """Count one step, or raise if a limit is reached. A step that fails is not counted.

        The count goes up at the start, so that parallel agents cannot both take the last step.
        """
        if self.suspension:
            raise self.suspension
        if self.seconds_left <= 0:
            raise self.out_of_time()
        if self._steps.total() >= self._max_steps:
            limit = ReachedLimit("max_steps", "run", self._max_steps, used=self._steps.total(), needed=1)
            raise LimitReached(f"The run used up its steps (max_steps: {self._max_steps}).", limit)
        if agent.max_steps is not None and self._steps[agent.id] >= agent.max_steps:
            used = self._steps[agent.id]
            limit = ReachedLimit("max_steps", "agent", agent.max_steps, used, needed=1, owner=agent.id)
            raise AgentLimitReached(
                f"`{agent.id}` used up its steps (its max_steps: {agent.max_steps}).", limit
            )
        self._steps[agent.id] += 1
        try:
            yield
        except BaseException:
            self._steps[agent.id] -= 1
            raise

    def warnings(self, agent: Agent) -> dict[str, str]:
        """Return warnings of near limits, each under a key so that the agent is told only once."""
        left, limit = self._max_steps - self._steps.total(), self._max_steps
        if agent.max_steps is not None and agent.max_steps - self._steps[agent.id] < left:
            left, limit = agent.max_steps - self._steps[agent.id], agent.max_steps
        found = {}
        if left == 0:
            found["last step"] = "This is the last step before the limit. Finish now, and say what is left."
        elif left <= min(10, max(2, limit // 5)):
            found["few steps"] = (
                f"The step limit is near: {count(left, 'step')} left after this one."
                " Bring the work to a safe state and finish."
            )
        if self.spare_seconds < 0:
            found["little time"] = (
                f"The time limit is near: {self.seconds_left:.0f} s left."
                " Bring the work to a safe state and finish."
            )
        return found


def routing_limit_error(what: str, limit: int, *, may_fail: bool) -> LimitReached | AgentLimitReached:
    """Return the error for a team that used up `max_routing_loops`. It stops the run unless the team may fail."""
    error = AgentLimitReached if may_fail else LimitReached
    reached = ReachedLimit("max_routing_loops", "team", limit, used=limit, needed=1)
    return error(f"The team used up its {what} (max_routing_loops: {limit}).", reached)
