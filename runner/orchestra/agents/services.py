"""Everything that the agents of one run share."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from orchestra.agents.inbox import Inbox
from orchestra.agents.limits import TeamLimits
from orchestra.agents.parallel_workspaces import ParallelWorkspaces
from orchestra.agents.plugins import Plugins
from orchestra.config.schema import Team
from orchestra.core.codec import from_data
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
    team: Team
    guidance: str
    guides_for: Callable[[str], Sequence[tuple[str, str]]]
    """The path and text of each further guidance file that applies to a path."""
    surroundings: str
    """What agents are told of this run's checks and network."""
    journal: Journal
    models: ModelPool
    toolbox: Toolbox
    workspaces: Workspaces
    forks: ParallelWorkspaces
    plugins: Plugins
    home: OrchestraHome
    history: CheckpointRepo
    verifier: Verifier
    limits: TeamLimits
    people: Inbox
    redact: Redactor
    before_call: Callable[[], Awaitable[None]]
    """Starts the sandbox beside the first model call, and holds later calls until its setup has worked."""
    base_failures: Callable[[], str] = str
    """What already fails on the base, once that is known, unless `surroundings` has it."""
    planner: Scope | None = None
    """Whose plan must be approved first. Until then, no tool may change files."""

    @property
    def verdict_version(self) -> int:
        """The rules that the run began under."""
        return from_data(RunSpec, self.journal.events[0].data).verdict_version
