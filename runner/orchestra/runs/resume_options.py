"""The settings that a resume may change."""

from collections.abc import Mapping
from typing import Any, TypeVar

from orchestra.config.resolve import with_account, with_model
from orchestra.config.run_options import resume_options
from orchestra.config.schema import Agent, Group, Team
from orchestra.config.user_settings import from_flags, user_settings
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.text import suggest

M = TypeVar("M", bound=Agent | Group)
LIMITS = ("max_steps", "max_budget", "timeout", "max_routing_loops")
CHANGEABLE = tuple(option.name for option in resume_options() if option.is_setting)
_OF_A_MEMBER = ("max_steps", "max_budget", "max_routing_loops")


def changed(team: Team, changes: Mapping[str, Any], home: OrchestraHome) -> Team:
    """Return the team with a resume's changes applied. A value of None changes nothing.

    With `agent`, a limit is that member's own, if it can have one.
    """
    given = {name: value for name, value in changes.items() if value is not None}
    member = given.pop("agent", None)
    if unknown := [name for name in given if name not in CHANGEABLE]:
        raise UsageError(
            *(f"A resume cannot change `{name}`. {suggest(name, CHANGEABLE)}" for name in unknown)
        )
    account = given.pop("account", None)
    team = _with_accounts_of(user_settings(home), team)
    flags = from_flags(given)
    values = {name: getattr(flags, name) for name in given}
    if model := values.pop("model", None):
        team = with_model(team, model)
    if account is not None:
        team = with_account(team, account)
    if member:
        limits = {name: values.pop(name) for name in _OF_A_MEMBER if name in values}
        team = with_member(team, _known(team, member, limits), limits)
    return team.model_copy(update=values)


def difference(before: Team, after: Team) -> dict[str, Any]:
    """Return the settings of `after` that differ from `before`."""
    old, new = before.model_dump(mode="json"), after.model_dump(mode="json")
    return {name: value for name, value in new.items() if value != old[name]}


def with_member(parent: M, id: str, update: Mapping[str, Any]) -> M:
    """Return `parent` with the update applied to every member with this id, at any depth."""
    if isinstance(parent, Agent):
        return parent.model_copy(update={"team": parent.team and with_member(parent.team, id, update)})
    members = [
        with_member(member.model_copy(update=update) if member.id == id else member, id, update)
        for member in parent.agents
    ]
    return parent.model_copy(update={"agents": members})


def _known(team: Team, id: str, limits: Mapping[str, Any]) -> str:
    """Return `id`, or raise `UsageError` if there is no such member or it cannot have these limits."""
    members = members_of(team)
    if id not in members:
        raise UsageError(f"The run has no agent or workflow `{id}`. {suggest(id, members)}")
    own = [name for name in _OF_A_MEMBER if name in type(members[id]).model_fields]
    if not limits or not limits.keys() <= set(own):
        raise UsageError(f"With --agent {id}, give a new {' or '.join(f'`{name}`' for name in own)}.")
    return id


def members_of(group: Group) -> dict[str, Agent | Group]:
    """Return a group's agents and workflows at any depth, by id."""
    found: dict[str, Agent | Group] = {}
    for member in group.agents:
        nested = member.team if isinstance(member, Agent) else member
        found |= {**(members_of(nested) if nested else {}), member.id: member}
    return found


def _with_accounts_of(user: Team, team: Team) -> Team:
    """Return the team with the user's current accounts and prices, where they may have fixed what stopped it."""
    accounts = {account.id: account for account in (*team.accounts, *user.accounts)}
    update = {"accounts": tuple(accounts.values()), "prices": {**user.prices, **team.prices}}
    return team.model_copy(update=update)
