"""One specialist answers, or hands the task to another."""

from orchestra.agents.context import Context, Member
from orchestra.agents.outcome import Outcome
from orchestra.agents.routers import choose, strategy_of
from orchestra.agents.topologies.mesh import HANDOFF, until_finished
from orchestra.config.schema import Agent, Group

_MODELS_MIN_CONFIDENCE = 0.5


async def router(context: Context, group: Group, task: str) -> Outcome:
    # Repairs and follow-ups go to whoever did the work, whatever words they happen to hold.
    if "specialist" not in context.memory:
        context.memory["specialist"] = await _specialist(context, group, task)
    # Within a mesh, the tool already leads to that mesh's peers.
    in_mesh = any(each.spec.name == HANDOFF for each in context.controls)
    listing = [each for each in group.agents if isinstance(each, Agent) and HANDOFF in (each.tools or ())]
    context.memory["specialist"], outcome = await until_finished(
        context, group, task, context.memory["specialist"], may_hand_off=[] if in_mesh else listing
    )
    return outcome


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
