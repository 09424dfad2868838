"""A Git-native runner for teams of coding agents.

The names below are the public API. Each is imported on first use, so that the command line starts quickly.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestra.agents.code_agent import Job
    from orchestra.agents.context import Context
    from orchestra.agents.outcome import Outcome
    from orchestra.agents.routers import Route
    from orchestra.agents.whiteboard import Post
    from orchestra.config.schema import Agent, Group, Team
    from orchestra.core.errors import AgentFailed, OrchestraError, ToolError, UsageError
    from orchestra.core.events import Event
    from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, Usage, UserMessage
    from orchestra.core.model import Fault, Model, ProviderError, Request
    from orchestra.core.status import Status
    from orchestra.core.workspace import Workspace
    from orchestra.evals.ask import Answer, ask
    from orchestra.evals.compare import ModelResult, compare
    from orchestra.evals.evaluate import evaluate
    from orchestra.evals.results import AssertionResult, CaseResult, SuiteResult
    from orchestra.evals.run_suite import run_suite
    from orchestra.evals.schema import Suite
    from orchestra.evals.storage import list_results, load_result
    from orchestra.evals.suites import load_suite
    from orchestra.journal.store import RunRow
    from orchestra.records.divergence import ReplayResult
    from orchestra.records.fetch import Fetched
    from orchestra.report.result import RunResult
    from orchestra.runs.api import fetch, find, list_runs, start
    from orchestra.runs.blocking import block, run
    from orchestra.runs.handle import Run
    from orchestra.tools.function import FunctionTool

__all__ = [
    "Agent",
    "AgentFailed",
    "Answer",
    "AssertionResult",
    "CaseResult",
    "Context",
    "Event",
    "Fault",
    "Fetched",
    "FunctionTool",
    "Group",
    "Job",
    "Model",
    "ModelResult",
    "OrchestraError",
    "Outcome",
    "Post",
    "ProviderError",
    "ReplayResult",
    "Reply",
    "Request",
    "Route",
    "Run",
    "RunResult",
    "RunRow",
    "Status",
    "Stop",
    "Suite",
    "SuiteResult",
    "Team",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "Usage",
    "UsageError",
    "UserMessage",
    "Workspace",
    "ask",
    "block",
    "compare",
    "evaluate",
    "fetch",
    "find",
    "list_results",
    "list_runs",
    "load_result",
    "load_suite",
    "run",
    "run_suite",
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
    "evals.ask": ("Answer", "ask"),
    "evals.compare": ("ModelResult", "compare"),
    "evals.evaluate": ("evaluate",),
    "evals.results": ("AssertionResult", "CaseResult", "SuiteResult"),
    "evals.run_suite": ("run_suite",),
    "evals.schema": ("Suite",),
    "evals.storage": ("list_results", "load_result"),
    "evals.suites": ("load_suite",),
    "journal.store": ("RunRow",),
    "report.result": ("RunResult",),
    "runs.api": ("fetch", "find", "list_runs", "start"),
    "runs.blocking": ("block", "run"),
    "runs.handle": ("Run",),
    "records.divergence": ("ReplayResult",),
    "records.fetch": ("Fetched",),
    "config.schema": ("Agent", "Group", "Team"),
    "tools.function": ("FunctionTool",),
}
_USE_WSL = "Orchestra needs Linux or macOS. On Windows, run `wsl --install`, then install and run Orchestra inside WSL."


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            if sys.platform == "win32":
                raise ImportError(_USE_WSL)
            return getattr(import_module(f"orchestra.{module}"), name)
    raise AttributeError(f"module 'orchestra' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
