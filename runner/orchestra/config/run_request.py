"""What a caller asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestra.core.spec import Start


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
    attempts: int | None = None
    """How many times to try the goal side by side. By default, once for each of `models`."""
    models: Sequence[str] = ()
    """The attempts take these in turn, each for all of its agents."""
    read_only: bool = False
    no_checks: bool = False
    must_pass: Sequence[str] = ()
    """Tests that have to run and pass, whatever they did on the base."""
    include_dirty: bool = False
    approve_plan: bool = False
    pr: bool = False
    allow_local: bool = False
    """A push may hold untracked files and others' unpushed commits."""
    issue: int | None = None
    """The issue that the pull request closes. With its thread it is the goal, or else the goal's background."""
    team_from: str | None = None
    """For CI: the commit whose team is used, in place of the files on disk."""
    start: Start | None = None
    branch: str | None = None
    """The branch that `start` is on, for the run to add to."""
    base_branch: str | None = None
    """What the pull request is opened against, where `base` is only a commit."""
    trust: bool = False
    label: str = ""
