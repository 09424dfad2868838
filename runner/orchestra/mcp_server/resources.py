"""The resources that give each run's current report and patch."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError
from mcp.types import Resource

from orchestra.core.errors import OrchestraError
from orchestra.core.home import orchestra_home
from orchestra.core.text import one_line
from orchestra.mcp_server.project import ServedRepository
from orchestra.records.run_secrets import redactor_for
from orchestra.report.markdown import report
from orchestra.runs.api import list_runs

_TYPES = {"report": "text/markdown", "patch": "text/x-diff"}


def uri_of(run_id: str, part: str) -> str:
    """Return the URI of a run's `report` or `patch`."""
    return f"orchestra://runs/{run_id}/{part}"


def register(server: MCPServer[None], project: ServedRepository) -> None:
    """Add the resource templates to the server."""

    @server.resource(uri_of("{run_id}", "report"), mime_type=_TYPES["report"])
    async def run_report(run_id: str) -> str:
        """What a run did, with its proof and cost."""
        with _as_resource_error():
            run = await project.run(run_id)
            return redactor_for(orchestra_home(), run.id)(report(await run.run_state()))

    @server.resource(uri_of("{run_id}", "patch"), mime_type=_TYPES["patch"])
    async def run_patch(run_id: str) -> str | bytes:
        """A run's change so far, for `git apply`. One that is not UTF-8 comes as a blob."""
        with _as_resource_error():
            patch = await (await project.run(run_id)).patch()
        text = patch.decode(errors="replace")
        return text if text.encode() == patch else patch


async def recent(project: ServedRepository) -> list[Resource]:
    """Return the resources of recent runs. Many clients offer only listed resources, and ignore templates."""
    return [
        Resource(
            uri=uri_of(run.id, part),
            name=f"{run.id}-{part}",
            title=f"{part.title()}: {one_line(run.goal, 80)}",
            mime_type=mime_type,
        )
        for run in await list_runs(repo=project.folder)
        for part, mime_type in _TYPES.items()
    ]


@contextmanager
def _as_resource_error() -> Iterator[None]:
    """Raise our errors as `ResourceError`, since the SDK hides the message of any other kind."""
    try:
        yield
    except OrchestraError as error:
        raise ResourceError(str(error)) from error
