"""What one run of one check showed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from orchestra.core.proof import Counts, Verdict

Outcome = Literal["passed", "skipped", "failed", "outdated", "unloadable"]
"""`outdated` is a failure to find or call something, as after a rename. `unloadable` is not one test, but a
file, package or class whose tests could not start."""
FAILURES: tuple[Outcome, ...] = ("failed", "outdated", "unloadable")
_BEST_FIRST: tuple[Outcome, ...] = ("skipped", "passed", "outdated", "failed", "unloadable")


def record(tests: dict[str, Outcome], name: str, outcome: Outcome) -> None:
    """Where two tests share a name, a failure of either one counts."""
    tests[name] = max(outcome, tests.get(name, outcome), key=_BEST_FIRST.index)


@dataclass(frozen=True)
class CheckRun:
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

    def having(self, *outcomes: Outcome) -> set[str]:
        return {name for name, outcome in self.tests.items() if outcome in outcomes}

    @property
    def passing(self) -> set[str]:
        return self.having("passed")

    @property
    def failing(self) -> set[str]:
        return self.having(*FAILURES)

    @property
    def verdict(self) -> Verdict:
        """A reported failure counts even where something hid the exit code."""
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
