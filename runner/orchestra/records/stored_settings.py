"""Reads a run's settings and spending from its events."""

from collections.abc import Sequence
from functools import reduce

from orchestra.config.schema import Team
from orchestra.core.effects import EnvironmentChosen
from orchestra.core.environment import Environment
from orchestra.core.events import Event
from orchestra.core.notes import RunStarted
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Bill
from orchestra.models.choice import Spend
from orchestra.report.run_state import environment_after

SETTING_KINDS = (RunSpec.kind, RunStarted.kind, EnvironmentChosen.kind)
"""The kinds of event that hold settings which may need trust."""


def team_of(events: Sequence[Event]) -> Team:
    """Return the team that the run began with, updated with the settings that each resume changed."""
    settings = dict(RunSpec.of(events[0]).team)
    for started in RunStarted.all_in(events):
        settings |= started.settings
    return Team.model_validate(settings)


def environment_of(events: Sequence[Event]) -> Environment:
    """Return the environment that is in force after these events."""
    return reduce(environment_after, events, RunSpec.of(events[0]).environment)


def spends_of(events: Sequence[Event]) -> tuple[Spend, ...]:
    """Return what each of the run's model calls cost, so that a resumed run's budgets count them."""
    bills = filter(None, map(Bill.of, events))
    return tuple(Spend(bill.usage, bill.cost_usd, bill.caps, bill.model) for bill in bills)
