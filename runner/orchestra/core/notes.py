"""Notes: the events that inform people and reports. Unlike effects, they are not replayed on resume."""

from dataclasses import dataclass, field
from typing import Any

from orchestra.core.messages import Usage
from orchestra.core.payload import Payload
from orchestra.core.status import ReachedLimit, Status


@dataclass(frozen=True)
class RunStarted(Payload, kind="run_started"):
    """A process started or resumed the run."""

    settings: dict[str, Any]
    """The team's settings that were changed for this and later starts, such as a higher limit."""
    queued: bool = False
    """The run was only queued on a fleet. The worker that takes it writes another of these."""


@dataclass(frozen=True)
class RunEnded(Payload, kind="run_ended"):
    """The run finished, or stopped in a way that can be resumed."""

    status: Status
    reason: str = ""
    """Why it stopped short, or the plan or question that it waits on."""
    wants_approval: bool = False
    asker: str = ""
    """The path of the agent whose question waits for an answer."""
    state: dict[str, Any] = field(default_factory=dict)
    """The team's shared state."""
    verified: bool | None = None
    """Stored for lists of runs, which do not read the whole journal. None where it was not worked out."""
    limit: ReachedLimit | None = None
    """The limit that stopped the run."""


@dataclass(frozen=True)
class Forked(Payload, kind="forked"):
    """The events before this one were copied from the run `original`, up to `step`."""

    id: str
    original: str
    step: int


@dataclass(frozen=True)
class ProgressNote(Payload, kind="progress"):
    """What the runner is doing."""

    text: str


@dataclass(frozen=True)
class CheckProgress(ProgressNote):
    """How far one check command has got."""

    check: str
    side: str = ""
    """Which files it runs on, such as `base` or `change`."""
    seconds: float = 0.0
    done: bool = False


@dataclass(frozen=True)
class WorkerAssigned(ProgressNote):
    """A fleet's worker took the run."""

    worker: str
    epoch: int
    """How many times a worker has taken it, this time included."""


@dataclass(frozen=True)
class WarningNote(Payload, kind="warning"):
    """Something that the user should know, and that does not stop the run."""

    text: str


@dataclass(frozen=True)
class PublishWarning(WarningNote):
    """A warning from one attempt to publish, which the next attempt withdraws."""

    publishing: bool = True


@dataclass(frozen=True)
class PackagesAdded(WarningNote):
    """An agent added system packages to the run's environment."""

    packages: tuple[str, ...]


@dataclass(frozen=True)
class PictureUploaded(Payload, kind="picture_uploaded"):
    """A screenshot was uploaded to the forge, so publishing again need not repeat that."""

    picture: str
    """The commit that stores it."""
    pull_request: str
    link: str


@dataclass(frozen=True)
class Publishing(Payload, kind="publishing"):
    """The runner is about to push `commit`."""

    commit: str
    branch: str
    status: Status
    """The status that the work has earned, whether or not the push succeeds."""
    withdrawn: tuple[str, ...] = ()
    """The warnings of earlier attempts, which no longer apply."""


@dataclass(frozen=True)
class Charged(Payload, kind="charge"):
    """A model call that cost money but gave no step, such as one that was cut off."""

    agent: str
    model: str
    usage: Usage | None
    cost_usd: float | None
    """None where the price is unknown."""
    reason: str = ""
    caps: tuple[str, ...] = ()
    """The agents' and workflows' budgets that it counts against."""


@dataclass(frozen=True)
class PlanWritten(Payload, kind="plan"):
    """An agent wrote or updated its plan."""

    agent: str
    text: str


@dataclass(frozen=True)
class ArtifactWritten(Payload, kind="artifact"):
    """An agent wrote a named document that is not part of the change."""

    agent: str
    name: str
    content: str


@dataclass(frozen=True)
class FileStored(Payload, kind="file_stored"):
    """A picture or other file was stored as `commit`, which the run's record and forks must therefore keep."""

    commit: str


@dataclass(frozen=True)
class McpToolsListed(Payload, kind="mcp_tools"):
    """The tools that an MCP server offered, so that a resumed run offers the same ones."""

    server: str
    tools: tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class NetworkRefused(Payload, kind="network_refused"):
    """The sandbox's network policy refused a connection."""

    text: str
    host: str = ""
    port: int = 0
    setting: str = ""
    """The setting that would allow it."""
    workspace: str = ""


@dataclass(frozen=True)
class HostsUsed(Payload, kind="hosts_used"):
    """Every host that setup has connected to so far."""

    hosts: tuple[str, ...]


@dataclass(frozen=True)
class FilesLeftOut(Payload, kind="left_out"):
    """Files in a workspace that its checkpoints do not hold."""

    workspace: str
    files: dict[str, str]
    """The cause for each path that changed since the last such note. Empty if it is no longer left out."""


@dataclass(frozen=True)
class UnknownNote(Payload, kind=""):
    """A kind that this version does not know. The event is kept, and means nothing here."""
