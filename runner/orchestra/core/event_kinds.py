"""The union of all event payloads, and how stored data is decoded into one."""

from collections.abc import Mapping
from typing import Any, get_args

from orchestra.core import effects, notes
from orchestra.core.browsing import Browsed
from orchestra.core.codec import from_data
from orchestra.core.old_events import upgrade
from orchestra.core.spec import RunSpec

EventPayload = (
    RunSpec
    | Browsed
    | effects.AgentStarted
    | effects.AgentStopped
    | effects.Announced
    | effects.Checked
    | effects.Checkpointed
    | effects.CodeRan
    | effects.Committed
    | effects.Compacted
    | effects.EngineSaved
    | effects.EnvironmentChosen
    | effects.Heard
    | effects.Judged
    | effects.Kept
    | effects.Landed
    | effects.Merged
    | effects.ModelCalled
    | effects.Posted
    | effects.Previewed
    | effects.Published
    | effects.Remembered
    | effects.TaskEnded
    | effects.TaskGiven
    | effects.ToolUsed
    | effects.Verified
    | notes.ArtifactWritten
    | notes.Charged
    | notes.FileStored
    | notes.FilesLeftOut
    | notes.Forked
    | notes.HostsUsed
    | notes.McpToolsListed
    | notes.NetworkRefused
    | notes.PictureUploaded
    | notes.PlanWritten
    | notes.ProgressNote
    | notes.Publishing
    | notes.RunEnded
    | notes.RunStarted
    | notes.UnknownNote
    | notes.WarningNote
)
"""One class for each kind of event. A new kind is a dataclass and a line here."""

_BY_KIND: dict[str, type[EventPayload]] = {cls.kind: cls for cls in get_args(EventPayload)}
# A subclass shares its parent's kind, and is recognised by a field that only it has.
_SUBCLASSES: dict[type, dict[str, type[EventPayload]]] = {
    notes.ProgressNote: {"check": notes.CheckProgress, "epoch": notes.WorkerAssigned},
    notes.WarningNote: {"publishing": notes.PublishWarning, "packages": notes.PackagesAdded},
}


def decode(kind: str, data: Mapping[str, Any]) -> EventPayload:
    """Return the payload that an event's stored `data` stands for. Raise `ValueError` if it does not fit."""
    data = upgrade(kind, data)
    cls = _BY_KIND.get(kind, notes.UnknownNote)
    subclasses = (subclass for name, subclass in _SUBCLASSES.get(cls, {}).items() if name in data)
    return from_data(next(subclasses, cls), data)
