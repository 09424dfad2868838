"""The Python objects that a caller adds to a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from orchestra.core.effects import Effect
from orchestra.core.model import Model
from orchestra.core.tool import Tool
from orchestra.core.workspace import Workspace


class RecordedEffects(Protocol):
    """The source of a replay's model replies and other recorded results."""

    async def stand_in(self, key: str, workspace: Workspace | None) -> Effect | None:
        """Return the recorded result of the effect with this key, or None if it is to run for real."""


@dataclass(frozen=True)
class Extensions:
    """Python objects for a run. They cannot be stored, so whoever resumes the run passes them again."""

    tools: Sequence[Tool] = ()
    models: Mapping[str, Model] = field(default_factory=dict)
    """By `provider/name`. The first is the default."""
    topologies: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """By the name that `topology` takes: `async (context, group, task) -> Outcome`."""
    routers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """By the name that `strategy` takes: `(group, task)` to a member's id, a `Route` or None."""
    agents: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """By the name that `kind` takes: a `Job` to its answer."""
    subscribers: Mapping[str, Callable[..., object]] = field(default_factory=dict)
    """By the whiteboard's topic, or `*` for all: called with each new `Post`."""
    recording: RecordedEffects | None = None
    """Makes the run a replay."""

    @property
    def is_empty(self) -> bool:
        return not any(vars(self).values())

    @property
    def plugins(self) -> dict[str, Mapping[str, Callable[..., Any]]]:
        """The topologies, routers and agents, by the setting that names them."""
        return {"topology": self.topologies, "strategy": self.routers, "kind": self.agents}
