"""Asks a judge for a score from 0 to 1, and reads the score from its answer."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from orchestra.agents.context import Context, Member
from orchestra.agents.control_tools import FinalTool
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.reply_errors import json_in
from orchestra.core.errors import AgentFailed, ToolError

_NUMBER = r"(\d*\.?\d+)(?![\d,]*\d|\.\d|\s*(?:/|%|out of))"
_STATED = re.compile(
    rf"\A\s*{_NUMBER}\s*\Z"
    rf"""|\b(?:overall_?|final_?|total_?)?score\b[\s:=*"']*(?:is |of )?{_NUMBER}"""
    # Not "Overall: 1 test is missing".
    rf"""|\boverall[*"']*\s*[:=][\s*"']*{_NUMBER}(?![ \t]*\w)""",
    re.I,
)
_KEYS = ("score", "overall", "overallscore", "finalscore", "totalscore", "scores")


def give_score(score: float, feedback: str) -> Outcome:
    """End your turn with a score from 0 (useless) to 1 (nothing to improve), and say what must change."""
    if not 0 <= score <= 1:
        raise ToolError("`score` must be from 0 to 1.")
    return Outcome(f"Score: {score:g}\n\n{feedback}", signal="give_score", details={"score": score})


async def judge_work(context: Context, judge: Member, task: str, work: str) -> tuple[float, str]:
    """Return the judge's score and feedback. A judge that fails with `on_error: continue` scores 0."""
    invocation = replace(context, controls=()).seat(judge, controls=[FinalTool(give_score)])
    question = prompt("judge", task=task, work=work)
    for ask in (question, f"That held no score from 0 to 1.\n\n{question}"):
        outcome = await invocation.give(ask)
        score = 0.0 if outcome.failed else outcome.details.get("score", stated_score(outcome.text))
        if score is not None:
            return score, outcome.text
    raise AgentFailed(f"The judge `{judge.id}` gave no score from 0 to 1, though asked twice.")


def stated_score(text: str) -> float | None:
    """Return the score that an answer states in JSON or in words. None if it states none, or several."""
    scores = _scores_in_words(text)
    with suppress(ValueError, RecursionError):
        if isinstance(answer := json_in(text), dict):
            # A `score` further down is that of one criterion.
            words = "\n".join(f"{key}: {value}" for key, value in answer.items() if isinstance(value, str))
            scores = _scores_in(answer) or _scores_in_words(words)
    return min(scores) if len(scores) == 1 and 0 <= min(scores) <= 1 else None


def _scores_in_words(text: str) -> set[float]:
    return {float("".join(groups)) for groups in _STATED.findall(text)}


def _scores_in(answer: dict[str, Any]) -> set[float]:
    """Return the value of the first key that holds an overall score, as a set of at most one."""
    values = {re.sub(r"[\s_-]", "", key.lower()): value for key, value in answer.items()}
    if len(values) == 1 and isinstance(wrapped := next(iter(values.values())), dict):
        return _scores_in(wrapped)
    for value in map(values.get, _KEYS):
        if isinstance(value, dict) and (scores := _scores_in(value)):
            return scores
        with suppress(ValueError):
            return {float(str(value))}
    return set()
