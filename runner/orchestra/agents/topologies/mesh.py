"""The `mesh` topology."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from orchestra.agents.context import Context, Member
from orchestra.agents.control_tools import FinalTool
from orchestra.agents.limits import routing_limit_error
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.roster import named, roster
from orchestra.config.schema import Group

HANDOFF = "handoff_to_agent"


async def mesh(context: Context, group: Group, task: str) -> Outcome:
    """Let peers hand the task to each other until one of them finishes it."""
    context = replace(
        context, controls=tuple(control for control in context.controls if control.spec.name != HANDOFF)
    )
    first = group.member(group.supervisor) if group.supervisor else group.agents[0]
    _, outcome = await until_finished(context, group, task, first, may_hand_off=group.agents)
    return outcome


async def until_finished(
    context: Context, group: Group, task: str, peer: Member, *, may_hand_off: Sequence[Member]
) -> tuple[Member, Outcome]:
    """Give `peer` the task and follow the handoffs. Returns the member that finished, and its outcome."""
    notes: list[str] = []
    for left in count(group.max_routing_loops, -1):
        others = [member for member in group.agents if member is not peer] if peer in may_hand_off else []
        text = prompt("handoff", task=task, notes="\n\n".join(notes)) if notes else task
        if notes and not left:
            text += "\n\n[Runner] No handoffs are left. Finish the work yourself, or say what remains."
        invocation = context.seat(peer, controls=[_handoff(context, others)] if others else [])
        outcome = await invocation.give(text)
        if outcome.signal != HANDOFF or not others:
            return peer, outcome
        if not left:
            break
        sender, peer = peer, group.member(outcome.details["agent"])
        notes.append(f"## {sender.id} to {peer.id}\n\n{outcome.text}")
    raise routing_limit_error("handoffs", group.max_routing_loops, may_fail=context.may_fail)


def _handoff(context: Context, peers: Sequence[Member]) -> FinalTool:
    def handoff_to_agent(agent: str, message: str) -> Outcome:
        """End your turn by passing the work to a peer. It sees the task, the files and `message`, but not this
        conversation: say what you did and what it should do. Finishing instead ends the whole team's work.
        """
        return Outcome(message, signal=HANDOFF, details={"agent": named(agent, peers).id})

    control = FinalTool(handoff_to_agent)
    description = f"{control.spec.description} Your peers:\n{roster(context, peers)}"
    control.spec = replace(control.spec, description=description)
    return control
