"""Where in a team an engine can work, and which settings it cannot follow."""

from collections.abc import Iterator

from orchestra.config.plugins import installed
from orchestra.config.schema import Agent, Group, Team
from orchestra.core.engines import ACP, BUILT_IN_ENGINES, OWN_LOOP
from orchestra.core.text import suggest
from orchestra.tools.registry import DEFAULT_TOOLS, expand_tools

OWN_LOOP_ONLY = ("temperature", "provider_options", "api")
"""The model settings that an engine's program decides for itself."""
EDITING_TOOLS = frozenset({"write_file", "edit_file", "apply_patch"})
REPLACEABLE_TOOLS = EDITING_TOOLS.union(
    DEFAULT_TOOLS, ("wait_for_job", "list_files", "run_checks", "parse_file", "get_symbols", "load_skill")
)
"""Those whose job an engine does with tools of its own."""
NO_COMMAND = "Pass `--engine acp:COMMAND`, or write `acp: {command: COMMAND}`."


def has_engine(agent: Agent) -> bool:
    """Return whether another maker's program does this agent's work."""
    return agent.engine not in (None, OWN_LOOP)


def unknown_engine(name: str) -> tuple[str, str] | None:
    """Return the cause and remedy if no engine has this name. No plug-in's code is loaded."""
    known = [*BUILT_IN_ENGINES, OWN_LOOP]
    if name in known or name in (known := [*known, *installed("engine")]):
        return None
    return f"Unknown engine `{name}`.", suggest(name, known)


def places_without_engines(team: Team) -> dict[int, str]:
    """Return why an agent's place takes one of Orchestra's tools, by the `id()` of each such agent."""
    places = dict(_places(team, None, is_led=False))
    if team.topology != "debate":
        judges = (member for member in team.agents if member.id == team.judge)
        places = {id(judge): "judges attempts, which takes `pick_attempt`" for judge in judges} | places
    return places


def _places(group: Group, inherited: str | None, *, is_led: bool) -> Iterator[tuple[int, str]]:
    if group.topology == "mesh" and len(group.agents) > 1:
        inherited = "is in a mesh, which takes `handoff_to_agent`"
    is_supervised = group.topology == "hierarchical" and not is_led and len(group.agents) > 1
    for member in group.agents:
        # A supervisor's workers and a debate's members get none of the tools from further out.
        reason = None if is_supervised or group.topology == "debate" else inherited
        if is_supervised and member.id == (group.supervisor or group.agents[0].id):
            reason = "supervises, which takes `delegate`"
        elif group.topology == "loop" and member.id == group.judge and group.until in (None, "judge"):
            reason = "judges a loop, which takes `give_score`"
        if isinstance(member, Group):
            yield from _places(member, reason, is_led=False)
        elif member.team:
            yield id(member), "supervises, which takes `delegate`"
            yield from _places(member.team, None, is_led=True)
        elif reason:
            yield id(member), reason


def endless_loop(group: Group) -> tuple[str, str] | None:
    """Return the cause and remedy if this is a loop that none of its agents can end."""
    waits = group.topology == "loop" and (group.until == "exit_loop" or not (group.until or group.judge))
    if waits and group.agents and all(map(has_engine, group.all_agents())):
        cause = f"The loop `{group.id}` ends when an agent calls `exit_loop`, which an engine cannot do."
        return cause, f"Write `until: checks`, or add a step with `engine: {OWN_LOOP}` to end it."
    return None


def agent_problems(agent: Agent, team: Team, place: str | None) -> Iterator[tuple[str, str, str]]:
    """Yield the key, cause and remedy for each of an agent's settings that does not go with its `engine`."""
    if agent.acp and (agent.engine or team.engine) != ACP.name:
        yield "acp", f"`acp` has no effect, since `{agent.id}` is no ACP agent.", "Add `engine: acp`."
    if not agent.engine or not has_engine(agent):
        return
    if problem := unknown_engine(agent.engine):
        yield "engine", *problem
    if agent.engine == ACP.name and not (agent.acp or team.acp):
        yield "engine", f"`{agent.id}` is an ACP agent with no command.", "Write `acp: {command: COMMAND}`."
    if place:
        cause = f"`{agent.id}` {place}, and an engine has only its own tools."
        yield "engine", cause, "Remove `engine` here, and give it to an agent that does the work."
    unused = [key for key in ("kind", *OWN_LOOP_ONLY) if getattr(agent, key) not in (None, {})]
    for key in unused:
        yield key, f"The engine {agent.engine} would ignore `{key}`.", f"Remove `{key}`, or `engine`."
    if missing := [tool for tool in expand_tools(agent.tools) if tool not in REPLACEABLE_TOOLS]:
        cause = f"The engine {agent.engine} has only its own tools, and cannot be given `{missing[0]}`."
        yield "tools", cause, "Remove that tool, or `engine`."
