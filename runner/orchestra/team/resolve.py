"""Makes a valid team complete, so that whoever runs it never has to look upwards for a default."""

from collections.abc import Callable, Collection
from typing import TypeVar

from orchestra.core.errors import Problem, UsageError
from orchestra.core.tool_names import expand_tools
from orchestra.team.model_choice import inherited
from orchestra.team.rules import find_faults
from orchestra.team.schema import Agent, Group, Team

G = TypeVar("G", bound=Group)


def resolve_team(team: Team, *, extra_tools: Collection[str] = (), plugins: Collection[str] = ()) -> Team:
    """Checks and completes a team that was built in code. Doing so again changes nothing."""
    if faults := list(find_faults(team, extra_tools, plugins)):
        raise UsageError(*(Problem(fault.cause, fault.remedy) for fault in faults))
    return complete(team)


def complete(team: Team) -> Team:
    def completed(agent: Agent) -> Agent:
        if agent.kind:
            return agent.model_copy(update={"tools": expand_tools(agent.tools or ())})
        return agent.model_copy(update={"tools": expand_tools(agent.tools), **inherited(agent, team)})

    return each_agent(team, completed)


def with_model(team: Team, model: str) -> Team:
    """The same team with every agent on one model, for comparisons, attempts and forks."""
    choice: dict[str, object] = dict.fromkeys(("provider", "account_id", "api", "fallback"))
    choice |= {"model": model, "provider_options": {}}

    def switched(agent: Agent) -> Agent:
        if agent.kind or agent.model == model:
            return agent
        return agent.model_copy(update={**choice, "context_window": team.context_window})

    return each_agent(team if team.model == model else team.model_copy(update=choice), switched)


def each_agent(group: G, change: Callable[[Agent], Agent], *, led: bool = False) -> G:
    """`led` says that the group is an agent's own team, which that agent supervises."""

    def changed(member: Agent | Group) -> Agent | Group:
        if isinstance(member, Group):
            return each_agent(member, change)
        own_team = member.team and each_agent(member.team, change, led=True)
        return change(member).model_copy(update={"team": own_team})

    first = group.agents[0].id if group.topology == "hierarchical" and not led else None
    agents = [changed(member) for member in group.agents]
    return group.model_copy(update={"agents": agents, "supervisor": group.supervisor or first})
