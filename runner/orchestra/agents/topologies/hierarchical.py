"""A supervisor delegates to the others, or finishes."""

from orchestra.agents.context import Context, Invocation
from orchestra.agents.outcome import Outcome
from orchestra.config.schema import Agent, Group


async def hierarchical(context: Context, group: Group, task: str) -> Outcome:
    return await supervisor_seat(context, group).give(task)


def supervisor_seat(context: Context, group: Group) -> Invocation:
    """The same seat for every task, so that repairs and follow-ups continue one conversation."""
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
    seat: Invocation = context.memory["supervisor"]
    return seat
