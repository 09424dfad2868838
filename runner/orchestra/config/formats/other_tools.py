"""Reads other tools' files: Claude Code subagents, GitHub custom agents and .mcp.json."""

import os
import re
from typing import Any

from orchestra.config.formats.agents_md import front_matter
from orchestra.config.formats.yaml_json import read_json, read_yaml
from orchestra.config.located import Findings, Location, Map, decode, placed
from orchestra.config.sections import McpServer
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree
from orchestra.models.registry import BUILT_IN, maker_of
from orchestra.tools.registry import DEFAULT_TOOLS, MCP_SUFFIX, TOOLS

_TOOL_NAMES = {
    ("shell",): "bash powershell execute shell terminal runcommands runinterminal runtasks",
    ("read_file",): "read readfile notebookread view",
    ("write_file",): "write createfile",
    ("edit_file",): "multiedit notebookedit",
    ("edit_file", "write_file"): "edit editfiles",
    ("search",): "grep textsearch usages",
    ("search", "list_files"): "search codebase",
    ("list_files",): "glob ls listdirectory filesearch",
    ("run_checks",): "runtests",
    ("update_plan",): "todowrite todo todos",
    ("ask_user",): "askuserquestion askquestions",
    ("load_skill",): "skill",
    # Delegating comes from the topology, and the shell tool manages its own processes.
    (): "task agent customagent runsubagent bashoutput killbash killshell todoread",
}
_TOOLS = {name: ours for ours, names in _TOOL_NAMES.items() for name in names.split()}
_CLAUDE_ALIASES = {"sonnet": "claude-sonnet-5-5", "opus": "claude-opus-5-5", "haiku": "claude-haiku-5-5"}


def read_other_tools_agent(
    text: str, location: Location, team_provider: str | None, findings: Findings, plugin: str | None = None
) -> Map:
    """Translate a Claude Code subagent or a GitHub custom agent into an agent's settings.

    As in Claude Code, the agent of a `plugin` cannot bring MCP servers, and starts by reading its `skills`.
    """
    if not text.strip():
        raise UsageError(location.problem("This file is empty.", "Define the agent, or delete the file."))
    fields, body = fields_and_body(text, location)
    agent = Map(location.at(1))
    agent.put("instruction", body.strip(), location.at(1))
    for theirs, ours in (("name", "name"), ("description", "role"), ("maxturns", "max_steps")):
        if fields.get(theirs) is not None:
            agent.put(ours, fields[theirs], fields.places[theirs])
    if (tools := _allowed_tools(fields, findings)) is not None:
        agent.put("tools", placed(tools, location.at(1)), fields.places.get("tools", location))
    if model := _model(fields, team_provider, findings):
        agent.put("model", model, fields.places["model"])
    if plugin and (skills := _names(fields.get("skills"))):
        named = ", ".join(f"`{name}`" for name in skills)
        agent["instruction"] += f"\n\nBefore you start, read these skills with `load_skill`: {named}."
        if "tools" in agent and "load_skill" not in agent["tools"]:
            agent["tools"].put("load_skill", fields.places["skills"])
    if not plugin and isinstance(servers := fields.get("mcp-servers") or fields.get("mcpservers"), Map):
        agent.put("mcp_servers", _servers(servers), servers.location)
        clients = [f"{name}{MCP_SUFFIX}" for name in servers] if fields.get("tools") is None else []
        agent.put("tools", placed([*agent.get("tools", DEFAULT_TOOLS), *clients], location), servers.location)
    return agent


def read_mcp_json(files: FileTree, findings: Findings) -> Map:
    """Return the servers in .mcp.json, by name."""
    location = Location(".mcp.json")
    try:
        text = decode(files.read(location.file) or b"{}", location)
        document = read_json(text, location, findings)
    except UsageError as error:
        findings.problems += error.problems
        return Map(location)
    servers = (
        document.get("mcpServers", document.get("servers", document)) if isinstance(document, Map) else 0
    )
    if not isinstance(servers, Map):
        findings.error(location, "This lists no servers.", 'Write {"mcpServers": {"NAME": {"command": …}}}.')
        return Map(location)
    return _servers(servers)


def _servers(servers: Map) -> Map:
    """Return the servers without the keys that only other tools read. Their `timeout` is in milliseconds."""
    result = servers.without()
    for name, server in servers.items():
        if isinstance(server, Map):
            unread = [key for key in server if key not in McpServer.model_fields]
            every_tool = ["tools"] if server.get("tools") == ["*"] else []
            result[name] = server.without("timeout", *unread, *every_tool)
    return result


def fields_and_body(text: str, location: Location) -> tuple[Map, str]:
    """Return a Markdown file's front matter as fields, and the rest of its text.

    Each top-level key is parsed alone, and one that is not valid YAML is taken as plain text.
    """
    front = front_matter(text)
    fields = Map(location)
    if not front:
        return fields, text
    if not front.closed:
        raise UsageError(
            location.at(1).problem("The front matter never ends.", "Add a line of `---` after it.")
        )
    line = front.line
    for chunk in re.split(r"^(?=[\w-]+:)", front.text, flags=re.M):
        here, line = location.at(line), line + chunk.count("\n")
        if match := re.match(r"([\w-]+):(.*)", chunk, re.S):
            try:
                value = read_yaml(chunk, here, Findings())
            except UsageError:
                value = None
            parsed = value.get(match[1]) if isinstance(value, Map) else match[2].strip().replace("\\n", "\n")
            fields.put(match[1].lower(), parsed, here)
    return fields, front.above + front.body


def _names(value: Any) -> list[str]:
    """Return the names in `Bash(git:*), Read` or in a list.

    What is in brackets is dropped, since our tools cannot be narrowed in that way.
    """
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value or "")
    names = re.sub(r"\([^()]*\)", "", text).split(",")
    return [name for entry in names if (name := entry.strip(" \n\t[]'\""))]


def _allowed_tools(fields: Map, findings: Findings) -> list[str] | None:
    denied = {tool for name in _names(fields.get("disallowedtools")) for tool in _our_tools(name) or ()}
    if fields.get("tools") is None and not denied:
        return None
    names = ["*"] if fields.get("tools") is None else _names(fields["tools"])
    if missing := [name for name in names if _our_tools(name) is None]:
        findings.warn(fields.places["tools"], f"Left out, having no equivalent here: {', '.join(missing)}.")
    return [tool for name in names for tool in _our_tools(name) or () if tool not in denied]


def _our_tools(name: str) -> tuple[str, ...] | None:
    """Return our tools for another tool's name, or None if there is no equivalent."""
    if name == "*":
        return DEFAULT_TOOLS
    if name.startswith("mcp__"):
        return (name.split("__")[1] + MCP_SUFFIX,)
    toolset, slash, tool = name.partition("/")
    if slash and toolset not in ("read", "edit", "search", "execute", "vscode", "agent", "web"):
        return (toolset + MCP_SUFFIX,)
    known = _TOOLS.get(re.sub(r"[-_]", "", tool or toolset).lower())
    return (name,) if known is None and name in TOOLS else known


def _model(fields: Map, team_provider: str | None, findings: Findings) -> str | None:
    """Return the file's model, unless the user evidently works with another provider and has no key for it."""
    written = next(iter(_names(fields.get("model"))), "inherit")
    name = _CLAUDE_ALIASES.get(written.lower(), "-".join(written.lower().split()))
    if name == "inherit" or "/" in name:
        return written if "/" in name else None
    provider = maker.name if (maker := maker_of(name)) else None
    makers = (known for known in BUILT_IN.values() if known.model_family)
    keyed = {known.name for known in makers if any(map(os.environ.get, known.key_variables))}
    if provider and (provider in (*keyed, team_provider) or not (keyed or team_provider)):
        return f"{provider}/{name.replace('.', '-') if provider == 'anthropic' else name}"
    why = f"there is no key for {provider}" if provider else "its provider is not known"
    findings.warn(fields.places["model"], f"The team's model stands in for `{written}`: {why}.")
    return None
