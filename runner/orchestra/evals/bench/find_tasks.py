"""Finds benchmark tasks: changes whose tests fail before them and pass after."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import Problem, SetupFailed, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.text import count, encodable, one_line
from orchestra.evals.bench.grader import grader_for, grading_commands, prepare_grading
from orchestra.evals.bench.instances import InstanceRepositories, read_instances, with_named_tests
from orchestra.evals.bench.tasks import BenchTask
from orchestra.evals.shared_budget import run_concurrently
from orchestra.evals.storage import digest, folder_for, read_stored, write_stored
from orchestra.proof.paths import is_test_file
from orchestra.repo.log import changed_paths, past_commits
from orchestra.repo.repository import Repository

_PROSE = (".md", ".rst", ".txt", ".adoc")
_NO_TESTS = "no test command is set or detected"


@dataclass(frozen=True)
class TaskFinder:
    """Finds tasks in a repository's history or in a SWE-bench file, and caches what their tests show."""

    request: RunRequest
    extensions: Extensions
    jobs: int
    say: Callable[[str], None]
    fresh: bool = False
    _said: set[str] = field(default_factory=set, init=False)

    async def in_history(self, wanted: int, commits: int) -> list[BenchTask]:
        """Return up to `wanted` of the newest tasks among the last `commits` commits."""
        repository = await asyncio.to_thread(Repository.open, self.request.repo, orchestra_home())
        self.say(f"Looking for {count(wanted, 'task')} in the last {count(commits, 'commit')}")
        candidates = _candidates(repository, self.request.base or "HEAD", commits)
        seen: list[BenchTask] = []
        found: list[BenchTask] = []
        while batch := await asyncio.to_thread(list, islice(candidates, wanted - len(found))):
            # Oldest first: a sandbox's snapshot serves later commits, but never earlier ones.
            seen += reversed(await self._examine_all(batch[::-1]))
            found = [task for task in seen if not task.problem]
        if not found:
            raise UsageError(_why_none(seen, commits))
        if len(found) < wanted:
            self.say(f"Found only {count(len(found), 'task')}. A higher --commits looks further back.")
        return found

    async def in_file(
        self, path: Path, wanted: int | None, check: Callable[[BenchTask], Awaitable[None]]
    ) -> list[BenchTask]:
        """Return a task for each SWE-bench instance, even if its tests cannot judge it here.

        `check` is called with the first task before any test is run.
        """
        instances = (await asyncio.to_thread(read_instances, path))[:wanted]
        sources = await asyncio.to_thread(InstanceRepositories, self.request.repo)
        self.say(f"Finding the repositories of {count(len(instances), 'instance')}")
        tasks = [await asyncio.to_thread(sources.task_of, instance) for instance in instances]
        await check(tasks[0])
        return list(map(with_named_tests, await self._examine_all(tasks), instances))

    async def _examine_all(self, tasks: Sequence[BenchTask]) -> list[BenchTask]:
        examined: dict[str, BenchTask] = {}

        async def examine(task: BenchTask) -> None:
            examined[task.id] = task = task if task.problem else await self._examine(task)
            fixed = f"a task, with {count(len(task.fail_to_pass), 'test')} to fix"
            self.say(f"{task.id} {one_line(task.goal, 50)}: {task.problem or fixed}")

        await run_concurrently([partial(examine, task) for task in tasks], self.jobs)
        return [examined[task.id] for task in tasks]

    async def _examine(self, task: BenchTask) -> BenchTask:
        grading_run = await prepare_grading(task, self.request, self.extensions)
        for text in grading_run.warnings:
            self._say_once(f"Warning: {text}")
        if not grading_commands(grading_run):
            return replace(task, problem=_NO_TESTS)
        spec, team = grading_run.spec, grading_run.team
        key = digest(task, spec.environment, spec.sandbox, team.network, team.check_timeout, grading_run.env)
        path = folder_for("bench", task.repository) / f"task-{key}.json"
        with suppress(UsageError):
            if not self.fresh:
                return read_stored(BenchTask, path)
        try:
            async with grader_for(task, grading_run, self._say_once) as grader:
                task = await grader.examine()
        except SetupFailed as error:
            # Not stored, since a registry may only have been down.
            return replace(task, problem=f"its setup fails: {one_line(str(error)[-200:], 200)}")
        write_stored(path, task)
        return task

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)


def _candidates(repository: Repository, tip: str, commits: int) -> Iterator[BenchTask]:
    """Yield the commits that change both tests and code, newest first."""
    for commit in past_commits(repository, repository.resolve(tip), commits):
        paths = changed_paths(repository, commit.parent, commit.id)
        tests = tuple(filter(is_test_file, paths))
        if commit.message and tests and any(not path.endswith(_PROSE) for path in set(paths) - set(tests)):
            goal = encodable(commit.message)
            yield BenchTask(commit.id[:10], str(repository.root), commit.parent, goal, commit.id, tests)


def _why_none(seen: Sequence[BenchTask], commits: int) -> Problem:
    if not seen:
        cause = f"None of the last {commits} commits changes both tests and code."
        return Problem(cause, "Raise --commits, or in a shallow clone run `git fetch --unshallow`.")
    if all(task.problem == _NO_TESTS for task in seen):
        return Problem("No test command is set or detected.", "Give one with --check.")
    cause = (
        f"No task was found: {count(len(seen), 'commit')} changed tests and code, but none made a test pass."
    )
    return Problem(cause, "See that --setup and --check work on them, or raise --commits.")
