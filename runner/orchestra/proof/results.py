"""The results of one run of one check."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from orchestra.core.proof import Counts, Verdict
from orchestra.proof.errors import Error
from orchestra.proof.findings import Finding

Outcome = Literal["passed", "skipped", "failed", "outdated", "unloadable"]
"""`outdated` is a failure to find or call something, as after a rename. `unloadable` is not one test, but a
file, package or class whose tests could not start."""
FAILURES: tuple[Outcome, ...] = ("failed", "outdated", "unloadable")
_BEST_FIRST: tuple[Outcome, ...] = ("skipped", "passed", "outdated", "failed", "unloadable")

# Values of `CheckRun.problem` that more than one module gives or looks for.
STOPPED_EARLY = "the test runner stopped before its last test"
LOW_COVERAGE = "coverage is too low"
OUTSIDE_TESTS = "there is an error outside the tests"
UNREADABLE_REPORT = "its test report cannot be read"
SANDBOX_DIED = "its sandbox died"


class ReportedTest(NamedTuple):
    """What a report or a log says of one test."""

    name: str
    outcome: Outcome
    error: Error | None = None


def gather(results: Iterable[ReportedTest]) -> tuple[dict[str, Outcome], dict[str, Error]]:
    """Return the outcomes and the errors by test name. Where two tests share a name, a failure of either
    counts.
    """
    tests: dict[str, Outcome] = {}
    errors: dict[str, Error] = {}
    for name, outcome, error in results:
        tests[name] = max(outcome, tests.get(name, outcome), key=_BEST_FIRST.index)
        if error:
            errors.setdefault(name, error)
    return tests, errors


@dataclass(frozen=True)
class CheckRun:
    """The exit code, log and per-test results of one check on one commit."""

    command: str
    exit_code: int | None
    """None where the command never ended by itself; `problem` says why."""
    log: str = ""
    tests: dict[str, Outcome] = field(default_factory=dict)
    reported: bool = False
    """A test runner was seen at work, even if it found no tests."""
    problem: str = ""
    """Why `tests` cannot account for the exit code, as a clause: `it timed out`."""
    flaky: tuple[str, ...] = ()
    created: tuple[str, ...] = ()
    """The untracked files that this check, and those before it, made."""
    ran: bool = True
    """False where the setup failed first."""
    errors: dict[str, Error] = field(default_factory=dict)
    seconds: float = 0.0
    coverage: float | None = None
    """The percentage that fell short of the project's floor."""
    findings: tuple[Finding, ...] | None = None
    """What a linter failed for. None where the log holds no complete list."""
    pass_alone: frozenset[str] = frozenset()
    """Failing tests that pass in a process of their own. Known only for the base."""
    varying: frozenset[str] = frozenset()
    """Failing tests whose error differs from run to run. Known only for the base."""
    hidden_steps: str = ""
    """What the failing tests may have kept from running or from showing in the exit code, as a phrase."""

    def having(self, *outcomes: Outcome) -> set[str]:
        """Return the names of the tests that have any of these outcomes."""
        return {name for name, outcome in self.tests.items() if outcome in outcomes}

    def error(self, name: str) -> Error:
        return self.errors.get(name, Error())

    @cached_property
    def passing(self) -> set[str]:
        return self.having("passed")

    @cached_property
    def failing(self) -> set[str]:
        return self.having(*FAILURES)

    @property
    def explained(self) -> bool:
        """Whether failing tests or lint findings can account for a failing exit code."""
        return bool(self.failing or self.findings)

    @property
    def verdict(self) -> Verdict:
        """Whether the check passed. A reported failure counts even where something hid the exit code."""
        return "passed" if self.exit_code == 0 and not self.failing else "failed"

    @cached_property
    def partly_unloadable(self) -> bool:
        """Whether a test may be absent only because it could not be imported or compiled."""
        return bool(self.having("unloadable")) or (self.exit_code != 0 and not self.tests)

    @property
    def counts(self) -> Counts | None:
        if not (self.tests or self.reported):
            return None
        return Counts(len(self.passing), len(self.failing), len(self.having("skipped")))
