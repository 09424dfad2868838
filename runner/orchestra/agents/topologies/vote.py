"""The `vote` topology."""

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
    """Have each member answer alone. The most frequent answer wins, with the files of the first to give it."""
    return await ballot(context, group, task, needed=1)


async def ballot(context: Context, group: Group, task: str, needed: int) -> Outcome:
    """Hold a vote, and fail unless the winning answer has at least `needed` votes."""
    question = prompt("vote", task=task)
    branches = await fan_out(context, [(member, question) for member in group.agents], rivals=True)
    by_answer: dict[str, list[Branch]] = defaultdict(list)
    for branch in branches:
        context.state.update(branch.outputs)
        if not branch.outcome.failed:
            by_answer[comparable(branch.outcome.text)].append(branch)
    # Of answers with as many votes, one that did the task comes first.
    ranked = sorted(by_answer.values(), key=lambda backers: (-len(backers), backers[0].outcome.is_incomplete))
    tally = "; ".join(map(_describe, ranked)) or "every agent failed"
    await context.announce(f"Votes: {tally}")

    winner = ranked[0][0] if ranked and len(ranked[0]) >= needed else None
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
    """Normalise an answer's letter case, spacing, emphasis, final full stop and order of JSON keys."""
    try:
        value = json_in(answer) if answer.lstrip().startswith(("{", "[", "```")) else None
    except (ValueError, RecursionError):
        value = None
    text = answer if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)
    plain = " ".join(text.casefold().split())
    return plain.lstrip("*`\"'").rstrip("*`\"'.!") or plain


def _describe(backers: list[Branch]) -> str:
    voters = ", ".join(branch.id for branch in backers)
    return f'{count(len(backers), "vote")} for "{one_line(backers[0].outcome.text, 60)}" ({voters})'
