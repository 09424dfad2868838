"""One contender's attempt at one task. It is stored at each stage, so that nothing is paid for twice."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.evals.bench.contenders import Contender
from orchestra.evals.bench.grader import grader_for
from orchestra.evals.bench.tasks import Attempt, Task
from orchestra.evals.results import total_cost
from orchestra.evals.shared_budget import Share, routes_of
from orchestra.evals.storage import digest, folder_for, read_stored, write_stored
from orchestra.evals.trials import EvalRun, prepare_trial
from orchestra.records.run_branch import history_of, patch_of
from orchestra.repo.repository import Repository
from orchestra.runs.extensions import Extensions
from orchestra.runs.prepare import Prepared

TRUE_PATCH, EMPTY_PATCH = "the true patch", "an empty patch"


@dataclass
class AttemptRunner:
    task: Task
    conditions: Prepared
    trial: EvalRun
    path: Path
    attempt: Attempt
    on_end: Callable[[Attempt], None]

    @classmethod
    async def of(
        cls,
        task: Task,
        conditions: Prepared,
        contender: Contender,
        extensions: Extensions,
        on_end: Callable[[Attempt], None],
        *,
        fresh: bool,
    ) -> "AttemptRunner":
        """Finds an earlier attempt with the same task, team and settings. Raises `UsageError`."""
        prepared = await prepare_trial(contender.request_for(task), extensions, contender.change)
        spec = prepared.spec
        # With no model named, the keys at hand choose one.
        models = [route.name for route in await asyncio.to_thread(routes_of, prepared.team, extensions)]
        key = digest(task, contender.name, models, spec.team, spec.guidance, spec.environment, prepared.env)
        path = folder_for("bench", task.repository) / f"attempt-{key}.json"
        attempt = Attempt(task.id, contender.name, detail="It was not started.")
        with suppress(UsageError):
            attempt = attempt if fresh else read_stored(Attempt, path)
        repository = await asyncio.to_thread(Repository.open, task.repository, orchestra_home())
        trial = EvalRun(prepared, extensions, repository.git_dir, attempt.run_id or "")
        return cls(task, conditions, trial, path, replace(attempt, run_id=trial.id), on_end)

    async def __call__(self, share: Share) -> None:
        write_stored(self.path, self.attempt)
        try:
            await self.trial.run(share)
            await self._judge()
        except OrchestraError as error:
            share.wait_for_more(error)
            self.attempt = replace(self.attempt, detail=describe(error))
        seconds = round(self.trial.run_state.seconds, 3) if self.trial.events else 0
        self.attempt = replace(self.attempt, cost_usd=total_cost(self.trial.costs), seconds=seconds)
        write_stored(self.path, self.attempt)
        self.on_end(self.attempt)

    async def _judge(self) -> None:
        run_state, home = self.trial.run_state, orchestra_home()
        patch = (await asyncio.to_thread(patch_of, self.trial.events, home)).decode(errors="replace")
        self.attempt = replace(
            self.attempt, claimed=run_state.status is Status.SUCCEEDED and bool(run_state.head)
        )
        if self.task.problem:
            self.attempt = replace(self.attempt, outcome="unjudged", detail=self.task.problem, patch=patch)
            return
        faults = "nothing was changed"
        if run_state.head:
            async with grader_for(self.task, self.conditions) as grader:
                await asyncio.to_thread(grader.history.copy_in, run_state.head, history_of(run_state, home))
                faults = await grader.faults_of(run_state.head)
        detail = f"{faults}. {run_state.reason}".strip() if faults else ""
        if run_state.status is Status.INCOMPLETE:
            detail = f"{detail} The run ended as incomplete.".strip()
        self.attempt = replace(
            self.attempt, outcome="unsolved" if faults else "solved", detail=detail, patch=patch
        )


async def control(task: Task, conditions: Prepared, name: str) -> Attempt:
    """Judges the true patch, or an empty one, exactly as a team's would be."""
    async with grader_for(task, conditions) as grader:
        commit = await asyncio.to_thread(grader.true_change) if name == TRUE_PATCH else task.base
        faults = await grader.faults_of(commit)
    return Attempt(task.id, name, "unsolved" if faults else "solved", faults)
