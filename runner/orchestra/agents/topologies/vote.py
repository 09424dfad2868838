"""Everyone answers alone. The most frequent answer wins, and only its first giver's files are kept."""

import json
from collections import defaultdict

from orchestra.agents.context import Context
from orchestra.agents.outcome import Outcome
from orchestra.agents.parallel_work import Branch, fan_out, keep, take
from orchestra.agents.prompt_files import prompt
from orchestra.agents.reply_errors import json_in
from orchestra.config.schema import Group
from orchestra.core.errors import AgentFailed
from orchestra.core.text import count, one_line


async def vote(context: Context, group: Group, task: str) -> Outcome:
    return await ballot(context, group, task, needed=1)


async def ballot(context: Context, group: Group, task: str, needed: int) -> Outcome:
    question = prompt("vote", task=task)
    branches = await fan_out(context, [(member, question) for member in group.agents], rivals=True)
    by_answer: dict[str, list[Branch]] = defaultdict(list)
    for branch in branches:
        context.state.update(branch.outputs)
        if not branch.outcome.failed:
            by_answer[comparable(branch.outcome.text)].append(branch)
    # Of answers with as many votes, one that did the task comes first.
    camps = sorted(by_answer.values(), key=lambda camp: (-len(camp), camp[0].outcome.is_incomplete))
    tally = "; ".join(map(_describe, camps)) or "every agent failed"
    await context.announce(f"Votes: {tally}")

    winner = camps[0][0] if camps and len(camps[0]) >= needed else None
    for branch in branches:
        if branch is not winner:
            await keep(context, branch, f"The files of `{branch.id}`, which the vote did not pick.")
    if winner is None:
        raise AgentFailed(
            f"`{group.id}` reached no {'consensus' if needed > 1 else 'answer'}: it needs a quorum of"
            f" {needed} of {len(branches)}. Votes: {tally}."
        )
    await take(context, winner)
    return winner.outcome


def comparable(answer: str) -> str:
    """Letter case, spacing, emphasis, a full stop and the order of JSON keys make no difference."""
    try:
        value = json_in(answer) if answer.lstrip().startswith(("{", "[", "```")) else None
    except (ValueError, RecursionError):
        value = None
    text = answer if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)
    plain = " ".join(text.casefold().split())
    return plain.lstrip("*`\"'").rstrip("*`\"'.!") or plain


def _describe(camp: list[Branch]) -> str:
    voters = ", ".join(each.id for each in camp)
    return f'{count(len(camp), "vote")} for "{one_line(camp[0].outcome.text, 60)}" ({voters})'
