"""The `hierarchical` topology."""

from orchestra.agents.context import Context, Invocation
from orchestra.agents.outcome import Outcome
from orchestra.config.schema import Agent, Group


async def hierarchical(context: Context, group: Group, task: str) -> Outcome:
    """Give the task to a supervisor, which can delegate to the other members."""
    return await supervisor_invocation(context, group).give(task)


def supervisor_invocation(context: Context, group: Group) -> Invocation:
    """Return the supervisor's conversation. Every task reuses it, so that follow-ups keep their context."""
    if "supervisor" not in context.memory:
        supervisor = group.member(group.supervisor) if group.supervisor else group.agents[0]
        workers = [member for member in group.agents if member is not supervisor]
        if isinstance(supervisor, Agent) and workers:
            state = group.state
            if own := supervisor.team:
                workers += own.agents if own.topology == "hierarchical" else [own]
                state = own.state | state
            team = group.model_copy(update={"agents": workers, "state": state})
            supervisor = supervisor.model_copy(update={"team": team})
        context.memory["supervisor"] = context.seat(supervisor)
    invocation: Invocation = context.memory["supervisor"]
    return invocation
