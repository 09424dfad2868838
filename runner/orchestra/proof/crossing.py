"""Runs each side's definition of the checks on the other side's code."""

import asyncio
import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from orchestra.core.concurrency import together
from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.commands import only_lints
from orchestra.proof.definitions import Definitions
from orchestra.proof.paths import is_pytest_module
from orchestra.proof.results import CheckRun
from orchestra.repo.checkpoints import CheckpointRepo

Runs = Mapping[str, CheckRun]


@dataclass(frozen=True)
class Crossings:
    """The results of the crossings, by command. The fields of `Comparison` say what each is."""

    new_on_base: Runs = field(default_factory=dict)
    old_on_head: Runs = field(default_factory=dict)
    old_settings: Runs = field(default_factory=dict)


@dataclass(frozen=True)
class Crosser:
    """Builds the commits that mix one side's code with the other's tests, and runs the checks on them."""

    runner: CheckRunner
    checkpoints: CheckpointRepo
    base: str
    commit: str
    found: Definitions
    changed: frozenset[str]

    @property
    def _only_tests_changed(self) -> bool:
        return self.found.tests - self.found.in_part == self.changed

    async def cross(self) -> Crossings:
        """Run the crossings that can start before the base's and the change's own results are known."""
        if self._only_tests_changed:
            return Crossings()
        found, tests = self.found, [command for command in self.runner.commands if not only_lints(command)]
        old_settings = self._run("old-settings", found.settings, self.runner.commands)
        if found.tests:
            sides = (self._run(side, found.paths, tests) for side in ("new-tests", "old-tests"))
            return Crossings(*await together(*sides, old_settings))
        old = await old_settings
        failed = [command for command in tests if command in old and old[command].verdict == "failed"]
        return Crossings(await self._run("new-tests", found.paths, failed), old, old)

    async def complete(self, crossings: Crossings, base: Runs, head: Runs) -> Crossings:
        """Add to the result of `cross` what depends on the base's and the change's own results."""
        if self._only_tests_changed:
            return _without_running(base, head)
        return await self._confirm_fixes(crossings, base, head)

    async def _confirm_fixes(self, crossings: Crossings, base: Runs, head: Runs) -> Crossings:
        """Run the fixed tests without the new test modules, since one of those can patch the code for them."""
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
        """Run one crossing. Where only pytest modules changed, just those run, and those named in `also`."""
        if not paths or not commands:
            return {}
        code, source = (self.base, self.commit) if side == "new-tests" else (self.commit, self.base)
        ignored = []
        if all(map(is_pytest_module, paths)):
            present = await asyncio.to_thread(self.checkpoints.files(source).paths)
            if not also and set(paths).isdisjoint(present):
                return {}
            others = (path for path in present if is_pytest_module(path) and path not in paths)
            ignored = [path for path in others if posixpath.basename(path) not in also]
        crossed = await asyncio.to_thread(self.found.crossed, self.checkpoints, code, source, paths)
        runs = await self.runner.run(side, crossed, commands, ignored=ignored)
        return {command: run for command, run in runs.items() if run.ran}


def _without_running(base: Runs, head: Runs) -> Crossings:
    """Return the crossings where only tests changed. The code is the same, so both have been run already."""
    tests = [command for command in head if not only_lints(command)]
    return Crossings(
        {command: head[command] for command in tests},
        {command: base[command] for command in tests if base[command].ran},
    )
