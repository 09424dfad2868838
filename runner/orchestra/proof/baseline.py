"""Runs the checks on the base, in the background while the team works."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from orchestra.proof.cache import BaseCache
from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.results import CheckRun


class Baseline:
    """The base's results. A failure counts only once it has been seen twice, in two sandboxes."""

    def __init__(
        self, runner: CheckRunner, commit: str, cache: BaseCache, setup_failed: Callable[[], bool]
    ) -> None:
        self._setup_failed = setup_failed
        self._runner = runner
        self._commit = commit
        self._cache = cache
        self._task: asyncio.Task[dict[str, CheckRun]] | None = None

    def start(self) -> asyncio.Task[dict[str, CheckRun]]:
        self._task = self._task or asyncio.create_task(self._load_or_run())
        return self._task

    async def results(self) -> dict[str, CheckRun]:
        return await asyncio.shield(self.start())

    def known(self) -> dict[str, CheckRun] | None:
        """Return the results, if they can be had without waiting."""
        if not (task := self._task):
            return self._cache.load()
        return task.result() if task.done() and not task.cancelled() and not task.exception() else None

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _load_or_run(self) -> dict[str, CheckRun]:
        if cached := await asyncio.to_thread(self._cache.load):
            return cached
        runs = await asyncio.to_thread(self._cache.first_run.load) or await self._runner.run(
            "base", self._commit
        )
        failed = {
            command: run
            for command, run in runs.items()
            if run.exit_code is not None and run.verdict == "failed"
        }
        chosen = {command: run.failing for command, run in failed.items() if run.failing}
        alone = await self._runner.run("base-alone", self._commit, chosen, alone=chosen, watch=True)
        unsure = [command for command, run in failed.items() if not _confirms(alone.get(command), run)]
        again = await self._runner.run("base-again", self._commit, unsure, watch=True)
        for command, run in failed.items():
            runs[command] = _seen_twice(run, again.get(command) or alone[command], alone.get(command))
        finished = all(run.exit_code is not None for run in (*runs.values(), *again.values()))
        if finished and not self._setup_failed():
            await asyncio.to_thread(self._cache.save, runs)
        return runs


def _confirms(second: CheckRun | None, first: CheckRun) -> bool:
    """Return whether the second run repeats every failure of the first, with the same error.

    A test may fail alone for another reason, such as a module that only other tests import.
    """
    if second is None or not first.failing <= second.failing:
        return False
    return all(first.error(name).signature == second.error(name).signature for name in first.failing)


def _seen_twice(first: CheckRun, second: CheckRun, alone: CheckRun | None) -> CheckRun:
    """Return the first run with only the failures that the second repeats. The others are flaky."""
    if not first.failing:
        return replace(second, flaky=(first.command,)) if second.verdict == "passed" else first
    by_chance = (first.failing & second.passing) | (first.passing & second.failing)
    failing = first.failing - by_chance
    run = replace(
        first,
        tests=first.tests | dict.fromkeys(by_chance, "passed"),
        flaky=tuple(sorted(by_chance)),
        errors={name: first.error(name).explained_by(second.error(name)) for name in failing},
        varying=frozenset(
            name
            for name in failing & second.failing
            if first.error(name).signature != second.error(name).signature
        ),
        # A runner that cannot run tests apart has run them all, and so has shown nothing of the kind.
        pass_alone=frozenset(failing & alone.passing if alone and not first.passing & alone.passing else ()),
    )
    return run if failing or first.problem else replace(run, exit_code=0)
