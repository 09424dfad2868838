"""The objects that all agents of one run share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from orchestra.agents.inbox import Inbox
from orchestra.agents.limits import TeamLimits
from orchestra.agents.parallel_workspaces import ParallelWorkspaces
from orchestra.agents.plugins import Plugins
from orchestra.config.schema import Team
from orchestra.core.home import OrchestraHome
from orchestra.core.proof import Verifier
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.core.workspace import Workspaces
from orchestra.journal.journal import Journal
from orchestra.journal.scope import Scope
from orchestra.models.pool import ModelPool
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.tools.toolbox import Toolbox


@dataclass
class RunServices:
    """One run's settings, journal, models, tools and limits. `runs/services.py` builds it."""

    team: Team
    guidance: str
    guides_for: Callable[[str], Sequence[tuple[str, str]]]
    """Returns the name and text of each further guidance file and lesson that applies to a path."""
    surroundings: str
    """The part of the system prompt that describes this run's checks and network."""
    journal: Journal
    models: ModelPool
    toolbox: Toolbox
    workspaces: Workspaces
    forks: ParallelWorkspaces
    plugins: Plugins
    home: OrchestraHome
    checkpoints: CheckpointRepo
    verifier: Verifier
    limits: TeamLimits
    inbox: Inbox
    redact: Redactor
    before_call: Callable[[], Awaitable[None]]
    """Starts the sandbox beside the first model call, and holds later calls until its setup has worked."""
    base_failures: Callable[[], str] = str
    """Returns what already fails on the base. Empty until that is known, or if `surroundings` says it."""
    planner: Scope | None = None
    """The agent whose plan awaits approval. While this is set, no tool may change files."""
    is_replay: bool = False

    @property
    def verdict_version(self) -> int:
        """The version of the verdict rules that the run began under."""
        return RunSpec.of(self.journal.events[0]).verdict_version
