"""Steps and time: one count for the whole team, taken before each call."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.config.schema import Agent
from orchestra.core.errors import AgentLimitReached, LimitReached, Suspension
from orchestra.core.text import count
from orchestra.journal.journal import Journal


class TeamLimits:
    def __init__(self, journal: Journal, max_steps: int, timeout: float) -> None:
        self._journal = journal
        self._max_steps = max_steps
        self._timeout = timeout
        self._steps = Counter(event.agent for event in journal.of_kind("model"))
        self.suspension: Suspension | None = None
        """Once one agent has suspended the run, the others stop before their next call."""

    @property
    def seconds_left(self) -> float:
        return self._timeout - self._journal.elapsed

    @property
    def spare_seconds(self) -> float:
        """The time until the limit is near. What comes after that is kept for finishing and for the checks."""
        return self.seconds_left - min(600, self._timeout / 5)

    def has_room(self, agent: Agent, steps: int, seconds: float) -> bool:
        own = agent.max_steps is None or self._steps[agent.id] + steps <= agent.max_steps
        return own and self._steps.total() + steps <= self._max_steps and seconds < self.spare_seconds

    def out_of_time(self) -> LimitReached:
        return LimitReached(f"The run used up its time (timeout: {self._timeout:g} s).")

    @contextmanager
    def step(self, agent: Agent) -> Iterator[None]:
        """Counts the step from the start, so that agents side by side cannot share the last one."""
        if self.suspension:
            raise self.suspension
        if self.seconds_left <= 0:
            raise self.out_of_time()
        if self._steps.total() >= self._max_steps:
            raise LimitReached(f"The run used up its steps (max_steps: {self._max_steps}).")
        if agent.max_steps is not None and self._steps[agent.id] >= agent.max_steps:
            raise AgentLimitReached(f"`{agent.id}` used up its steps (its max_steps: {agent.max_steps}).")
        self._steps[agent.id] += 1
        try:
            yield
        except BaseException:
            self._steps[agent.id] -= 1
            raise

    def warnings(self, agent: Agent) -> dict[str, str]:
        """What the agent should know during a step, by a name under which it is said only once."""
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
