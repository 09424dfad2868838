"""Fills in a valid team's defaults, so that each agent holds all of its own settings."""

from collections.abc import Callable
from typing import TypeVar

from orchestra.config.model_choice import account_of, can_pay, could_use, inherited
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.core.accounts import Account
from orchestra.core.errors import Problem, UsageError
from orchestra.core.text import suggest
from orchestra.tools.registry import expand_tools

G = TypeVar("G", bound=Group)


def complete(team: Team) -> Team:
    """Return the team with tool groups expanded and inherited settings filled in.

    Doing so again changes nothing.
    """

    def completed(agent: Agent) -> Agent:
        if agent.kind:
            return agent.model_copy(update={"tools": expand_tools(agent.tools or ())})
        return agent.model_copy(update={"tools": expand_tools(agent.tools), **inherited(agent, team)})

    return each_agent(team, completed)


def with_model(team: Team, model: str) -> Team:
    """Return the team with every agent on one model, for comparisons, attempts and forks.

    An account that can pay for the model stays, so that its limits still hold.
    """
    choice: dict[str, object] = dict.fromkeys(("provider", "api", "fallback"))
    choice |= {"model": model, "provider_options": {}}

    def payer(*accounts: Account | None) -> str | None:
        return next(
            (account.id for account in accounts if account and can_pay(account, ModelSettings(model=model))),
            None,
        )

    def switched(agent: Agent) -> Agent:
        if agent.kind or agent.model == model:
            return agent
        # An agent's own server need not have the new model.
        own = account_of(agent, team)
        account_id = payer(None if own and own.base_url else own, account_of(team, team))
        return agent.model_copy(
            update={**choice, "account_id": account_id, "context_window": team.context_window}
        )

    top = {**choice, "account_id": payer(account_of(team, team))}
    return each_agent(team if team.model == model else team.model_copy(update=top), switched)


def with_account(team: Team, id: str) -> Team:
    """Return a resolved team with every agent of the account's provider on that account."""
    accounts = {account.id: account for account in team.accounts}
    if (account := accounts.get(id)) is None:
        remedy = f"{suggest(id, accounts)} `orchestra accounts add` adds one."
        raise UsageError(Problem(f"There is no account `{id}`.", remedy, "--account"))
    if not any(could_use(account, agent, team) for agent in team.all_agents()):
        cause = f"Account `{id}` is for {account.provider}, and no agent's model is."
        raise UsageError(Problem(cause, "Choose another account, or pass --model.", "--account"))

    def moved(agent: Agent) -> Agent:
        return agent.model_copy(update={"account_id": id}) if could_use(account, agent, team) else agent

    top = team.model_copy(update={"account_id": id}) if can_pay(account, team) else team
    return each_agent(top, moved)


def each_agent(group: G, change: Callable[[Agent], Agent], *, led: bool = False) -> G:
    """Return the group with `change` applied to every agent, and with default supervisors filled in.

    `led` says that the group is an agent's own team, which that agent supervises.
    """

    def changed(member: Agent | Group) -> Agent | Group:
        if isinstance(member, Group):
            return each_agent(member, change)
        own_team = member.team and each_agent(member.team, change, led=True)
        return change(member).model_copy(update={"team": own_team})

    first = group.agents[0].id if group.topology == "hierarchical" and not led else None
    agents = [changed(member) for member in group.agents]
    return group.model_copy(update={"agents": agents, "supervisor": group.supervisor or first})
