"""The results of a suite. These are a stored format: give a new field a default."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from orchestra.core.messages import Usage
from orchestra.core.proof import TeamOutcome

Verdict = Literal["passed", "failed", "error"]
"""An `error` says nothing about the agent: a provider or a sandbox failed, or the suite's budget ran out."""


@dataclass(frozen=True)
class Response:
    """What a run answered, did and cost. Assertions are checked against it."""

    text: str = ""
    tools: tuple[str, ...] = ()
    """Each tool that was called, once."""
    files: tuple[str, ...] = ()
    checks_passed: bool | None = None
    """None where no checks ran."""
    cost_usd: float | None = 0.0
    """None where a price is unknown. In a replay, what the recorded replies cost."""
    steps: int = 0
    tokens: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    models: tuple[str, ...] = ()
    outcome: TeamOutcome | None = None
    """What the team said of the goal."""


@dataclass(frozen=True)
class AssertionResult:
    """Whether one assertion held, with what was expected and what happened."""

    kind: str
    """A key of `expected`, or `finishes` where the team stopped short."""
    passed: bool
    expected: str
    actual: str


@dataclass(frozen=True)
class CaseResult:
    """The result of one repeat of one case."""

    name: str
    attempt: int
    """From 1, up to the number of repeats."""
    status: Verdict
    response: Response
    assertions: tuple[AssertionResult, ...] = ()
    error: str | None = None
    cost_usd: float | None = 0.0
    """What was paid, for the judge too."""
    run_id: str | None = None


@dataclass(frozen=True)
class Tally:
    """How many cases passed, failed or ended in an error."""

    passed: int
    failed: int
    errors: int
    pass_rate: float | None
    """From 0 to 1, errors left out. None where there were only errors."""

    @classmethod
    def of(cls, cases: Sequence[CaseResult]) -> "Tally":
        statuses = [case.status for case in cases]
        passed, failed = statuses.count("passed"), statuses.count("failed")
        return cls(
            passed, failed, statuses.count("error"), passed / (passed + failed) if passed + failed else None
        )

    @property
    def status(self) -> Verdict:
        return "failed" if self.failed else "error" if self.errors or not self.passed else "passed"


@dataclass(frozen=True)
class SuiteResult:
    """The result of running a suite once."""

    id: str
    suite: str
    name: str
    target: str
    """Such as `agent api-reviewer`, `workflow research` or `team`."""
    model: str | None
    """The one that every agent was put on. None where each used its own."""
    repository: str
    started: float
    """Seconds since the epoch."""
    seconds: float
    status: Verdict
    tally: Tally
    by_case: dict[str, Tally]
    cost_usd: float | None
    cases: tuple[CaseResult, ...]
    """In the suite's order, each case once for each repeat."""
    replayed: bool = False
    warnings: tuple[str, ...] = ()
    engine: str | None = None
    """The one that was asked for. None where each agent used its own."""


def total_cost(costs: Iterable[float | None]) -> float | None:
    """Return the sum of the costs, or None if any is unknown."""
    amounts = list(costs)
    return None if None in amounts else round(sum(filter(None, amounts)), 10)


def exit_code(statuses: Iterable[Verdict]) -> int:
    """Return the exit code for the worst of the statuses."""
    return max(({"passed": 0, "error": 1, "failed": 3}[status] for status in statuses), default=0)
