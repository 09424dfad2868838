"""One entry of a run's journal. Artifacts, progress and reports are all views of these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Event:
    seq: int
    """The place in the run's one global order, from 1."""
    time: float
    elapsed: float
    """The run's active seconds so far: time spent stopped, parked or asleep is left out."""
    kind: str
    data: dict[str, Any]
    path: str = ""
    """Who acted, with the ordinal of each invocation: `lead#1/coder#2`. Empty for the runner itself."""
    key: str | None = None
    """Set on effects, which a resumed run is handed back. Notes have none."""
    digest: str | None = None
    workspace: str | None = None
    checkpoint: str | None = None

    @property
    def agent(self) -> str:
        return self.path.rpartition("/")[2].rpartition("#")[0]


Note = Callable[[str, Mapping[str, Any]], None]
"""Adds an event of some kind to the journal. `progress` and `warning` carry `{"text": ...}`."""
