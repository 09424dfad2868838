"""A benchmark's tasks and attempts. These are a stored format: give a new field a default."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class BenchTask:
    """A goal on a base commit, with the true solution and the tests that judge it."""

    id: str
    repository: str
    base: str
    goal: str
    solution: str
    """A commit that has the true change and its tests."""
    test_files: tuple[str, ...]
    """Those that are held back: the team sees them as they are on the base."""
    fail_to_pass: tuple[str, ...] = ()
    pass_to_pass: tuple[str, ...] = ()
    problem: str = ""
    """Why its tests cannot judge an attempt here."""


@dataclass(frozen=True)
class BenchAttempt:
    """The result of one contender's work on one task."""

    task: str
    contender: str
    outcome: Literal["solved", "unsolved", "unjudged", "unfinished"] = "unfinished"
    """`unjudged` is work on a task with a problem. `unfinished` is resumed by the next benchmark."""
    detail: str = ""
    cost_usd: float | None = 0.0
    seconds: float = 0.0
    run_id: str | None = None
    patch: str = ""
    claimed: bool = False
    """The run ended as `succeeded` with a change, so its user would have taken the task as done."""
