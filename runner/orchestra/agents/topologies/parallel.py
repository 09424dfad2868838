"""The `parallel` topology."""

from dataclasses import replace

from orchestra.agents.context import Context
from orchestra.agents.outcome import Outcome, worst_of
from orchestra.agents.prompt_files import prompt
from orchestra.agents.roster import quoted
from orchestra.config.schema import Group


async def parallel(context: Context, group: Group, task: str) -> Outcome:
    """Give all members the task at once, merge their files, and combine their answers."""
    members = [member for member in group.agents if member.id != group.synthesizer]
    outcomes = await context.run_all([(member, task) for member in members])
    answers = "\n\n".join(map(quoted, members, outcomes))
    if outcomes and all(outcome.failed for outcome in outcomes):
        return Outcome(answers, failed=True)
    gathered = Outcome(answers)
    if group.synthesizer:
        synthesis = await context.run(
            group.member(group.synthesizer), prompt("synthesize", task=task, answers=answers)
        )
        gathered = gathered if synthesis.failed else synthesis
    ending = next((outcome for outcome in (gathered, *outcomes) if outcome.signal), gathered)
    steps = [outcome for outcome in (*outcomes, gathered) if not outcome.failed]
    return worst_of(steps, replace(gathered, signal=ending.signal, details=ending.details))
