"""The interface of a tool."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from orchestra.core.media import Attachment, Media
from orchestra.core.workspace import Workspace


@dataclass(frozen=True)
class ToolSpec:
    """A tool as it is described to a model."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema whose root is an object."""


@dataclass(frozen=True)
class ToolOutput:
    """A tool's text, with pictures or documents for the model to see."""

    text: str
    media: tuple[Media, ...] = ()
    files: tuple[Attachment, ...] = ()
    """Like `media`, but not stored yet. The runner checks and stores them."""


class Tool(Protocol):
    """Something that an agent can call."""

    @property
    def spec(self) -> ToolSpec: ...

    @property
    def writes(self) -> bool:
        """Whether a call can change the workspace's files, and so needs a checkpoint."""

    async def call(self, arguments: Mapping[str, Any], workspace: Workspace) -> str | ToolOutput:
        """Run the tool and return its output. Raise `ToolError` with whatever the model should correct."""


@runtime_checkable
class OutsideTool(Tool, Protocol):
    """A tool that acts outside the workspace."""

    @property
    def changes_things(self) -> bool: ...


def needs_approval(tool: Tool) -> bool:
    """Return whether the tool is withheld until the plan is approved."""
    return tool.writes or (isinstance(tool, OutsideTool) and tool.changes_things)
