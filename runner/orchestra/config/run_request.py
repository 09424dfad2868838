"""The request for a new run, which every front builds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestra.core.engines import engine_names
from orchestra.core.media import Attachment
from orchestra.core.spec import EarlierWork, Start


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """What a caller asks of a new run. `config/run_options.py` describes the fields that users can set."""

    goal: str | None = None
    """By default, the goal in the team's file."""
    repo: str | Path = "."
    """A path or a URL."""
    base: str | None = None
    config: Path | None = None
    agent: str | None = None
    workflow: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Run settings, which override those in files, as flags do."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables for the sandbox. Unlike those in `settings`, their values stay out of the run's record."""
    attach: Sequence[str | Path | Attachment] = ()
    """Pictures, documents and other files for the team. They stay out of the change."""
    warnings: Sequence[str] = ()
    """What the caller wants the run to warn of, such as a picture that it could not download."""
    attempts: int | None = None
    """How many times to try the goal in parallel. By default, once for each of `models`."""
    models: Sequence[str] = ()
    """The attempts use these in turn. An attempt uses one model for all its agents."""
    engine: Sequence[str] = ()
    """The engine of the agents that do the work, whatever their settings say. Several get an attempt each."""
    read_only: bool = False
    no_checks: bool = False
    must_pass: Sequence[str] = ()
    """Tests that have to run and pass, whatever they did on the base."""
    include_dirty: bool = False
    approve_plan: bool = False
    pr: bool = False
    allow_local: bool = False
    """Whether a push may include untracked files and other people's unpushed commits."""
    issue: int | None = None
    """The issue that the pull request closes. Its thread is the goal, or background if there is a goal."""
    team_from: str | None = None
    """For CI: the commit whose team is used, in place of the files on disk."""
    from_client: bool = False
    """The goal was written by an MCP client, and not by the user."""
    start: Start | None = None
    branch: str | None = None
    """The branch that holds `start`. The run adds its commits there."""
    base_branch: str | None = None
    """The branch to open the pull request against, if `base` is a commit."""
    after: str | None = None
    """The run whose task this one is stacked on."""
    after_pull: int | None = None
    """The pull request that this one is stacked on. The caller sets `base` and `base_branch` to match."""
    pull: int | None = None
    earlier: EarlierWork | None = None
    is_update: bool = False
    prove_only: bool = False
    """This and the three before it are described in `RunSpec`."""
    setup_only: bool = False
    """For `orchestra setup`: the run ends once it has chosen a recipe."""
    trust: bool = False
    label: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "engine", engine_names(self.engine))
