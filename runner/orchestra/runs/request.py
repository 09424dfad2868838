"""What a caller asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestra.core.model import Model
from orchestra.core.tool import Tool


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    goal: str | None = None
    """By default, the goal in the team's file."""
    repo: str | Path = "."
    """A path or a URL."""
    base: str | None = None
    config: Path | None = None
    agent: str | None = None
    workflow: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Run settings, which win over every file's, as flags do."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables for the sandbox. Unlike those in `settings`, their values stay out of the run's record."""
    read_only: bool = False
    no_checks: bool = False
    include_dirty: bool = False
    approve_plan: bool = False
    pr: bool = False
    trust: bool = False
    label: str = ""


@dataclass(frozen=True)
class Extensions:
    """Python objects for a run. They cannot be stored, so whoever resumes the run passes them again."""

    tools: Sequence[Tool] = ()
    models: Mapping[str, Model] = field(default_factory=dict)
    """By `provider/name`. The first is the default."""
