"""Running a task's held-back tests, each time in a fresh sandbox."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import SetupFailed
from orchestra.core.events import Note, typed
from orchestra.core.home import orchestra_home
from orchestra.core.notes import ProgressNote, WarningNote
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.text import count, one_line
from orchestra.evals.bench.contenders import alone
from orchestra.evals.bench.tasks import Task
from orchestra.evals.recordings import RECORDED, on_recording
from orchestra.evals.trials import prepare_trial
from orchestra.journal.store import new_id
from orchestra.models.recorded import RecordedModel
from orchestra.proof.commands import only_lints
from orchestra.proof.feedback import listed
from orchestra.proof.paths import is_test_file
from orchestra.proof.results import CheckRun
from orchestra.proof.run_checks import run_checks
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.runs.extensions import Extensions
from orchestra.runs.preflight import host_variables
from orchestra.runs.prepare import Prepared
from orchestra.runs.sandboxes import open_workspaces


async def conditions_of(task: Task, request: RunRequest, extensions: Extensions) -> Prepared:
    """The sandbox, setup and checks that a run of the task would have. It takes no key."""
    request = replace(request, repo=task.repository, base=task.base, goal=task.goal)
    extensions = replace(extensions, models={RECORDED: RecordedModel({})})
    return await prepare_trial(request, extensions, lambda team: on_recording(alone(team)))


def commands_for(conditions: Prepared) -> list[str]:
    """The checks, less those that only lint. A build stays, since tests may need what it makes."""
    return [each for each in conditions.spec.environment.checks if "build" in each or not only_lints(each)]


@asynccontextmanager
async def grader_for(
    task: Task, conditions: Prepared, say: Callable[[str], None] = lambda text: None
) -> AsyncIterator["Grader"]:
    """`say` hears of the slow steps, such as building an image."""

    def note(*args: Any) -> None:
        payload = typed(*args)  # TRANSITIONAL
        if isinstance(payload, ProgressNote | WarningNote):
            say(payload.text)

    home, name = orchestra_home(), f"bench-{new_id()}"
    repository = await asyncio.to_thread(Repository.open, task.repository, home)
    try:
        grader = Grader(task, conditions, CheckpointRepo(repository, home, name, task.base), note)
        try:
            yield grader
        finally:
            await grader.workspaces.close()
    finally:
        CheckpointRepo.remove(repository, home, name)


class Grader:
    def __init__(self, task: Task, conditions: Prepared, history: CheckpointRepo, note: Note) -> None:
        spec, team = conditions.spec, conditions.team
        variables = {**spec.environment.env, **host_variables(team), **conditions.env}
        self._task, self._conditions, self.history = task, conditions, history
        self._redact = Redactor([*secret_values(os.environ), *secret_values(variables)])
        environment, kind = replace(spec.environment, env=variables), spec.sandbox or "docker"
        self.workspaces = open_workspaces(
            history, environment, kind, team, self._redact, note, orchestra_home()
        )

    async def examine(self) -> Task:
        """The task, with the tests that tell its solution from its base. Raises `SetupFailed`.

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
            last_words = next(
                (run.problem or run.log[-200:] for run in after[0] if run.verdict == "failed"), ""
            )
            return replace(
                task, problem=one_line(f"the change makes no failing test pass here. {last_words}", 300)
            )
        kept = passing.intersection(*map(_passing, before))
        return replace(task, fail_to_pass=tuple(sorted(fixed)), pass_to_pass=tuple(sorted(kept)))

    async def faults_of(self, commit: str) -> str:
        """Why the files of a commit do not solve the task. Empty where they do."""
        task = self._task
        tested = await asyncio.to_thread(self._with_tests, commit)
        try:
            passing = _passing(*await self._run(tested))
            # A test that fails only now and then may have got through the examination.
            if passing.issuperset(task.fail_to_pass) and not passing.issuperset(task.pass_to_pass):
                passing |= _passing(*await self._run(tested))
        except SetupFailed:
            if set(self._changed(commit)).isdisjoint(self._conditions.spec.environment.dependency_files):
                raise
            return "the setup fails on the change"
        groups = {"not fixed": set(task.fail_to_pass) - passing, "broken": set(task.pass_to_pass) - passing}
        return "; ".join(
            f"{count(len(names), 'test')} {what}: {listed(sorted(names))}"
            for what, names in groups.items()
            if names
        )

    def true_change(self) -> str:
        """A commit of the solution without its tests."""
        return self.history.with_files_from(self._task.solution, self._task.base, self._task.test_files)

    def _with_tests(self, commit: str) -> str:
        """Whatever the team did to tests, or to their runner's settings, is undone."""
        task = self._task
        theirs = set(filter(is_test_file, self._changed(commit))) - set(self._changed(task.solution))
        return self.history.with_files_from(commit, task.solution, {*task.test_files, *theirs})

    def _changed(self, commit: str) -> list[str]:
        return [change.path for change in self.history.changes(self._task.base, commit)]

    async def _run(self, commit: str, times: int = 1) -> list[list[CheckRun]]:
        commands, timeout = commands_for(self._conditions), self._conditions.team.check_timeout
        runs = await run_checks(
            self.workspaces, commit, commands * times, timeout=timeout, redactor=self._redact
        )
        return [runs[start : start + len(commands)] for start in range(0, len(runs), len(commands))]


def _passing(runs: Sequence[CheckRun]) -> set[str]:
    """A command that reports no single tests counts as one."""
    whole = {run.command for run in runs if not run.tests and run.verdict == "passed"}
    return whole.union(*(run.passing for run in runs)).difference(*(run.failing for run in runs))
