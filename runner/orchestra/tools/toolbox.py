"""Builds an agent's tools from the names in its settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import MethodType

from orchestra.core.tool import Tool
from orchestra.tools.context import ToolContext, ToolResources
from orchestra.tools.function import FunctionTool
from orchestra.tools.mcp_servers import McpServers
from orchestra.tools.registry import CONTROL_TOOLS, DEFAULT_TOOLS, TOOLS, BuiltInTool, mcp_server_of

_FILE_WRITERS = ("edit_file", "write_file", "apply_patch")


def needs_sandbox(names: Sequence[str]) -> bool:
    """Return whether any of these tools works in a sandbox. The Python caller's own tools are assumed to."""
    return any(
        TOOLS[name].needs_sandbox if name in TOOLS else not (name in CONTROL_TOOLS or mcp_server_of(name))
        for name in names
    )


@dataclass(frozen=True)
class Toolbox(ToolResources):
    """All the tools of one run: the built-in ones, those of MCP servers, and the Python caller's own."""

    servers: McpServers
    read_only: bool = False
    custom: Sequence[Tool] = ()
    """The Python caller's tools. One with a built-in tool's name replaces it."""
    web_tools: Callable[[], Sequence[str]] = tuple
    """Returns the tools for the web that an agent with all the default tools gets in this run."""

    def writes(self, names: Sequence[str]) -> bool:
        """Return whether any of these tools can change files."""
        return any(name in TOOLS and TOOLS[name].writes for name in names) or any(
            tool.writes and tool.spec.name in names for tool in self.custom
        )

    async def tools(self, agent: str, names: Sequence[str], output_limit: int) -> list[Tool]:
        """Build the named tools for an agent, except those that the agent loop or a topology provides.

        `output_limit` is the number of characters that one result may take.
        """
        context = ToolContext(self, agent, output_limit)
        custom = {tool.spec.name: tool for tool in self.custom}
        if set(names) >= set(DEFAULT_TOOLS):
            # Whoever has all the default tools can also read the project's skills, if it has any.
            names = [*names, "load_skill", *self.web_tools()]
        if "shell" in names:
            names = [*names, "wait_for_job", "install_packages"]
        if {"edit_file", "write_file"} <= set(names) and not custom.keys() & _FILE_WRITERS:
            names = [*names, "apply_patch"]
        tools: list[Tool] = []
        servers: list[str] = []
        for name in dict.fromkeys(names):
            if name in CONTROL_TOOLS or (name in TOOLS and not self._offers(TOOLS[name], context)):
                continue
            if name in custom:
                tools.append(custom[name])
            elif server := mcp_server_of(name):
                servers.append(server)
            else:
                tools.append(_build(TOOLS[name], context))
        taken = [tool.spec.name for tool in tools]
        return tools + await self.servers.tools(servers, taken, read_only=self.read_only)

    def _offers(self, tool: BuiltInTool, context: ToolContext) -> bool:
        if self.read_only and tool.writes and not tool.also_read_only:
            return False
        return not tool.in_agent_loop and tool.is_available(context)


def _build(built_in: BuiltInTool, context: ToolContext) -> Tool:
    # Unlike `partial`, a bound method keeps the function's name, docstring and type hints.
    tool = FunctionTool(
        MethodType(built_in.function, context), writes=built_in.writes, takes_other_names=True
    )
    if built_in.describe:
        description = f"{tool.spec.description}\n{built_in.describe(context)}"
        tool.spec = replace(tool.spec, description=context.run.redact(description))
    return tool
