"""What an agent or a team hands back."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Outcome:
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
