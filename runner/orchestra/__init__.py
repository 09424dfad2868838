"""A Git-native runner for teams of coding agents.

The names below are the public API. Each is imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestra.agents.code_agent import Job
    from orchestra.agents.context import Context
    from orchestra.agents.outcome import Outcome
    from orchestra.agents.routers import Route
    from orchestra.agents.whiteboard import Post
    from orchestra.core.errors import AgentFailed, OrchestraError, ToolError, UsageError
    from orchestra.core.events import Event
    from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, Usage, UserMessage
    from orchestra.core.model import Fault, Model, ProviderError, Request
    from orchestra.core.status import Status
    from orchestra.core.workspace import Workspace
    from orchestra.journal.store import RunRow
    from orchestra.report.result import RunResult
    from orchestra.runs.api import find, list_runs, start
    from orchestra.runs.blocking import block, run
    from orchestra.runs.handle import Run
    from orchestra.team.schema import Agent, Group, Team
    from orchestra.tools.function import FunctionTool

__all__ = [
    "Agent",
    "AgentFailed",
    "Context",
    "Event",
    "Fault",
    "FunctionTool",
    "Group",
    "Job",
    "Model",
    "OrchestraError",
    "Outcome",
    "Post",
    "ProviderError",
    "Reply",
    "Request",
    "Route",
    "Run",
    "RunResult",
    "RunRow",
    "Status",
    "Stop",
    "Team",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Usage",
    "UsageError",
    "UserMessage",
    "Workspace",
    "block",
    "find",
    "list_runs",
    "run",
    "start",
]

_MODULES = {
    "agents.code_agent": ("Job",),
    "agents.context": ("Context",),
    "agents.outcome": ("Outcome",),
    "agents.routers": ("Route",),
    "agents.whiteboard": ("Post",),
    "core.errors": ("AgentFailed", "OrchestraError", "ToolError", "UsageError"),
    "core.events": ("Event",),
    "core.messages": ("Reply", "Stop", "ToolCall", "ToolResult", "Usage", "UserMessage"),
    "core.model": ("Fault", "Model", "ProviderError", "Request"),
    "core.status": ("Status",),
    "core.workspace": ("Workspace",),
    "journal.store": ("RunRow",),
    "report.result": ("RunResult",),
    "runs.api": ("find", "list_runs", "start"),
    "runs.blocking": ("block", "run"),
    "runs.handle": ("Run",),
    "team.schema": ("Agent", "Group", "Team"),
    "tools.function": ("FunctionTool",),
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"orchestra.{module}"), name)
    raise AttributeError(f"module 'orchestra' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
