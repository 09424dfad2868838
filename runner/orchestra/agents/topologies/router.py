"""One specialist answers."""

from orchestra.agents.context import Context, Member
from orchestra.agents.outcome import Outcome
from orchestra.agents.routers import choose, strategy_of
from orchestra.team.schema import Group

_MODELS_MIN_CONFIDENCE = 0.5


async def router(context: Context, group: Group, task: str) -> Outcome:
    # Repairs and follow-ups go to whoever did the work, whatever words they happen to hold.
    if "specialist" not in context.memory:
        context.memory["specialist"] = await _specialist(context, group, task)
    return await context.run(context.memory["specialist"], task)


async def _specialist(context: Context, group: Group, task: str) -> Member:
    route = await choose(context, group, task)
    least = group.min_confidence
    if least is None:
        least = _MODELS_MIN_CONFIDENCE if strategy_of(group) == "llm" else 0
    chosen, reason = route.agent or group.default or group.agents[0].id, route.reason
    if route.confidence is not None:
        reason += f" (confidence {route.confidence:g})"
        if group.default and route.confidence < least:
            chosen = group.default
            reason = f"the confidence in {route.agent} was {route.confidence:g}, below {least:g}"
    await context.announce(f"Routed to {chosen}: {reason}")
    return group.member(chosen)
