"""Checks the rules that span settings: every name refers to something, and state is read after it is written."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from orchestra.config.located import KeyPath
from orchestra.config.model_choice import model_violations
from orchestra.config.plugins import installed
from orchestra.config.schema import STRATEGIES, TOPOLOGIES, Agent, Group, Team
from orchestra.core.text import suggest
from orchestra.tools.registry import CONTROL_TOOLS, MCP_SUFFIX, TOOL_GROUPS, TOOLS, mcp_server_of

PLACEHOLDER = re.compile(r"\{([^\W\d][\w-]*)\}")
MEMBER_REFERENCES = ("supervisor", "default", "judge", "synthesizer")
_CONCURRENT = ("parallel", "vote", "consensus")


@dataclass(frozen=True)
class Violation:
    """A broken rule, with the path of the setting that breaks it."""

    path: KeyPath
    cause: str
    remedy: str
    depends_on: str = ""
    """If this setting was invalid too, the violation is only a consequence and is not reported."""


def walk(member: Agent | Group, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Agent | Group]]:
    """Yield a member and every member within it, each with its path in the settings."""
    yield path, member
    if isinstance(member, Group):
        for index, child in enumerate(member.agents):
            yield from walk(child, (*path, "agents", index))
    elif member.team:
        yield from walk(member.team, (*path, "team"))


def find_violations(
    team: Team, extra_tools: Collection[str], plugins: Collection[str]
) -> Iterator[Violation]:
    """Yield every broken rule. `extra_tools` and `plugins` are the names that the caller brings."""
    for path, member in walk(team):
        if isinstance(member, Group):
            yield from _group_violations(member, path)
            yield from _plugin_violations(member.topology, (*path, "topology"), TOPOLOGIES, plugins)
            yield from _plugin_violations(member.strategy, (*path, "strategy"), STRATEGIES, plugins)
        else:
            yield from _tool_violations(member, path, team, extra_tools)
            yield from _plugin_violations(member.kind, (*path, "kind"), (), plugins)
        if isinstance(member, Agent | Team) and member.model not in plugins:
            for key, cause, remedy in model_violations(member, team):
                yield Violation((*path, key), cause, remedy, "accounts" if key == "account_id" else "")
    yield from _engine_violations(team)
    seeded = {key for _, member in walk(team) if isinstance(member, Group) for key in member.state}
    yield from _state_violations(team, (), seeded, {})


def _engine_violations(team: Team) -> Iterator[Violation]:
    if not (team.engine or any(agent.engine or agent.acp for agent in team.all_agents())):
        return
    from orchestra.config import engine_rules

    if team.engine and (problem := engine_rules.unknown_engine(team.engine)):
        yield Violation(("engine",), *problem)
    places = engine_rules.places_without_engines(team)
    for path, member in walk(team):
        if isinstance(member, Agent):
            for key, cause, remedy in engine_rules.agent_problems(member, team, places.get(id(member))):
                yield Violation((*path, key), cause, remedy, "acp" if key == "engine" else "engine")
        elif problem := engine_rules.endless_loop(member):
            yield Violation((*path, "topology"), *problem, "until")


def _group_violations(group: Group, path: KeyPath) -> Iterator[Violation]:
    ids = [member.id for member in group.agents]
    if not ids:
        yield Violation((*path, "agents"), "This group has no agents.", "List some under `agents`.", "agents")
        return
    for index, id in enumerate(ids):
        if id.lower() in map(str.lower, ids[:index]):
            yield Violation((*path, "agents", index), f"Two agents here are called `{id}`.", "Rename one.")
    for key in MEMBER_REFERENCES:
        if (name := getattr(group, key)) is not None and name not in ids:
            yield Violation(
                (*path, key), f"`{key}` names `{name}`, who is not here.", suggest(name, ids), "id"
            )
    yield from _option_violations(group, path)


def _option_violations(group: Group, path: KeyPath) -> Iterator[Violation]:
    size = len(group.agents)
    leader = next((child for child in group.agents if child.id == (group.supervisor or child.id)), None)
    if group.topology == "hierarchical" and isinstance(leader, Group) and path[-1:] != ("team",):
        remedy = "Name an agent as `supervisor`, or choose another `topology`."
        where = (*path, "supervisor") if group.supervisor else (*path, "agents", 0)
        yield Violation(where, f"The group `{leader.id}` cannot supervise.", remedy, "topology")
    if group.quorum and (group.quorum > size or (group.quorum > 1 and group.quorum % 1)):
        cause = f"A quorum of {group.quorum:g} cannot be met by {size} agents."
        yield Violation((*path, "quorum"), cause, f"Write a whole number up to {size}, or a share below 1.")
    if group.until == "judge" and not group.judge:
        yield Violation(
            (*path, "until"), "This loop has no judge.", "Name one of its agents as `judge`.", "judge"
        )
    if group.strategy == "keyword" and not any(member.keywords for member in group.agents):
        cause = "No agent of this router has `keywords`."
        yield Violation((*path, "strategy"), cause, "Give them some, or use `strategy: llm`.", "keywords")


def _plugin_violations(
    name: str | None, path: KeyPath, built_in: Collection[str], plugins: Collection[str]
) -> Iterator[Violation]:
    if name is None or name in built_in or name in plugins:
        return
    if name not in (known := installed(str(path[-1]))):
        choices = [*built_in, *known, *plugins]
        remedy = suggest(name, choices) if choices else "Install the package that provides it."
        yield Violation(path, f"Unknown {path[-1]} `{name}`.", remedy)


def _tool_violations(agent: Agent, path: KeyPath, team: Team, extra: Collection[str]) -> Iterator[Violation]:
    offered = [*TOOLS, *TOOL_GROUPS, *extra, *(name + MCP_SUFFIX for name in team.mcp_servers)]
    for index, tool in enumerate(agent.tools or ()):
        if tool in offered or tool in CONTROL_TOOLS:
            continue
        if server := mcp_server_of(tool):
            remedy = f"Define `{server}` under `mcp_servers`, or in .mcp.json."
            remedy += f" {suggest(server, team.mcp_servers)}" if team.mcp_servers else ""
            cause = f"`{tool}` needs an MCP server called `{server}`."
            yield Violation((*path, "tools", index), cause, remedy, "mcp_servers")
        else:
            yield Violation((*path, "tools", index), f"Unknown tool `{tool}`.", suggest(tool, offered))


def _outputs(*members: Agent | Group) -> dict[str, str]:
    """Return the id of the step that writes each key of the shared state."""
    return {child.output_key: child.id for member in members for _, child in walk(member) if child.output_key}


def _state_violations(
    member: Agent | Group, path: KeyPath, written: set[str], pending: dict[str, str]
) -> Iterator[Violation]:
    if isinstance(member, Agent):
        for key in dict.fromkeys(PLACEHOLDER.findall(member.instruction)):
            if key in pending and key not in written:
                cause = f"`{member.id}` reads {{{key}}}, which `{pending[key]}` writes later or in parallel."
                remedy = f"Put `{pending[key]}` before it, or give `{key}` a first value under `state`."
                yield Violation((*path, "instruction"), cause, remedy, "state")
        if member.team:
            yield from _state_violations(member.team, (*path, "team"), written, pending)
        return
    for index, child in enumerate(member.agents):
        before, after = _before_and_after(member, index)
        here = (*path, "agents", index)
        yield from _state_violations(
            child, here, written | _outputs(*before).keys(), pending | _outputs(*after)
        )


def _before_and_after(group: Group, index: int) -> tuple[list[Agent | Group], list[Agent | Group]]:
    """Return the members that may have finished before this one starts, and those that cannot have."""
    members = group.agents
    if group.topology == "sequential":
        return members[:index], members[index + 1 :]
    if group.topology in _CONCURRENT and members[index].id != group.synthesizer:
        return [], members[:index] + members[index + 1 :]
    return members, []
