"""A team's settings, as the workspaces that it runs in."""

from orchestra.config.schema import Team
from orchestra.core.environment import Environment
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.submodules import use_listed_addresses
from orchestra.workspace.pool import SandboxWorkspaces
from orchestra_sandbox.spec import ResourceLimits


def open_workspaces(
    history: CheckpointRepo,
    environment: Environment,
    kind: str,
    team: Team,
    redact: Redactor,
    note: Note,
    home: OrchestraHome,
) -> SandboxWorkspaces:
    """Trust must have been established: it covers submodule and LFS addresses too."""
    use_listed_addresses(history.repository, history.base)
    usual = ResourceLimits()
    limits = ResourceLimits(
        team.memory or usual.memory_bytes,
        team.cpus or usual.cpus,
        team.pids or usual.processes,
        team.disk or usual.disk_bytes,
    )
    return SandboxWorkspaces(
        history,
        environment,
        kind=kind,
        redactor=redact,
        note=note,
        home=home,
        network=team.network,
        allow_private=team.allow_private,
        limits=limits,
    )
