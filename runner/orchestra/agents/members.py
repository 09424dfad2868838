"""Starts a member of a team: an agent's loop or function, or a group's topology."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from orchestra.agents import whiteboard
from orchestra.agents.code_agent import run_code
from orchestra.agents.context import Context, Member, Work
from orchestra.agents.control_tools import FINISH, ControlTool
from orchestra.agents.delegation import Delegation
from orchestra.agents.inbox import AskUser
from orchestra.agents.loop import AgentLoop
from orchestra.agents.merge import merge_all
from orchestra.agents.model_choice import choice_of
from orchestra.agents.optional_rounds import optional_round_fits
from orchestra.agents.outcome import Outcome
from orchestra.agents.parallel_work import fan_out
from orchestra.agents.prompt_files import system_prompt
from orchestra.agents.state import fill, other_state
from orchestra.agents.tool_executor import ToolExecutor
from orchestra.agents.topologies.registry import topology_named
from orchestra.config.schema import Agent, Group
from orchestra.core.effects import AgentStarted
from orchestra.core.notes import WarningNote
from orchestra.core.spec import RunSpec
from orchestra.core.text import clip
from orchestra.tools.patches import is_trained_on_patches

MAX_RESULT_LENGTH = 30_000
_ONLY_FOR = {
    "delegate": "a supervisor that has workers",
    "exit_loop": "the steps of a loop with `until: exit_loop`",
    "handoff_to_agent": "an agent that has peers in a `mesh` or a `router`",
    "route_to_agent": "the model that chooses for a `router`",
    "load_skill": "a repository that has committed skills",
}


async def start_member(context: Context, member: Member) -> Work:
    """Return the function that gives `member` its tasks."""
    team = member if isinstance(member, Group) else member.team
    for key, value in team.state.items() if team else ():
        context.state.setdefault(key, value)
    if isinstance(member, Group):
        return partial(topology_named(member.topology, context.services.plugins), context, member)
    if member.kind:
        return partial(run_code, context, member)
    if member.engine:
        from orchestra.agents.engines.driver import start_engine

        return (await start_engine(context, member, _may_ask_again(context, member))).turn
    controls, supervisor_prompt = context.controls, ""
    if team:
        workers = team.agents if team.topology == "hierarchical" else [team]
        delegation = Delegation(replace(context, controls=()), member, workers, team)
        controls, supervisor_prompt = (*controls, delegation), delegation.prompt
    return (await _start_agent_loop(context, member, controls, supervisor_prompt)).turn


async def run_all(context: Context, jobs: Sequence[tuple[Member, str]], *, may_fail: bool) -> list[Outcome]:
    """Run members in parallel, merge their work, and return their outcomes."""
    branches = await fan_out(context, jobs, may_fail=may_fail)
    await merge_all(context, branches)
    return [branch.outcome for branch in branches]


async def task_with_state(context: Context, member: Member, task: str) -> str:
    """Return the task, followed by any shared state that the agent's instruction does not include."""
    if not isinstance(member, Agent) or member.kind:
        return task
    change = await _change_so_far(context, member)
    goal = _goal(context, task) if change or member.id == "reviewer" else ""
    return "\n\n".join([task, *filter(None, [other_state(member.instruction, context.state), goal, change])])


def _goal(context: Context, task: str) -> str:
    """Return what the user asked for, so that a reviewer does not depend on the author's account of it."""
    services = context.services
    sent = (message for message in services.journal.inbox() if message.id in services.inbox.delivered)
    asked = [
        RunSpec.of(services.journal.events[0]).goal,
        *(each.text for each in sent if each.kind == "message"),
    ]
    missing = "\n\n".join(text for text in asked if text not in task)
    return missing and f"[Runner] What the user asked of the team:\n{clip(missing, MAX_RESULT_LENGTH // 3)}"


async def _change_so_far(context: Context, agent: Agent) -> str:
    """Return the team's diff, for an agent that can read files but has no shell to run Git in."""
    checkpoints, head, tools = context.services.checkpoints, context.workspace.head, agent.tools or ()
    if head == checkpoints.base or "read_file" not in tools or "shell" in tools:
        return ""
    patch = await asyncio.to_thread(checkpoints.patch, checkpoints.base, head, binary=False)
    window = context.services.models.for_agent(choice_of(agent), context.caps).context_window
    shown = clip(context.services.redact(patch.decode(errors="replace")), min(MAX_RESULT_LENGTH, window // 2))
    return shown and f"[Runner] The team's change so far, which the files hold:\n{shown}"


async def _start_agent_loop(
    context: Context, agent: Agent, controls: Sequence[ControlTool], supervisor_prompt: str
) -> AgentLoop:
    services = context.services
    model = services.models.for_agent(choice_of(agent), context.caps)
    # About a quarter of a small window, in characters.
    output_limit = min(MAX_RESULT_LENGTH, model.context_window * 3 // 4)
    names = agent.tools or ()
    tools = await services.toolbox.tools(agent.id, names, output_limit)
    asks = [AskUser(services.inbox)] if "ask_user" in names or services.team.ask_user else []
    board = [
        whiteboard.WhiteboardTool(name, services.redact, output_limit)
        for name in names
        if name in whiteboard.TOOLS
    ]
    controls = [*asks, *board, *controls, FINISH]

    async def start() -> AgentStarted:
        instruction = fill(agent.instruction, context.state)
        system = system_prompt(
            agent, instruction, tools, supervisor_prompt, services.surroundings, services.guidance
        )
        # Any model may call `apply_patch`, but only those that know its format are told of it.
        unlisted = () if "apply_patch" in names or is_trained_on_patches(model.name) else ("apply_patch",)
        specs = (
            *(tool.spec for tool in tools if tool.spec.name not in unlisted),
            *(control.spec for control in controls),
        )
        _warn_of_missing_tools(context, agent, [spec.name for spec in specs])
        return AgentStarted(services.redact(system), specs, tuple(sorted(services.inbox.delivered)))

    started = await context.scope.effect("start", start, inputs=agent.id)
    executor = ToolExecutor(services, context.scope, context.workspace, tools, controls, output_limit)
    caps = [cap.name for cap in context.caps]
    return AgentLoop(
        services,
        agent,
        context.scope,
        model,
        caps,
        started,
        executor,
        may_fail=context.may_fail,
        may_ask_again=_may_ask_again(context, agent),
        media=context.media,
    )


def _warn_of_missing_tools(context: Context, agent: Agent, offered: Sequence[str]) -> None:
    for name in agent.tools or ():
        if name in _ONLY_FOR and name not in offered:
            text = f"`{agent.id}` lists `{name}`, but did not get it: it is only for {_ONLY_FOR[name]}."
            context.services.journal.note(WarningNote(text))


def _may_ask_again(context: Context, agent: Agent) -> Callable[[], Awaitable[bool]] | None:
    """Return the function that decides whether to ask for a missing outcome, if the agent must state one."""
    must = _must_state_outcome(context, agent)
    return partial(optional_round_fits, context, agent, steps=1) if must else None


def _must_state_outcome(context: Context, agent: Agent) -> bool:
    """Return whether the agent must end with `finish`: it can write, and supervises or works alone.

    An agent with an `output_schema` need not, since text that fits the schema is already an answer.
    """
    services = context.services
    leads = agent.team is not None or [member.id for member in services.team.all_agents()] == [agent.id]
    return leads and context.writes(agent) and not (services.toolbox.read_only or agent.output_schema)
