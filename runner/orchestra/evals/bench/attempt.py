"""Runs and grades one contender's attempt at one task. Each stage is stored, so nothing is paid for twice."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.evals.bench.contenders import Contender
from orchestra.evals.bench.grader import grader_for
from orchestra.evals.bench.tasks import BenchAttempt, BenchTask
from orchestra.evals.eval_run import EvalRun, prepare_eval_run
from orchestra.evals.results import total_cost
from orchestra.evals.shared_budget import Share, routes_of
from orchestra.evals.storage import digest, folder_for, read_stored, write_stored
from orchestra.records.run_branch import history_of, patch_of
from orchestra.repo.repository import Repository
from orchestra.runs.prepare import Prepared

TRUE_PATCH, EMPTY_PATCH = "the true patch", "an empty patch"


@dataclass
class AttemptRunner:
    """Makes one attempt. Awaiting a call to it runs the team, grades the change and sets `attempt`."""

    task: BenchTask
    grading_run: Prepared
    eval_run: EvalRun
    path: Path
    attempt: BenchAttempt
    on_end: Callable[[BenchAttempt], None]

    @classmethod
    async def of(
        cls,
        task: BenchTask,
        grading_run: Prepared,
        contender: Contender,
        extensions: Extensions,
        on_end: Callable[[BenchAttempt], None],
        *,
        fresh: bool,
    ) -> "AttemptRunner":
        """Prepare an attempt, or find an earlier one with the same task, team and settings.

        Raises `UsageError`.
        """
        prepared = await prepare_eval_run(contender.request_for(task), extensions, contender.change)
        spec = prepared.spec
        # If no model is named, the keys that are set decide which is used.
        models = [route.name for route in await asyncio.to_thread(routes_of, prepared.team, extensions)]
        key = digest(task, contender.name, models, spec.team, spec.guidance, spec.environment, prepared.env)
        path = folder_for("bench", task.repository) / f"attempt-{key}.json"
        attempt = BenchAttempt(task.id, contender.name, detail="It was not started.")
        with suppress(UsageError):
            attempt = attempt if fresh else read_stored(BenchAttempt, path)
        repository = await asyncio.to_thread(Repository.open, task.repository, orchestra_home())
        eval_run = EvalRun(prepared, extensions, repository.git_dir, attempt.run_id or "")
        return cls(task, grading_run, eval_run, path, replace(attempt, run_id=eval_run.id), on_end)

    async def __call__(self, allocation: Share) -> None:
        write_stored(self.path, self.attempt)
        try:
            await self.eval_run.run(allocation)
            await self._grade()
        except OrchestraError as error:
            allocation.requeue_if_short(error)
            self.attempt = replace(self.attempt, detail=describe(error))
        seconds = round(self.eval_run.run_state.seconds, 3) if self.eval_run.events else 0
        self.attempt = replace(self.attempt, cost_usd=total_cost(self.eval_run.costs), seconds=seconds)
        write_stored(self.path, self.attempt)
        self.on_end(self.attempt)

    async def _grade(self) -> None:
        run_state, home = self.eval_run.run_state, orchestra_home()
        patch = (await asyncio.to_thread(patch_of, self.eval_run.events, home)).decode(errors="replace")
        self.attempt = replace(
            self.attempt, claimed=run_state.status is Status.SUCCEEDED and bool(run_state.head)
        )
        if self.task.problem:
            self.attempt = replace(self.attempt, outcome="unjudged", detail=self.task.problem, patch=patch)
            return
        failures = "nothing was changed"
        if run_state.head:
            async with grader_for(self.task, self.grading_run) as grader:
                await asyncio.to_thread(
                    grader.checkpoints.copy_in, run_state.head, history_of(run_state, home)
                )
                failures = await grader.failures_of(run_state.head)
        detail = f"{failures}. {run_state.reason}".strip() if failures else ""
        if run_state.status is Status.INCOMPLETE:
            detail = f"{detail} The run ended as incomplete.".strip()
        self.attempt = replace(
            self.attempt, outcome="unsolved" if failures else "solved", detail=detail, patch=patch
        )


async def grade_control(task: BenchTask, grading_run: Prepared, name: str) -> BenchAttempt:
    """Grade the true patch, or an empty one, exactly as a team's change would be."""
    async with grader_for(task, grading_run) as grader:
        commit = await asyncio.to_thread(grader.true_change) if name == TRUE_PATCH else task.base
        failures = await grader.failures_of(commit)
    return BenchAttempt(task.id, name, "unsolved" if failures else "solved", failures)
