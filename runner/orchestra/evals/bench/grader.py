"""Runs a task's held-back tests, each time in a fresh sandbox."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import SetupFailed
from orchestra.core.events import Note
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.notes import ProgressNote, WarningNote
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.text import count, one_line
from orchestra.evals.bench.contenders import baseline_team
from orchestra.evals.bench.tasks import BenchTask
from orchestra.evals.eval_run import prepare_eval_run
from orchestra.evals.recordings import RECORDED, with_recorded_model
from orchestra.journal.store import new_id
from orchestra.models.recorded import RecordedModel
from orchestra.proof.commands import only_lints
from orchestra.proof.feedback import listed
from orchestra.proof.paths import is_test_file
from orchestra.proof.results import CheckRun
from orchestra.proof.run_checks import run_checks
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.runs.prepare import Prepared
from orchestra.runs.resources import host_variables, open_workspaces


async def prepare_grading(task: BenchTask, request: RunRequest, extensions: Extensions) -> Prepared:
    """Return a prepared run with the sandbox, setup and checks of the task. It needs no key."""
    request = replace(request, repo=task.repository, base=task.base, goal=task.goal)
    extensions = replace(extensions, models={RECORDED: RecordedModel({})})
    return await prepare_eval_run(request, extensions, lambda team: with_recorded_model(baseline_team(team)))


def grading_commands(grading_run: Prepared) -> list[str]:
    """Return the checks, without those that only lint. A build stays, since tests may need it."""
    return [
        command
        for command in grading_run.spec.environment.checks
        if "build" in command or not only_lints(command)
    ]


@asynccontextmanager
async def grader_for(
    task: BenchTask, grading_run: Prepared, say: Callable[[str], None] = lambda text: None
) -> AsyncIterator["Grader"]:
    """Yield a `Grader` for a task, and clean up after it.

    `say` is told of slow steps, such as an image build.
    """

    def note(payload: Payload) -> None:
        if isinstance(payload, ProgressNote | WarningNote):
            say(payload.text)

    home, name = orchestra_home(), f"bench-{new_id()}"
    repository = await asyncio.to_thread(Repository.open, task.repository, home)
    try:
        grader = Grader(task, grading_run, CheckpointRepo(repository, home, name, task.base), note)
        try:
            yield grader
        finally:
            await grader.workspaces.close()
    finally:
        CheckpointRepo.remove(repository, home, name)


class Grader:
    """Finds the tests that decide a task, and runs them on a change."""

    def __init__(
        self, task: BenchTask, grading_run: Prepared, checkpoints: CheckpointRepo, note: Note
    ) -> None:
        spec, team = grading_run.spec, grading_run.team
        variables = {**spec.environment.env, **host_variables(team), **grading_run.env}
        self._task, self._grading_run, self.checkpoints = task, grading_run, checkpoints
        self._redact = Redactor([*secret_values(os.environ), *secret_values(variables)])
        environment, kind = replace(spec.environment, env=variables), spec.sandbox or "docker"
        self.workspaces = open_workspaces(
            checkpoints, environment, kind, team, self._redact, note, orchestra_home()
        )

    async def examine(self) -> BenchTask:
        """Return the task with the tests that tell its solution from its base. Raises `SetupFailed`.

        Each side runs twice, and a test whose result changes is left out.
        """
        task = self._task
        before = await self._run(await asyncio.to_thread(self._with_tests, task.base), times=2)
        if any(all(run.verdict == "passed" for run in runs) for runs in before):
            return replace(task, problem="its tests pass without the change")
        after = await self._run(task.solution, times=2)
        passing = set.intersection(*map(_passing, after))
        skipped = {name for runs in before for run in runs for name in run.having("skipped")}
        fixed = passing.difference(*map(_passing, before), skipped)
        if not fixed:
            failure = next((run.problem or run.log[-200:] for run in after[0] if run.verdict == "failed"), "")
            return replace(
                task, problem=one_line(f"the change makes no failing test pass here. {failure}", 300)
            )
        kept = passing.intersection(*map(_passing, before))
        return replace(task, fail_to_pass=tuple(sorted(fixed)), pass_to_pass=tuple(sorted(kept)))

    async def failures_of(self, commit: str) -> str:
        """Return why a commit does not solve the task, or an empty string if it does."""
        task = self._task
        tested = await asyncio.to_thread(self._with_tests, commit)
        try:
            passing = _passing(*await self._run(tested))
            # A test that fails only now and then may have got through the examination.
            if passing.issuperset(task.fail_to_pass) and not passing.issuperset(task.pass_to_pass):
                passing |= _passing(*await self._run(tested))
        except SetupFailed:
            if set(self._changed(commit)).isdisjoint(self._grading_run.spec.environment.dependency_files):
                raise
            return "the setup fails on the change"
        groups = {"not fixed": set(task.fail_to_pass) - passing, "broken": set(task.pass_to_pass) - passing}
        return "; ".join(
            f"{count(len(names), 'test')} {what}: {listed(sorted(names))}"
            for what, names in groups.items()
            if names
        )

    def true_change(self) -> str:
        """Return a commit of the solution without its tests."""
        return self.checkpoints.with_files_from(self._task.solution, self._task.base, self._task.test_files)

    def _with_tests(self, commit: str) -> str:
        """Return the commit with the task's tests, undoing the team's changes to tests and their settings."""
        task = self._task
        theirs = set(filter(is_test_file, self._changed(commit))) - set(self._changed(task.solution))
        return self.checkpoints.with_files_from(commit, task.solution, {*task.test_files, *theirs})

    def _changed(self, commit: str) -> list[str]:
        return [change.path for change in self.checkpoints.changes(self._task.base, commit)]

    async def _run(self, commit: str, times: int = 1) -> list[list[CheckRun]]:
        commands, timeout = grading_commands(self._grading_run), self._grading_run.team.check_timeout
        runs = await run_checks(
            self.workspaces, commit, commands * times, timeout=timeout, redactor=self._redact
        )
        return [runs[start : start + len(commands)] for start in range(0, len(runs), len(commands))]


def _passing(runs: Sequence[CheckRun]) -> set[str]:
    """Return the names of the tests that passed. A command that reports no single tests counts as one."""
    whole = {run.command for run in runs if not run.tests and run.verdict == "passed"}
    return whole.union(*(run.passing for run in runs)).difference(*(run.failing for run in runs))
