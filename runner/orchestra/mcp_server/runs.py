"""The tools for runs. Each run has a process of its own, so that it outlives the client."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, create_model

from orchestra.config.run_options import Front, RunOption, offered_by
from orchestra.core.status import Status
from orchestra.journal.store import RunRow
from orchestra.mcp_server.arguments import READS, REPLACES, SPENDS, Attach, Model
from orchestra.mcp_server.project import ServedRepository
from orchestra.mcp_server.resources import uri_of
from orchestra.report.lines import log_lines
from orchestra.report.result import RunResult
from orchestra.runs import api
from orchestra.runs.handle import Run

_RECENT_LINES = 10

Goal = Annotated[str, Field(description="What to do, with all that the team needs to know.")]
RunId = Annotated[str, Field(description="A run's id, a unique prefix of it, or `last`.")]
Wait = Annotated[
    float,
    Field(ge=0, le=86_400, description="Wait up to this long for the run to stop. After that, it goes on."),
]


def _argument(option: RunOption) -> tuple[Any, Any]:
    """Return the type and the default of a run option, as `create_model` takes them."""
    if option.name == "model":
        return Model, None
    if option.type is bool and not option.is_setting:
        return bool, Field(default=False, description=option.help)
    types: dict[type, Any] = {list: list[str], dict: dict[str, Any], float: FiniteFloat}
    constrained = Annotated[types.get(option.type, option.type), Field(ge=option.minimum)]  # type: ignore[valid-type]
    return constrained | None, Field(default=None, description=option.help)


if TYPE_CHECKING:
    Options = BaseModel
else:
    Options = create_model(
        "Options",
        __doc__="What is left out comes from the repository's and the user's settings.",
        __config__=ConfigDict(extra="forbid", frozen=True),
        **{option.name: _argument(option) for option in offered_by(Front.MCP)},
    )


@dataclass(frozen=True)
class RunStatus(RunResult):
    recent: list[str]
    """The end of its log."""
    report_uri: str
    patch_uri: str


@dataclass(frozen=True)
class Runs:
    runs: list[RunRow]


def register(server: MCPServer[None], project: ServedRepository) -> None:
    """Add the tools for runs to the server."""

    async def start(goal: str, options: Options | None, attach: Attach, **target: Any) -> Run:
        chosen = options.model_dump(exclude_defaults=True) if options else {}
        files = [file.attachment() for file in attach or ()]
        return await api.start(
            goal, repo=project.folder, detach=True, from_client=True, attach=files, **chosen, **target
        )

    @server.tool(annotations=SPENDS)
    async def run_goal(
        context: Context[None, Any],
        goal: Goal,
        options: Options | None = None,
        wait_seconds: Wait = 0,
        attach: Attach = None,
    ) -> RunStatus:
        """Give the repository's team a goal. Its work lands on a new branch, and the user's files stay as they
        are. Returns the run's id at once, unless asked to wait."""
        return await _status(await start(goal, options, attach), wait_seconds, context)

    @server.tool(annotations=SPENDS)
    async def run_agent(
        context: Context[None, Any],
        agent_id: str,
        goal: Goal,
        options: Options | None = None,
        wait_seconds: Wait = 0,
        attach: Attach = None,
    ) -> RunStatus:
        """As run_goal, with one agent alone. Its answer is the `summary`."""
        return await _status(await start(goal, options, attach, agent=agent_id), wait_seconds, context)

    @server.tool(annotations=SPENDS)
    async def run_workflow(
        context: Context[None, Any],
        workflow_id: str,
        goal: Goal,
        options: Options | None = None,
        wait_seconds: Wait = 0,
        attach: Attach = None,
    ) -> RunStatus:
        """As run_goal, with a workflow. Each step's `output_key` is in `state`."""
        return await _status(await start(goal, options, attach, workflow=workflow_id), wait_seconds, context)

    @server.tool(annotations=READS)
    async def get_run_status(context: Context[None, Any], run_id: RunId, wait_seconds: Wait = 0) -> RunStatus:
        """Where a run stands: its checks, cost, branch and last steps. `reason` says why it stopped short or,
        where it is `waiting`, what the user must answer with `orchestra send` or `orchestra approve`."""
        return await _status(await project.run(run_id), wait_seconds, context)

    @server.tool(annotations=READS)
    async def list_runs(
        status: Status | None = None, limit: Annotated[int, Field(ge=1, le=200)] = 20
    ) -> Runs:
        """List this repository's runs, newest first."""
        return Runs(await api.list_runs(repo=project.root, statuses=[status] if status else [], limit=limit))

    @server.tool(annotations=REPLACES)
    async def cancel_run(context: Context[None, Any], run_id: RunId) -> RunStatus:
        """Stop a run, and keep its work so far on its branch. One that has ended stays as it is."""
        run = await project.run(run_id)
        await run.cancel()
        return await _status(run, 0, context)


async def _status(run: Run, wait_seconds: float, context: Context[None, Any]) -> RunStatus:
    """Wait up to `wait_seconds` for the run to stop, reporting progress, and return its status."""
    with suppress(TimeoutError):
        async with asyncio.timeout(wait_seconds):
            async for event in run.stream():
                if lines := list(log_lines(event)):
                    await context.report_progress(event.seq, message=lines[-1].strip())
    result = await run.result()
    log = [line.strip() for event in await run.events() for line in log_lines(event)]
    report, patch = uri_of(run.id, "report"), uri_of(run.id, "patch")
    return RunStatus(**vars(result), recent=log[-_RECENT_LINES:], report_uri=report, patch_uri=patch)
