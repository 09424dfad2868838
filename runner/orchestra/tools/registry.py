"""The table of built-in tools, and the other names that an agent's `tools` setting may hold.

To add a tool, write its function in a module of this package and list it in `TOOLS`. Loading settings imports
this module, so a tool must import any heavy library inside its function.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from orchestra.tools import (
    artifacts,
    browser,
    document_search,
    fetch,
    files,
    messages,
    packages,
    patches,
    reading,
    search,
    shell,
    skills,
    syntax,
)
from orchestra.tools.context import ToolContext


@dataclass(frozen=True)
class BuiltInTool:
    """A tool's function, and what the runner must know about it."""

    function: Callable[..., Any]
    """Takes a `ToolContext`, then `workspace` if it wants one, then the model's arguments. Its name, signature
    and docstring are sent to the model."""
    default: bool = False
    """Whether an agent that lists no tools gets it."""
    writes: bool = False
    """Whether a call can change files. If so, a checkpoint follows, and read-only runs do not offer the tool."""
    also_read_only: bool = False
    """Offer it in read-only runs although it writes. Such a run discards the changes."""
    needs_sandbox: bool = True
    in_agent_loop: bool = False
    """The function is only a signature, and `agents/` answers the calls."""
    is_available: Callable[[ToolContext], bool] = lambda context: True
    describe: Callable[[ToolContext], str] | None = None
    """Returns text about this run to add to the description."""


TOOLS = {
    tool.function.__name__: tool
    for tool in (
        BuiltInTool(shell.shell, default=True, writes=True, also_read_only=True),
        BuiltInTool(reading.read_file, default=True),
        BuiltInTool(files.write_file, default=True, writes=True),
        BuiltInTool(files.edit_file, default=True, writes=True),
        BuiltInTool(search.search, default=True),
        BuiltInTool(artifacts.update_plan, default=True, needs_sandbox=False),
        BuiltInTool(artifacts.save_artifact, default=True, needs_sandbox=False),
        BuiltInTool(shell.wait_for_job, writes=True, also_read_only=True),
        BuiltInTool(patches.apply_patch, writes=True),
        BuiltInTool(search.list_files),
        BuiltInTool(shell.run_checks),
        BuiltInTool(packages.install_packages, writes=True, is_available=packages.can_install),
        BuiltInTool(browser.browser, writes=True, also_read_only=True),
        BuiltInTool(fetch.fetch_url),
        BuiltInTool(syntax.parse_file),
        BuiltInTool(syntax.get_symbols),
        BuiltInTool(document_search.search_documents, needs_sandbox=False),
        BuiltInTool(document_search.list_categories, needs_sandbox=False),
        BuiltInTool(messages.ask_user, needs_sandbox=False, in_agent_loop=True),
        BuiltInTool(messages.post_message, needs_sandbox=False, in_agent_loop=True),
        BuiltInTool(messages.read_messages, needs_sandbox=False, in_agent_loop=True),
        BuiltInTool(
            skills.load_skill, needs_sandbox=False, is_available=skills.exist, describe=skills.describe
        ),
    )
}
DEFAULT_TOOLS = tuple(name for name, tool in TOOLS.items() if tool.default)
CONTROL_TOOLS = ("delegate", "finish", "exit_loop", "handoff_to_agent", "route_to_agent")
"""Tools that the topology gives out. Listing one has no effect, except `handoff_to_agent` under a router."""

TOOL_GROUPS = {
    "file_writer": ("read_file", "write_file", "edit_file"),
    "workspace_file_router": ("read_file", "search", "list_files"),
    "workspace_linter": ("read_file", "run_checks"),
}
MCP_SUFFIX = "_mcp_client"


def mcp_server_of(tool: str) -> str | None:
    """Return the server that `<name>_mcp_client` stands for, or None for any other tool name."""
    return tool.removesuffix(MCP_SUFFIX) if tool.endswith(MCP_SUFFIX) else None


def expand_tools(names: Iterable[str] | None) -> tuple[str, ...]:
    """Return each named tool once, with groups expanded, or the default tools for None.

    `finish` is left out, because every agent has it.
    """
    if names is None:
        return DEFAULT_TOOLS
    tools = (tool for name in names for tool in TOOL_GROUPS.get(name, (name,)))
    return tuple(dict.fromkeys(tool for tool in tools if tool != "finish"))
