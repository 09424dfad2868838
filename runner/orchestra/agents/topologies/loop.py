"""The `loop` topology."""

from dataclasses import replace

from orchestra.agents.context import Context
from orchestra.agents.control_tools import FinalTool
from orchestra.agents.judge_score import judge_work
from orchestra.agents.outcome import Outcome, with_test_changes
from orchestra.agents.prompt_files import prompt
from orchestra.agents.topologies.sequential import in_turn
from orchestra.config.schema import Group
from orchestra.core.text import count


def exit_loop(summary: str = "") -> Outcome:
    """You work in a loop, and any other way of ending your turn lets it go on. Call this once the task needs
    no further round. `summary` becomes the whole loop's answer, so make it stand alone.
    """
    return Outcome(summary, signal="exit_loop")


EXIT_LOOP = FinalTool(exit_loop)


async def loop(context: Context, group: Group, task: str) -> Outcome:
    """Run the members in order, repeatedly, until an agent, the checks or a judge says that the work is done."""
    until = group.until or ("judge" if group.judge else "exit_loop")
    members = [
        member for member in group.agents if until != "judge" or member.id != group.judge
    ] or group.agents
    # An enclosing loop's exit is never on offer in here.
    controls = tuple(control for control in context.controls if control is not EXIT_LOOP)
    context = replace(context, controls=(*controls, EXIT_LOOP) if until == "exit_loop" else controls)
    outcome, earlier = Outcome(""), ""
    for number in range(1, group.max_iterations + 1):
        await context.announce(f"Round {number} of at most {group.max_iterations}")
        last, outcome = outcome, await in_turn(context, members, task, earlier)
        outcome = with_test_changes([last], replace(outcome, title=outcome.title or last.title))
        if outcome.signal == "exit_loop":
            return replace(outcome, text=outcome.text or last.text or "Done.", signal=None)
        if outcome.signal:
            return outcome
        feedback = await _feedback(context, group, until, task, outcome)
        if feedback is None:
            return outcome
        earlier = prompt("next_round", number=str(number), work=outcome.text, feedback=feedback)
    unmet = {"exit_loop": "no agent had called it done", "checks": "the checks still failed"}
    why = unmet.get(until, f"the score was still below {group.threshold:g}")
    rounds = count(group.max_iterations, "round")
    await context.announce(f"The loop `{group.id}` ended after {rounds}, when {why}.", warning=True)
    return outcome if outcome.is_incomplete else replace(outcome, outcome="partial")


async def _feedback(context: Context, group: Group, until: str, task: str, work: Outcome) -> str | None:
    """Return the feedback for the next round, or None if the work is good enough."""
    if until == "checks":
        # Such a loop is about failing checks, so no old failure is unrelated to it.
        proof = await context.check(await context.checkpoint(), "Make the checks pass.")
        return None if proof.passed else f"The runner's checks do not pass yet.\n\n{proof.feedback}"
    if until == "judge":
        score, feedback = await judge_work(context, group.member(str(group.judge)), task, work.text)
        await context.announce(f"{group.judge} scored it {score:g}, and {group.threshold:g} is enough")
        return None if score >= group.threshold else f"The judge wants it improved.\n\n{feedback}"
    return ""
