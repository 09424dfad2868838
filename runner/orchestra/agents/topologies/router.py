"""The `router` topology."""

from orchestra.agents.context import Context, Member
from orchestra.agents.outcome import Outcome
from orchestra.agents.routers import choose, strategy_of
from orchestra.agents.topologies.mesh import HANDOFF, until_finished
from orchestra.config.schema import Agent, Group

_MODELS_MIN_CONFIDENCE = 0.5


async def router(context: Context, group: Group, task: str) -> Outcome:
    """Choose one member for the task. It may hand the task to another if it lists `handoff_to_agent`."""
    # Repairs and follow-ups go to whoever did the work, whatever words they happen to hold.
    if "specialist" not in context.memory:
        context.memory["specialist"] = await _specialist(context, group, task)
    # Within a mesh, the tool already leads to that mesh's peers.
    in_mesh = any(control.spec.name == HANDOFF for control in context.controls)
    listing = [
        member for member in group.agents if isinstance(member, Agent) and HANDOFF in (member.tools or ())
    ]
    context.memory["specialist"], outcome = await until_finished(
        context, group, task, context.memory["specialist"], may_hand_off=[] if in_mesh else listing
    )
    return outcome


async def _specialist(context: Context, group: Group, task: str) -> Member:
    route = await choose(context, group, task)
    minimum = group.min_confidence
    if minimum is None:
        minimum = _MODELS_MIN_CONFIDENCE if strategy_of(group) == "llm" else 0
    chosen, reason = route.agent or group.default or group.agents[0].id, route.reason
    if route.confidence is not None:
        reason += f" (confidence {route.confidence:g})"
        if group.default and route.confidence < minimum:
            chosen = group.default
            reason = f"the confidence in {route.agent} was {route.confidence:g}, below {minimum:g}"
    await context.announce(f"Routed to {chosen}: {reason}")
    return group.member(chosen)
