"""The `sequential` topology."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.agents.context import Context, Member
from orchestra.agents.outcome import Outcome, worst_of
from orchestra.agents.prompt_files import prompt
from orchestra.agents.roster import quoted
from orchestra.config.schema import Group


async def sequential(context: Context, group: Group, task: str) -> Outcome:
    """Run the members one after another, giving each the previous one's answer."""
    return await in_turn(context, group.agents, task)


async def in_turn(context: Context, members: Sequence[Member], task: str, earlier: str = "") -> Outcome:
    """Run members in order, and return the last answer with the worst outcome.

    A member that fails with `on_error: continue` does not count.
    """
    steps: list[Outcome] = []
    good: Outcome | None = None
    for member in members:
        outcome = await context.run(member, prompt("next", task=task, earlier=earlier) if earlier else task)
        if outcome.failed:
            earlier = f"{earlier}\n\n{quoted(member, outcome)}".strip()
            continue
        steps.append(outcome)
        good = replace(outcome, title=outcome.title or (good.title if good else None))
        earlier = quoted(member, outcome)
        if outcome.signal:
            break
    return worst_of(steps, good) if good else Outcome(earlier, failed=True)
