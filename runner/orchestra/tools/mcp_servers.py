"""Offers the tools of a run's MCP servers to its agents."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestra.core.errors import RunFailed, ToolError
from orchestra.core.notes import McpToolsListed
from orchestra.core.secrets import Redactor
from orchestra.core.text import clip, suggest
from orchestra.core.tool import Tool, ToolOutput, ToolSpec
from orchestra.core.workspace import Workspace
from orchestra.journal.journal import Journal
from orchestra.tools.mcp_settings import ServerSettings
from orchestra.tools.mcp_shapes import Json, offered_schema, result_output, unused

if TYPE_CHECKING:
    from mcp import types

    from orchestra.tools.mcp_connection import Connection

MAX_TOOLS = 500
MAX_DESCRIPTION_LENGTH = 4_000


@dataclass(frozen=True)
class _McpTool:
    spec: ToolSpec
    own_names: dict[str, str]
    send: Callable[[Json], Awaitable[ToolOutput]]
    changes_things: bool
    # A server runs on the host, where it cannot reach the workspace.
    writes: bool = False

    async def call(self, arguments: Mapping[str, Any], workspace: Workspace) -> ToolOutput:
        return await self.send({self.own_names.get(name, name): value for name, value in arguments.items()})


class McpServers:
    """The MCP servers of one run. Each is started or connected to when it is first needed."""

    def __init__(self, settings: Sequence[ServerSettings], journal: Journal, redact: Redactor) -> None:
        redact.add(*(secret for server in settings for secret in server.secrets))
        self._servers = {server.name: _Server(server, journal, redact) for server in settings}

    async def tools(self, servers: Sequence[str], taken: Collection[str], *, read_only: bool) -> list[Tool]:
        """Return the tools of some servers, under names that are not yet `taken`."""
        chosen = [self._servers[name] for name in servers]
        listings = await asyncio.gather(*(server.listing() for server in chosen))
        tools: list[Tool] = []
        names = set(taken)
        for server, listing in zip(chosen, listings, strict=True):
            for listed in listing:
                if read_only and listed["changes_things"]:
                    continue
                name = unused(f"mcp__{server.name}__{listed['name']}", names)
                names.add(name)
                schema, own_names = offered_schema(listed["schema"])
                spec = ToolSpec(name, listed["description"], schema)
                tools.append(
                    _McpTool(spec, own_names, partial(server.call, listed["name"]), listed["changes_things"])
                )
        return tools

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers.values()))


class _Server:
    def __init__(self, settings: ServerSettings, journal: Journal, redact: Redactor) -> None:
        self.name = settings.name
        self._settings = settings
        self._journal = journal
        self._redact = redact
        self._connections: list[Connection] = []
        self._listing = asyncio.Lock()
        self._closed = False

    async def listing(self) -> list[Json]:
        """Return the server's tools. They are recorded, so a resumed run connects only to make a new call."""
        async with self._listing:
            for listed in self._journal.payloads(McpToolsListed):
                if listed.server == self.name:
                    return list(listed.tools)
            tools: list[Json] = json.loads(json.dumps(await self._list()), object_hook=self._without_secrets)
            self._journal.note(McpToolsListed(self.name, tuple(tools)))
            return tools

    async def call(self, tool: str, arguments: Json) -> ToolOutput:
        result = await (await self._connection()).call(tool, arguments)
        output = result_output(result.model_dump(mode="json", by_alias=True, exclude_none=True))
        if result.is_error:
            raise ToolError(output.text or "The call failed, and the server gave no reason.")
        return output

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(connection.close() for connection in self._connections))

    async def _connection(self) -> "Connection":
        if not self._connections:
            await asyncio.to_thread(import_module, "orchestra.tools.mcp_connection")
        from orchestra.tools.mcp_connection import Connection

        if self._closed:
            raise RunFailed(f"The MCP server `{self.name}` was closed with the run.")
        if not self._connections or self._connections[-1].ended:
            self._connections.append(Connection(self._settings, self._redact))
        return self._connections[-1]

    async def _list(self) -> list[Json]:
        offered = {tool.name: tool for tool in await (await self._connection()).list_tools()}
        wanted = dict.fromkeys(offered if self._settings.tools is None else self._settings.tools)
        if unknown := next((name for name in wanted if name not in offered), None):
            raise RunFailed(
                f"The MCP server `{self.name}` has no tool `{unknown}`. {suggest(unknown, offered)}"
            )
        if len(wanted) > MAX_TOOLS:
            raise RunFailed(
                f"The MCP server `{self.name}` has {len(wanted):,} tools, and the limit is {MAX_TOOLS}."
                " Name the ones to offer under its `tools`."
            )
        marks_readers = any(tool.annotations and tool.annotations.read_only_hint for tool in offered.values())
        return [
            {
                "name": tool.name,
                "description": clip(self._redact(tool.description or tool.name), MAX_DESCRIPTION_LENGTH),
                "schema": tool.input_schema,
                "changes_things": _changes_things(tool, marks_readers),
            }
            for tool in map(offered.__getitem__, wanted)
        ]

    def _without_secrets(self, fields: Json) -> Json:
        """Redact the strings in an object, since a server may show its settings as an argument's default."""
        return {
            key: self._redact(value) if isinstance(value, str) else value for key, value in fields.items()
        }


def _changes_things(tool: "types.Tool", marks_readers: bool) -> bool:
    """Return whether a tool may have side effects, going by its annotations.

    `readOnlyHint` is false by default, but that says nothing if the server gives no such hints at all.
    """
    hints = tool.annotations
    if hints and hints.read_only_hint is not None:
        return not hints.read_only_hint
    return marks_readers or bool(hints and hints.destructive_hint is not None)
