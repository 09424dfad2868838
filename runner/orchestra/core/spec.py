"""The specification of a run, which is fixed before it starts."""

from dataclasses import dataclass, replace
from typing import Any

from orchestra.core.environment import Environment
from orchestra.core.media import Media
from orchestra.core.payload import Payload
from orchestra.core.proof import Review, TeamOutcome

BACKGROUND = "\n\n# Background for the team\n\n"
"""In a goal, what follows this is material such as a thread or a diff, which reports leave out."""
VERDICT_VERSION = 2


@dataclass(frozen=True)
class Start:
    """Existing work on top of the base, which a run continues or reviews."""

    commit: str
    """The files that the team is given."""
    parents: tuple[str, ...]
    """The parents of the run's first commit. With several, `commit` is their merge."""
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class EarlierWork:
    """What the team and the reviewer last said of the task that a run continues."""

    outcome: TeamOutcome
    summary: str = ""
    test_changes: str = ""
    review: Review | None = None
    no_review: str = ""
    verified: bool = False

    def with_others_commits(self) -> "EarlierWork":
        """Return this without the team's reason for weakening tests, which covers only its own commits."""
        return replace(self, test_changes="")


@dataclass(frozen=True)
class Skill:
    """A file of instructions that an agent can load by name."""

    name: str
    description: str
    path: str


@dataclass(frozen=True)
class RunSpec(Payload, kind="run_created"):
    """Everything that is needed to start or resume a run. It is stored as the run's first event."""

    id: str
    goal: str
    repository: str
    """The root of the user's repository."""
    base: str
    base_branch: str | None
    """What a pull request is opened against. None leaves that to the forge's default."""
    branch: str
    artifacts: str
    team: dict[str, Any]
    guidance: str
    environment: Environment
    sandbox: str | None
    """None where no agent needs one."""
    subfolder: str = ""
    read_only: bool = False
    approve_plan: bool = False
    pr: bool = False
    start: Start | None = None
    issue: int | None = None
    """The issue that its pull request closes."""
    from_ci: bool = False
    python_tools: tuple[str, ...] = ()
    """The names of the caller's own tools, which whoever resumes the run must bring."""
    label: str = ""
    """What every report must say of this run, such as that its model's replies were scripted."""
    trial: bool = False
    """A suite's case or a benchmark's task: its work is measured, and lands on no branch."""
    attempts: int = 1
    models: tuple[str, ...] = ()
    """The attempts take these in turn. With none, they use the team's own."""
    engines: tuple[str, ...] = ()
    """The attempts take these in turn too, each with those of `models` that it can call."""
    skills: tuple[Skill, ...] = ()
    repository_servers: tuple[str, ...] = ()
    """The MCP servers that the repository defined, and that therefore start in its root."""
    must_pass: tuple[str, ...] = ()
    remote_tips: tuple[str, ...] = ()
    """Where the remote's base branch stood at the start, which shows whether a commit is removed from it."""
    allowed_local: tuple[str, ...] = ()
    """The commits from before the run that the user agreed to publish, with `--allow-local`."""
    setup_only: bool = False
    """For `orchestra setup`: the run ends once it has chosen a recipe."""
    pull: int | None = None
    """The pull request that it continues."""
    after_pull: int | None = None
    """The pull request that it is stacked on."""
    earlier: EarlierWork | None = None
    """Set if `start` is the same task's earlier work, which then counts as part of this run's change."""
    is_update: bool = False
    """`start` is proved first, and goes to the team only if that fails or it has conflicts."""
    prove_only: bool = False
    """An update that calls no model, and lands nothing."""
    attachments: tuple[Media, ...] = ()
    """The files that came with the goal."""
    verdict_version: int = 1
    """The rules that the run began under, which decide the order of its steps. In version 1, only failed
    checks went back to the team, and there was no review."""
