"""Runs each side's definition of the checks on the other side's code."""

import asyncio
import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from orchestra.core.concurrency import together
from orchestra.proof.check_pool import CheckRunner
from orchestra.proof.commands import only_lints
from orchestra.proof.definitions import Definitions
from orchestra.proof.paths import is_pytest_module
from orchestra.proof.results import CheckRun
from orchestra.repo.checkpoints import CheckpointRepo

Runs = Mapping[str, CheckRun]


@dataclass(frozen=True)
class Crossings:
    """Results by command. `Comparison` says what each is."""

    new_on_base: Runs = field(default_factory=dict)
    old_on_head: Runs = field(default_factory=dict)
    old_settings: Runs = field(default_factory=dict)


@dataclass(frozen=True)
class Crosser:
    runner: CheckRunner
    history: CheckpointRepo
    base: str
    commit: str
    found: Definitions

    async def cross(self) -> Crossings:
        found, tests = self.found, [command for command in self.runner.commands if not only_lints(command)]
        old_settings = self._run("old-settings", found.settings, self.runner.commands)
        if found.tests:
            sides = (self._run(side, found.paths, tests) for side in ("new-tests", "old-tests"))
            return Crossings(*await together(*sides, old_settings))
        old = await old_settings
        failed = [command for command in tests if command in old and old[command].verdict == "failed"]
        return Crossings(await self._run("new-tests", found.paths, failed), old, old)

    async def confirm_fixes(self, crossings: Crossings, base: Runs, head: Runs) -> Crossings:
        """A new test module can patch the code for the others, so a fixed test has to pass without it."""
        old = crossings.old_on_head
        fixed = {
            command: (base[command].failing & run.passing) - set(old[command].tests if command in old else ())
            for command, run in head.items()
        }
        commands = [command for command, names in fixed.items() if names]
        if not commands or not self.found.tests or not all(map(is_pytest_module, self.found.paths)):
            return crossings
        modules = {posixpath.basename(name.partition("::")[0]) for names in fixed.values() for name in names}
        again = await self._run("old-tests", self.found.paths, commands, modules)
        return replace(crossings, old_on_head={**old, **again})

    async def _run(
        self, side: str, paths: Collection[str], commands: Collection[str], also: Collection[str] = ()
    ) -> Runs:
        """Where only pytest modules changed, just those run, and those whose file names are in `also`."""
        if not paths or not commands:
            return {}
        code, source = (self.base, self.commit) if side == "new-tests" else (self.commit, self.base)
        ignored = []
        if all(map(is_pytest_module, paths)):
            present = await asyncio.to_thread(self.history.files(source).paths)
            if not also and set(paths).isdisjoint(present):
                return {}
            others = (path for path in present if is_pytest_module(path) and path not in paths)
            ignored = [path for path in others if posixpath.basename(path) not in also]
        crossed = await asyncio.to_thread(self.found.crossed, self.history, code, source, paths)
        runs = await self.runner.run(side, crossed, commands, ignored=ignored)
        return {command: each for command, each in runs.items() if each.ran}


def without_running(base: Runs, head: Runs) -> Crossings:
    """Where only tests changed, the code is the same on both sides, so both crossings have been run."""
    tests = [command for command in head if not only_lints(command)]
    return Crossings(
        {each: head[each] for each in tests}, {each: base[each] for each in tests if base[each].ran}
    )
