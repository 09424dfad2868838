"""What a run is, as settled before it starts. It is the run's first event, and all that a resume needs."""

from dataclasses import dataclass
from typing import Any

from orchestra.core.environment import Environment


@dataclass(frozen=True)
class RunSpec:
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
    label: str = ""
    """What every report must say of this run, such as that its model's replies were scripted."""
