"""One entry of a run's journal. Artifacts, progress and reports are all views of these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestra.core.event_kinds import EventPayload
    from orchestra.core.payload import Payload


@dataclass(frozen=True)
class Event:
    """Something that happened in a run. `kind` and `data` are the stored form, and `payload` is the typed one."""

    seq: int
    """The position in the run's journal, from 1."""
    time: float
    elapsed: float
    """The run's active seconds so far: time spent stopped, waiting or asleep is left out."""
    kind: str
    data: dict[str, Any]
    path: str = ""
    """Who acted, with the ordinal of each invocation: `lead#1/coder#2`. Empty for the runner itself."""
    key: str | None = None
    """Set on effects, whose results a resumed run looks up by it. Notes have none."""
    digest: str | None = None
    """A hash of the effect's inputs."""
    workspace: str | None = None
    checkpoint: str | None = None
    """The commit that holds the workspace's files after this event."""

    @property
    def agent(self) -> str:
        """The id of the agent that acted. Empty for the runner itself."""
        return self.path.rpartition("/")[2].rpartition("#")[0]

    @cached_property
    def payload(self) -> "EventPayload":
        """`data` as the dataclass for this kind of event, for use with `match` or `isinstance`."""
        # Imported late, so that `orchestra list` does not pay for defining every payload class.
        from orchestra.core.event_kinds import decode

        return decode(self.kind, self.data)


Note = Callable[["Payload"], None]
"""A function that adds a note to the journal, such as `Journal.note`."""
