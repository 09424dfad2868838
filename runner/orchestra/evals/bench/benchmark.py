"""Every contender at every task."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from orchestra.config.schema import DEFAULT_BUDGET
from orchestra.core.text import count, one_line
from orchestra.evals.bench.attempt import EMPTY_PATCH, TRUE_PATCH, AttemptRunner, control
from orchestra.evals.bench.contenders import BASELINE, Contender
from orchestra.evals.bench.grader import conditions_of
from orchestra.evals.bench.scores import Score, score
from orchestra.evals.bench.tasks import Attempt, Task
from orchestra.evals.shared_budget import SharedBudget, require_prices, run_concurrently
from orchestra.evals.trials import prepare_trial
from orchestra.runs.extensions import Extensions


@dataclass(frozen=True)
class BenchResult:
    scores: list[Score]
    tasks: list[Task]
    attempts: list[Attempt]


@dataclass
class Benchmark:
    """The tests run with the settings of the first contender."""

    contenders: Sequence[Contender]
    extensions: Extensions
    jobs: int
    say: Callable[[str], None]
    _ended: int = field(default=0, init=False)

    async def run(self, tasks: Sequence[Task], budget: float | None, *, fresh: bool = False) -> BenchResult:
        """Carries on from whatever an earlier one stored. `budget` is for what this call spends."""
        allowance = SharedBudget(DEFAULT_BUDGET if budget is None else budget, self.jobs)
        tell = partial(self._tell, len(tasks) * len(self.contenders))
        entries: list[AttemptRunner] = []
        for task in tasks:
            conditions = await conditions_of(task, self.contenders[0].request, self.extensions)
            for each in self.contenders:
                entries.append(
                    await AttemptRunner.of(task, conditions, each, self.extensions, tell, fresh=fresh)
                )
        waiting = [each for each in entries if each.attempt.outcome == "unfinished"]
        self._ended = len(entries) - len(waiting)
        self.say(f"{count(len(waiting), 'attempt')} to make; {self._ended} stored from before")
        await allowance.spread(waiting)
        attempts = [each.attempt for each in entries]
        baselines = {each.model: each.name for each in self.contenders if each.team == BASELINE}
        scores = [
            score(each.name, attempts, None if each.team == BASELINE else baselines.get(each.model))
            for each in self.contenders
        ]
        return BenchResult(scores, list(tasks), attempts)

    async def check(self, budget: float | None, task: Task | None = None) -> None:
        """Raises `UsageError` for a team or a key that is wrong, before the slow search for tasks."""
        for each in self.contenders:
            request = each.request_for(task) if task else replace(each.request, goal="-")
            prepared = await prepare_trial(request, self.extensions, each.change)
            await asyncio.to_thread(require_prices, prepared.team, budget, self.extensions)

    async def controls(self, tasks: Sequence[Task]) -> BenchResult:
        """Calls no model. Sound tasks score the true patch as solved, and an empty one as not."""
        pairs = [(task, name) for task in tasks for name in (TRUE_PATCH, EMPTY_PATCH)]
        attempts = [Attempt(task.id, name, "unjudged", task.problem) for task, name in pairs]

        async def judge(index: int, task: Task, name: str) -> None:
            if not task.problem:
                conditions = await conditions_of(task, self.contenders[0].request, self.extensions)
                attempts[index] = await control(task, conditions, name)
            self._tell(len(pairs), attempts[index])

        await run_concurrently([partial(judge, index, *pair) for index, pair in enumerate(pairs)], self.jobs)
        return BenchResult(
            [score(name, attempts) for name in (TRUE_PATCH, EMPTY_PATCH)], list(tasks), attempts
        )

    def _tell(self, total: int, attempt: Attempt) -> None:
        self._ended += 1
        why = f" ({one_line(attempt.detail, 200)})" if attempt.detail else ""
        self.say(f"[{self._ended}/{total}] {attempt.task}, {attempt.contender}: {attempt.outcome}{why}")
