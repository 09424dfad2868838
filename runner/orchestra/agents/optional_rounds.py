"""Decides whether the limits leave room for a round of work that the run can do without."""

from collections.abc import Iterable

from orchestra.agents.context import Context
from orchestra.agents.model_choice import choice_of
from orchestra.config.schema import Agent
from orchestra.core.effects import ModelCalled, Remembered
from orchestra.core.events import Event
from orchestra.models.choice import Cap

_NAME = "optional_round"


async def optional_round_fits(
    context: Context, agent: Agent | None = None, *, steps: int = 3, seconds: float = 0
) -> bool:
    """Return whether `agent` can take `steps` more steps, with `seconds` to spare for the checks.

    It cannot if steps, time or money would run out, if a recording has no such round, if a piped script has
    ended, or if the run began before there were optional rounds. By default, `agent` is the last to have
    called a model. The answer is recorded in `context.scope`, so a resume, fork or replay gets the same one.
    """

    async def decide() -> bool:
        services = context.services
        calls = services.journal.of_kind(ModelCalled.kind)
        # One more task in a run stored under the first rules would misplace its later records.
        if not calls or services.verdict_version == 1:
            return False
        agents = {member.id: member for member in services.team.all_agents() if not member.kind}
        taker = agent or next((agents[call.agent] for call in reversed(calls) if call.agent in agents), None)
        if taker is None:
            return False
        last = ModelCalled.of(next((call for call in reversed(calls) if call.agent == taker.id), calls[-1]))
        if not services.limits.has_room(taker, steps, seconds + steps * last.seconds):
            return False
        own = () if taker.max_budget is None else (Cap("agent", taker.id, taker.max_budget),)
        model = services.models.for_agent(choice_of(taker), (*context.caps, *own))
        return await model.can_reply(steps, last.reply.usage.total if last.reply.usage else 0)

    return bool(await context.remember(_NAME, decide))


def optional_rounds_in(events: Iterable[Event]) -> int:
    """Count the rounds that were found to fit."""
    return sum(
        bool(Remembered.of(event).value) for event in events if f":remember_{_NAME}:" in (event.key or "")
    )
