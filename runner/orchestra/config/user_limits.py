"""Compares a team with the user's own limits.

A repository may tighten them freely, but needs trust to loosen them.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from orchestra.config.located import KeyPath
from orchestra.config.model_choice import account_of, could_use
from orchestra.config.risks import Risk
from orchestra.config.rules import walk
from orchestra.config.schema import Agent, Team
from orchestra.config.values import NetworkPolicy

_OF_THE_RUN = (
    *("max_steps", "timeout", "check_timeout", "max_parallel", "max_repairs"),
    *("memory", "cpus", "pids", "disk"),
)
# A member's `max_budget` and `max_steps` count within the run's, so they can only tighten.
_OF_ANY_MEMBER = ("max_routing_loops", "max_output_tokens")
CEILINGS = ("max_budget", *_OF_THE_RUN, *_OF_ANY_MEMBER, "network", "protected", "account_id")
_FLAGS = {
    "max_budget": "--max-budget",
    "max_steps": "--max-steps",
    "timeout": "--timeout",
    "network": "--network",
    "account_id": "--account",
}


def loosened(team: Team, own: Team) -> Iterator[tuple[KeyPath, Risk]]:
    """Yield each setting that allows more than the user's `own`. Of the defaults, only the budget counts."""
    is_set = own.model_fields_set
    if team.budget > own.budget:
        whose = "your own limit" if "max_budget" in is_set else "the default budget"
        yield ("max_budget",), _risk("max_budget", team.budget, own.budget, f"is above {whose}")
    for key in _OF_THE_RUN:
        value, most = getattr(team, key), getattr(own, key)
        if key in is_set and (value is None or value > most):
            yield (key,), _risk(key, value, most, "is above your own limit")
    for path, member in walk(team):
        for key in _OF_ANY_MEMBER:
            value, most = getattr(member, key, None), getattr(own, key)
            # What a member inherits is judged once, on the team.
            is_written = not path or value not in (getattr(team, key), Team.model_fields[key].default)
            if key in is_set and is_written and value is not None and value > most:
                yield (*path, key), _risk(key, value, most, "is above your own limit")
    if "network" in is_set and _reaches_further(team.network, own.network):
        yield ("network",), _risk("network", team.network, own.network, "reaches more than your own setting")
    if "protected" in is_set and (
        dropped := [pattern for pattern in own.protected if pattern not in team.protected]
    ):
        yield ("protected",), _risk("protected", team.protected, dropped, "leaves out paths that you protect")
    yield from _other_accounts(team, own)


def _other_accounts(team: Team, own: Team) -> Iterator[tuple[KeyPath, Risk]]:
    """Yield the agents that would use the provider of the user's account without its limits."""
    account = account_of(own, own)
    if not account or {account.daily_budget, account.monthly_budget, account.requests_per_minute} == {None}:
        return
    for path, member in walk(team):
        if isinstance(member, Agent) and member.account_id != account.id and could_use(account, member, team):
            where = () if member.account_id == team.account_id else path
            risk = _risk("account_id", member.account_id, account.id, "avoids the limits of your own account")
            yield (*where, "account_id"), risk


def _reaches_further(network: NetworkPolicy, own: NetworkPolicy) -> bool:
    if network == "none" or own == "all":
        return False
    if own == "none" or network == "all":
        return True
    hosts, allowed = (() if policy == "setup" else policy for policy in (network, own))
    return not all(any(fnmatchcase(host, pattern) for pattern in allowed) for host in hosts)


def with_flag_hint(risk: Risk) -> Risk:
    """Add the flag that takes the place of the setting, if there is one."""
    flag = _FLAGS.get(risk.setting)
    return (
        replace(risk, effect=f"{risk.effect}, unless `orchestra run {flag}` overrides it") if flag else risk
    )


def _risk(setting: str, value: Any, own: Any, effect: str) -> Risk:
    """Return a risk that is pinned to the user's own value, so that they are asked again if they change it."""
    return Risk(setting, _shown(value), f"{effect} ({_shown(own)})", pin=_shown(own))


def _shown(value: Any) -> str:
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
