"""`--attempts`: the whole team tries the goal several times side by side, and the best attempt wins."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestra.agents.context import Context
from orchestra.agents.control_tools import FinalTool
from orchestra.agents.outcome import Outcome
from orchestra.agents.parallel_work import Branch, drop, fan_out, keep, take
from orchestra.agents.prompt_files import prompt
from orchestra.config.schema import Team
from orchestra.core.errors import AgentFailed, ToolError
from orchestra.core.proof import Evidence, EvidenceLevel, Proof
from orchestra.core.text import clip, one_line

_MAX_SHOWN = 100_000
# An untested change comes before one to documents alone, which is the cheaper way to look finished.
_STRONGEST_FIRST: tuple[EvidenceLevel, ...] = (
    "proven",
    "partial",
    "covered",
    "unknown",
    "untested",
    "no_code",
)


@dataclass(frozen=True)
class _Attempt:
    number: int
    team: Team
    branch: Branch
    proof: Proof | None
    lines: int

    @property
    def faults(self) -> dict[str, int]:
        """How much each reason to lose applies. The gravest comes first, so the lowest values win."""
        outcome, flags = self.branch.outcome, self.proof.flags if self.proof else ()
        # A run stored under the first rules must pick the same winner when it is resumed.
        is_current = self.branch.invocation.context.services.verdict_version > 1
        weighed = flags if is_current else ()
        evidence = self.proof.evidence if self.proof and is_current else Evidence()
        return {
            "it did not finish": outcome.failed,
            "it said that it was blocked": outcome.outcome == "blocked",
            "it changed nothing": not self.lines,
            "it said that some of the goal is left": outcome.outcome == "partial",
            "its checks failed": bool(self.proof and self.proof.passed is False),
            "it holds a secret or changes a protected path": any(flag.blocks_push for flag in flags),
            "it weakens a test or a check": any(flag.is_weakening for flag in weighed),
            "more is in doubt about it": sum(flag.casts_doubt for flag in weighed),
            "no test tells its change from the base": not evidence.tests,
            "its tests show less about its change": _STRONGEST_FIRST.index(evidence.level),
            "it has more flags": len(flags),
        }

    @property
    def rank(self) -> tuple[int, ...]:
        return tuple(self.faults.values())

    def __str__(self) -> str:
        worker = next((agent for agent in self.team.all_agents() if agent.engine), None)
        parts = [worker.engine, worker.model] if worker else [self.team.model]
        name = " on ".join(filter(None, parts))
        return f"attempt {self.number}" + (f" ({name})" if name else "")


def teams_for(team: Team, attempts: int, models: Sequence[str], engines: Sequence[str] = ()) -> list[Team]:
    """Return a team for each attempt, with the pairs of `engines` and `models` assigned in turn."""
    from orchestra.config.engines import variants

    kinds = [variant.applied_to(team) for variant in variants(engines, models)]
    return [kinds[index % len(kinds)] for index in range(attempts)]


async def best_attempt(context: Context, teams: Sequence[Team], task: str) -> tuple[Team, Outcome]:
    """Give the task to all the teams at once, take the best one's files, and return it with its outcome.

    The work of the others is kept under refs. Raises `AgentFailed` if every attempt fails.
    """
    # The run's budget already covers every attempt together.
    members = [
        team.model_copy(update={"id": f"attempt-{number}", "max_budget": None})
        for number, team in enumerate(teams, 1)
    ]
    branches = await fan_out(context, [(member, task) for member in members], may_fail=True, rivals=True)
    attempts = [await _examine(index + 1, teams[index], branch) for index, branch in enumerate(branches)]
    least = min(attempt.rank for attempt in attempts)
    best = [attempt for attempt in attempts if attempt.rank == least]
    if best[0].branch.outcome.failed:
        for attempt in attempts:
            await keep(context, attempt.branch, f"The unfinished work of {attempt}.")
        reasons = " ".join(dict.fromkeys(attempt.branch.outcome.text for attempt in attempts))
        raise AgentFailed(f"Every attempt failed. {reasons}")

    winner, tie_break = await _break_tie(context, best, task)
    await context.announce(f"Picked {winner}")
    for attempt in attempts:
        if attempt is not winner:
            why = next((text for text, own in attempt.faults.items() if own > winner.faults[text]), tie_break)
            reason = f"Picked {winner} over {attempt}: {why}."
            if not await keep(context, attempt.branch, reason):
                await context.announce(reason)
    await take(context, winner.branch)
    return winner.team, winner.branch.outcome


async def _examine(number: int, team: Team, branch: Branch) -> _Attempt:
    """Check one attempt's change and measure its size.

    Call this for one attempt at a time: checks side by side would compete for the processors, and each would
    check the base again.
    """
    context = branch.invocation.context
    if not branch.commit or branch.outcome.failed:
        return _Attempt(number, team, branch, None, 0)
    changes = await asyncio.to_thread(context.services.checkpoints.changes, branch.start, branch.commit)
    lines = sum(max(1, change.added_lines + change.removed_lines) for change in changes)
    return _Attempt(number, team, branch, await context.check(branch.commit) if changes else None, lines)


async def _break_tie(context: Context, tied: Sequence[_Attempt], task: str) -> tuple[_Attempt, str]:
    """Return the attempt that the team's judge picks, or else the smallest, with the reason why the others
    lost.
    """
    by_number, team = {attempt.number: attempt for attempt in tied}, context.services.team

    def pick_attempt(attempt: int, reason: str) -> Outcome:
        """End your turn with the number of the best attempt."""
        if attempt not in by_number:
            raise ToolError(f"Choose from: {', '.join(map(str, by_number))}.")
        return Outcome(reason, signal="pick_attempt", details={"attempt": attempt})

    if team.judge and len(tied) > 1:
        shown = [await _show(context, attempt, _MAX_SHOWN // len(tied)) for attempt in tied]
        question = prompt("pick", task=task, attempts="\n\n".join(shown))
        judge_context = replace(context, controls=(FinalTool(pick_attempt),))
        (judge,) = await fan_out(
            judge_context, [(team.member(team.judge), question)], may_fail=True, rivals=True
        )
        drop(context, judge)
        if judge.outcome.signal:
            reason = one_line(judge.outcome.text, 300)
            return by_number[judge.outcome.details["attempt"]], f'the judge said "{reason}"'
        await context.announce("The judge picked no attempt, so the smaller diff decides.", warning=True)
    return min(tied, key=lambda attempt: attempt.lines), "its diff is no smaller"


async def _show(context: Context, attempt: _Attempt, room: int) -> str:
    """Return an attempt's report and diff for the judge, in about `room` characters."""
    branch, checkpoints = attempt.branch, context.services.checkpoints
    patch = await asyncio.to_thread(checkpoints.patch, branch.start, branch.commit) if branch.commit else b""
    report, diff = clip(branch.outcome.text, room // 4), clip(patch.decode(errors="replace"), room * 3 // 4)
    return f"# Attempt {attempt.number}\n\n{report}\n\n{diff}"
