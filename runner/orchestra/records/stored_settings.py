"""What a run's events say about its settings and its spending."""

from collections.abc import Sequence

from orchestra.config.schema import Team
from orchestra.core.events import Event
from orchestra.core.messages import Usage
from orchestra.core.spending import bill_of
from orchestra.models.choice import Spend

SETTING_KINDS = ("run_created", "run_started")
"""All that `team_of` reads."""


def team_of(events: Sequence[Event]) -> Team:
    """The team that the run began with, and then whatever settings each resume changed."""
    settings = dict(events[0].data["team"])
    for event in events:
        if event.kind == "run_started":
            settings |= event.data["settings"]
    return Team.model_validate(settings)


def spends_of(events: Sequence[Event]) -> tuple[Spend, ...]:
    return tuple(
        Spend(
            Usage(**bill["usage"]) if bill["usage"] else None,
            bill["cost_usd"],
            event.data["caps"],
            bill["model"],
        )
        for event in events
        if (bill := bill_of(event))
    )
