"""Runs all the checks on one commit, in a fresh sandbox, and reports progress. `run_checks` runs each one."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from orchestra.core.errors import SetupFailed
from orchestra.core.events import Note
from orchestra.core.notes import CheckProgress
from orchestra.core.secrets import Redactor
from orchestra.core.workspace import Workspace, Workspaces
from orchestra.proof.commands import short_name, with_preparation
from orchestra.proof.results import SANDBOX_DIED, CheckRun
from orchestra.proof.run_checks import checks_workspace, died_twice, run_check

APART_SECONDS = 120
"""How long one check's tests may take to run, each in a process of its own."""
_SIDES = {
    "base": "the base",
    "base-again": "the base, again",
    "base-alone": "the base, each failing test alone",
    "broken": "code that is broken on purpose",
    "head": "the change",
    "head-again": "the change, again in case it is flaky",
    "head-alone": "the change, each failing test alone",
    "new-tests": "the old code, with the new tests",
    "old-tests": "the change, with the old tests",
    "old-settings": "the change, with the old settings",
}


@dataclass(frozen=True)
class CheckRunner:
    """Runs a project's checks on any commit, each time in a fresh sandbox."""

    workspaces: Workspaces
    commands: Sequence[str]
    timeout: float
    redactor: Redactor
    note: Note
    stops_after: Callable[[CheckRun], bool] = lambda run: False
    """Whether a result makes the later checks pointless. They are then left out of the results."""

    async def run(
        self,
        side: str,
        commit: str,
        commands: Collection[str] | None = None,
        *,
        ignored: Sequence[str] = (),
        alone: Mapping[str, Collection[str]] | None = None,
        watch: bool = False,
    ) -> dict[str, CheckRun]:
        """Return the results of `commands`, or of all checks, by command.

        `side` names the run in progress reports, and `alone` has the tests of each command to run one by one.
        `ignored` and `watch` are as for `run_check`. A sandbox that dies is no fault of the change, so the
        run is tried once more.
        """
        wanted = self.commands if commands is None else commands
        for _ in range(2):
            runs = await self._attempt(side, commit, wanted, ignored, alone or {}, watch) if wanted else {}
            if not (died := [run for run in runs.values() if run.problem == SANDBOX_DIED]):
                return {command: run for command, run in runs.items() if command in wanted}
        raise died_twice(f"`{died[0].command}` ran on {_SIDES[side]}", died[0].log)

    async def _attempt(
        self,
        side: str,
        commit: str,
        wanted: Collection[str],
        ignored: Sequence[str],
        alone: Mapping[str, Collection[str]],
        watch: bool,
    ) -> dict[str, CheckRun]:
        commands = with_preparation(wanted, self.commands)
        runs = {}
        try:
            async with checks_workspace(self.workspaces, f"checks-{side}", commit) as workspace:
                for command in commands:
                    runs[command] = await self._check(
                        workspace, side, command, ignored, alone.get(command, ()), watch
                    )
                    if runs[command].problem == SANDBOX_DIED or self.stops_after(runs[command]):
                        break
        except SetupFailed as error:
            problem = "the setup failed before it could run"
            return {
                command: CheckRun(command, None, str(error), problem=problem, ran=False)
                for command in commands
            }
        return runs

    async def _check(
        self,
        workspace: Workspace,
        side: str,
        command: str,
        ignored: Sequence[str],
        alone: Collection[str],
        watch: bool,
    ) -> CheckRun:
        started = time.monotonic()

        def report(state: str, *, done: bool = False) -> None:
            text = f"`{short_name(command)}` on {_SIDES[side]}: {state}"
            seconds = round(time.monotonic() - started, 1)
            self.note(CheckProgress(text, command, side.replace("head", "change"), seconds, done))

        async def keep_reporting() -> None:
            for number in count():
                # Each report is stored, so a long check reports less often.
                await asyncio.sleep(5 if number < 12 else 30)
                report(f"{time.monotonic() - started:.0f} s")

        report("started")
        reporting = asyncio.create_task(keep_reporting())
        try:
            seconds = APART_SECONDS if alone else 0
            arguments = workspace, command, self.timeout, self.redactor, ignored
            run = await run_check(*arguments, only=alone, apart_seconds=seconds, watch=watch)
        finally:
            reporting.cancel()
        counts = run.counts
        tally = f"{counts.passed:,} passed, {counts.failed:,} failed" if counts else run.verdict
        report(f"{tally}, in {run.seconds:.0f} s", done=True)
        return run
