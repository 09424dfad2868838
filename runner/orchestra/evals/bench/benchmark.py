"""Runs every contender on every task, and scores them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from orchestra.config.schema import DEFAULT_BUDGET
from orchestra.core.extensions import Extensions
from orchestra.core.text import count, one_line
from orchestra.evals.bench.attempt import EMPTY_PATCH, TRUE_PATCH, AttemptRunner, grade_control
from orchestra.evals.bench.contenders import BASELINE, Contender
from orchestra.evals.bench.grader import prepare_grading
from orchestra.evals.bench.scores import Score, score
from orchestra.evals.bench.tasks import BenchAttempt, BenchTask
from orchestra.evals.eval_run import prepare_eval_run
from orchestra.evals.shared_budget import SharedBudget, require_prices, run_concurrently


@dataclass(frozen=True)
class BenchResult:
    """A benchmark's scores, with the tasks and attempts behind them."""

    scores: list[Score]
    tasks: list[BenchTask]
    attempts: list[BenchAttempt]


@dataclass
class Benchmark:
    """A benchmark of several contenders. The tests run with the settings of the first."""

    contenders: Sequence[Contender]
    extensions: Extensions
    jobs: int
    say: Callable[[str], None]
    _ended: int = field(default=0, init=False)

    async def run(
        self, tasks: Sequence[BenchTask], budget: float | None, *, fresh: bool = False
    ) -> BenchResult:
        """Make every attempt that is not stored yet. `budget` is for what this call spends."""
        shared = SharedBudget(DEFAULT_BUDGET if budget is None else budget, self.jobs)
        report = partial(self._report_progress, len(tasks) * len(self.contenders))
        runners: list[AttemptRunner] = []
        for task in tasks:
            grading_run = await prepare_grading(task, self.contenders[0].request, self.extensions)
            for contender in self.contenders:
                runners.append(
                    await AttemptRunner.of(task, grading_run, contender, self.extensions, report, fresh=fresh)
                )
        waiting = [runner for runner in runners if runner.attempt.outcome == "unfinished"]
        self._ended = len(runners) - len(waiting)
        self.say(f"{count(len(waiting), 'attempt')} to make; {self._ended} stored from before")
        await shared.run_all(waiting)
        attempts = [runner.attempt for runner in runners]
        baselines = {
            contender.model: contender.name for contender in self.contenders if contender.team == BASELINE
        }
        scores = [
            score(
                contender.name,
                attempts,
                None if contender.team == BASELINE else baselines.get(contender.model),
            )
            for contender in self.contenders
        ]
        return BenchResult(scores, list(tasks), attempts)

    async def check(self, budget: float | None, task: BenchTask | None = None) -> None:
        """Raise `UsageError` for a wrong team or a missing key, before the slow search for tasks."""
        for contender in self.contenders:
            request = contender.request_for(task) if task else replace(contender.own_request, goal="-")
            prepared = await prepare_eval_run(request, self.extensions, contender.change)
            await asyncio.to_thread(require_prices, prepared.team, budget, self.extensions)

    async def controls(self, tasks: Sequence[BenchTask]) -> BenchResult:
        """Grade the true patch and an empty one on each task, without calling a model.

        A sound task counts the first as solved, and the second as not.
        """
        pairs = [(task, name) for task in tasks for name in (TRUE_PATCH, EMPTY_PATCH)]
        attempts = [BenchAttempt(task.id, name, "unjudged", task.problem) for task, name in pairs]

        async def grade(index: int, task: BenchTask, name: str) -> None:
            if not task.problem:
                grading_run = await prepare_grading(task, self.contenders[0].request, self.extensions)
                attempts[index] = await grade_control(task, grading_run, name)
            self._report_progress(len(pairs), attempts[index])

        await run_concurrently([partial(grade, index, *pair) for index, pair in enumerate(pairs)], self.jobs)
        return BenchResult(
            [score(name, attempts) for name in (TRUE_PATCH, EMPTY_PATCH)], list(tasks), attempts
        )

    def _report_progress(self, total: int, attempt: BenchAttempt) -> None:
        self._ended += 1
        why = f" ({one_line(attempt.detail, 200)})" if attempt.detail else ""
        self.say(f"[{self._ended}/{total}] {attempt.task}, {attempt.contender}: {attempt.outcome}{why}")
