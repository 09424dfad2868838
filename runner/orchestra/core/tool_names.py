"""The names by which a team's settings choose tools."""

from collections.abc import Iterable

DEFAULT_TOOLS = ("shell", "read_file", "write_file", "edit_file", "search", "update_plan", "save_artifact")
TOOLS = (
    *DEFAULT_TOOLS,
    "list_files",
    "run_checks",
    "parse_file",
    "get_symbols",
    "search_documents",
    "list_categories",
    "ask_user",
    "post_message",
    "read_messages",
    "load_skill",
)
CONTROL_TOOLS = ("delegate", "finish", "exit_loop", "handoff_to_agent", "route_to_agent")
"""These come from the topology. Only a router looks at whether an agent lists one: `handoff_to_agent`."""

TOOL_GROUPS = {
    "file_writer": ("read_file", "write_file", "edit_file"),
    "workspace_file_router": ("read_file", "search", "list_files"),
    "workspace_linter": ("read_file", "run_checks"),
}
MCP_SUFFIX = "_mcp_client"


def mcp_server_of(tool: str) -> str | None:
    """Return the server whose tools `<name>_mcp_client` stands for, or None for any other name."""
    return tool.removesuffix(MCP_SUFFIX) if tool.endswith(MCP_SUFFIX) else None


def expand_tools(names: Iterable[str] | None) -> tuple[str, ...]:
    """Return each tool once, with groups expanded. None stands for the default tools.

    `finish` is left out, since every agent has it.
    """
    if names is None:
        return DEFAULT_TOOLS
    tools = (tool for name in names for tool in TOOL_GROUPS.get(name, (name,)))
    return tuple(dict.fromkeys(tool for tool in tools if tool != "finish"))
