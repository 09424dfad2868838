"""The `debate` topology."""

from dataclasses import replace

from orchestra.agents.context import Context, Member
from orchestra.agents.outcome import Outcome, with_test_changes, worst_of
from orchestra.agents.parallel_work import drop, fan_out
from orchestra.agents.prompt_files import prompt
from orchestra.agents.roster import quoted
from orchestra.config.schema import Agent, Group


async def debate(context: Context, group: Group, task: str) -> Outcome:
    """Have the first member propose, the others criticise, and the first revise. A judge, if any, decides."""
    proposer, *critics = [member for member in group.agents if member.id != group.judge] or group.agents
    # Only the judge may end an enclosing loop or hand the work off.
    inner = replace(context, controls=())
    proposing = inner.seat(proposer)
    proposal, critiques = await proposing.give(task), ""
    for number in range(1, group.rounds + 1):
        if proposal.failed:
            return proposal
        await context.announce(f"Critique {number} of {group.rounds}")
        critiques = await _criticise(inner, critics or [proposer], task, proposal)
        revise = prompt("revise", critiques=critiques)
        if not isinstance(proposer, Agent) or proposer.kind:
            revise = prompt("again", goal=task, summary=proposal.text, task=revise)
        revision = await proposing.give(revise)
        proposal = with_test_changes([proposal], replace(revision, title=revision.title or proposal.title))
    if not group.judge or proposal.failed:
        return proposal
    question = prompt("verdict", task=task, critiques=critiques, proposal=proposal.text)
    verdict = await context.run(group.member(group.judge), question)
    if verdict.failed:
        return proposal
    # The files are the proposer's. A judge can call them incomplete, but cannot call them done.
    said = verdict.outcome if verdict.is_incomplete else proposal.outcome
    verdict = replace(verdict, title=verdict.title or proposal.title, outcome=said)
    return worst_of([proposal, verdict], verdict)


async def _criticise(context: Context, critics: list[Member], task: str, proposal: Outcome) -> str:
    """Return the critics' answers. They may experiment, since their changes to files are dropped."""
    question = prompt("critique", task=task, proposal=proposal.text)
    branches = await fan_out(context, [(critic, question) for critic in critics], rivals=True)
    for branch in branches:
        context.state.update(branch.outputs)
        drop(context, branch)
    return "\n\n".join(quoted(branch.invocation.member, branch.outcome) for branch in branches)
