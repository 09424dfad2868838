"""The result of giving a task to an agent or a group."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from orchestra.core.errors import ToolError
from orchestra.core.proof import TeamOutcome
from orchestra.core.text import one_line

OUTCOMES: tuple[TeamOutcome, ...] = get_args(TeamOutcome)
INCOMPLETE: tuple[TeamOutcome, ...] = ("partial", "blocked")
_WORST_FIRST: tuple[TeamOutcome, ...] = ("blocked", "partial", "done", "not_needed", "answered")


@dataclass(frozen=True)
class Outcome:
    """A member's answer, and what became of its task."""

    text: str
    title: str | None = None
    files: tuple[str, ...] = ()
    """The paths that changed while the task was worked on."""
    failed: bool = False
    """The task was given up, and `text` says why."""
    signal: str | None = None
    """The control tool, other than `finish`, that ended the turn."""
    details: dict[str, Any] = field(default_factory=dict)
    """That tool's arguments."""
    data: Any = None
    """The answer as a JSON value, from an agent that has an `output_schema` or is code."""
    outcome: TeamOutcome | None = None
    """What the agent said became of its task, or None if it did not say."""
    test_changes: str = ""
    """The team's reason for weakening a test or a check."""

    @property
    def is_incomplete(self) -> bool:
        """Whether the agent said that the task is not done."""
        return self.outcome in INCOMPLETE

    @property
    def output(self) -> Any:
        """The value that is stored in the shared state under an `output_key`."""
        if self.failed:
            return f"[This step failed. {self.text}]"
        return self.text if self.data is None else self.data


def outcome_named(text: str) -> TeamOutcome:
    """Read an outcome in any letter case and spacing. Raises `ToolError`."""
    name = "_".join(text.casefold().replace("-", " ").split())
    for outcome in OUTCOMES:
        if outcome == name:
            return outcome
    raise ToolError(f"`outcome` cannot be `{one_line(text, 60)}`. Choose from: {', '.join(OUTCOMES)}.")


def worst_of(steps: Sequence[Outcome], answer: Outcome) -> Outcome:
    """Give `answer` the worst outcome of `steps`, and the reports of those that say what is left.

    `done` counts as worse than `answered`, so a reviewer's answer does not hide that a writer claims a change.
    """
    said = {step.outcome for step in steps}
    worst = next((outcome for outcome in _WORST_FIRST if outcome in said), None)
    # A step that changed files and did not say has done its task, as a lone agent would have.
    if worst in ("not_needed", "answered") and any(step.files and not step.outcome for step in steps):
        worst = "done"
    left = [step.text for step in steps if step.is_incomplete and step.text not in answer.text]
    text = "\n\n".join([answer.text, *(f"Left unfinished: {report}" for report in dict.fromkeys(left))])
    return with_test_changes(steps, replace(answer, text=text, outcome=worst))


def with_test_changes(steps: Sequence[Outcome], answer: Outcome) -> Outcome:
    """Give `answer` the reasons of all `steps`, whose changes to tests are in the same files."""
    reasons: list[str] = []
    for step in (answer, *steps):
        if step.test_changes and not any(step.test_changes in reason for reason in reasons):
            reasons.append(step.test_changes)
    return replace(answer, test_changes="\n\n".join(reasons))
