"""Whether to spend a round on work that may be good enough already."""

from collections.abc import Iterable

from orchestra.agents.context import Context
from orchestra.agents.model_choice import choice_of
from orchestra.config.schema import Agent
from orchestra.core.effects import ModelCalled
from orchestra.core.events import Event
from orchestra.models.choice import Cap

_NAME = "optional_round"


async def optional_round_fits(
    context: Context, agent: Agent | None = None, *, steps: int = 3, seconds: float = 0
) -> bool:
    """Say whether `agent` can take `steps` more steps, with `seconds` to spare for the checks after them.

    It cannot where the steps, time or money would run out, where a recording has no such round or a piped
    script has ended, or in a run that began before there were optional rounds. By default, `agent` is the last to have
    called a model. The answer is journalled in `context.scope`, so a resume, a fork and a replay get it back.
    """

    async def decide() -> bool:
        services = context.services
        calls = services.journal.of_kind(ModelCalled.kind)
        # One more task in a run stored under the first rules would misplace its later records.
        if not calls or services.verdict_version == 1:
            return False
        agents = {each.id: each for each in services.team.all_agents() if not each.kind}
        who = agent or next((agents[each.agent] for each in reversed(calls) if each.agent in agents), None)
        if who is None:
            return False
        last = ModelCalled.of(next((each for each in reversed(calls) if each.agent == who.id), calls[-1]))
        if not services.limits.has_room(who, steps, seconds + steps * last.seconds):
            return False
        own = () if who.max_budget is None else (Cap(f"agent `{who.id}`", who.max_budget),)
        model = services.models.for_agent(choice_of(who), (*context.caps, *own))
        return await model.can_reply(steps, last.reply.usage.total if last.reply.usage else 0)

    return bool(await context.remember(_NAME, decide))


def optional_rounds_in(events: Iterable[Event]) -> int:
    """Count the rounds that were found to fit."""
    return sum(bool(each.data["value"]) for each in events if f":remember_{_NAME}:" in (each.key or ""))
