"""Orders the runs that one commit's proof needs, with as many as possible side by side."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cache

from orchestra.core.concurrency import background
from orchestra.core.proof import Flag, Proof
from orchestra.proof import feedback
from orchestra.proof.baseline import Baseline
from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.compare import Comparison
from orchestra.proof.crossing import Crosser, Crossings, Runs
from orchestra.proof.definitions import Definitions, Side, find_definitions
from orchestra.proof.evasions import Evasions
from orchestra.proof.evidence.measure import measure
from orchestra.proof.evidence.measurement import Measurement
from orchestra.proof.evidence.plan import MeasurementPlan, plan_measurement
from orchestra.proof.goal import Goal
from orchestra.proof.judge import judge
from orchestra.proof.old_failures import Relevance
from orchestra.proof.paths import is_test_file
from orchestra.proof.results import CheckRun
from orchestra.proof.settings import ProofSettings
from orchestra.proof.sources import Body, SourceIndex
from orchestra.repo.checkpoints import CheckpointRepo

MEASURING_SECONDS = 120
MEASURING_RUNS = 5


class Verification:
    """The verification of one commit against the base."""

    def __init__(
        self,
        runner: CheckRunner,
        baseline: Baseline,
        checkpoints: CheckpointRepo,
        base: str,
        commit: str,
        settings: ProofSettings,
    ) -> None:
        """Read both commits. It calls Git, so run it in a thread."""
        self._runner = runner
        self._baseline = baseline
        self._checkpoints = checkpoints
        self._base = base
        self._commit = commit
        self._settings = settings
        self._changes = checkpoints.changes(base, commit)
        self._changed = frozenset(change.path for change in self._changes)
        self._old = Side.of(checkpoints.files(base), self._changed)
        self._new = Side.of(checkpoints.files(commit), self._changed)

    async def run(self, flags: Sequence[Flag], setup_is_excused: Callable[[], bool]) -> Proof:
        """Run everything, and return the proof. `flags` are those that reading the change raised."""
        self._baseline.start()
        async with background() as start:
            on_head = start(self._check_head())
            # Nothing needs to wait to learn which files the runner collects: the guess is nearly always right.
            guess = await asyncio.to_thread(self._definitions, self._baseline.known(), None)
            crossing = start(self._crosser(guess).cross())
            plan = await self._plan(guess)
            measuring = start(measure(self._runner, plan))
            head, base = await on_head, await self._baseline.results()
            found = await asyncio.to_thread(self._definitions, base, head)
            if found.not_code != guess.not_code:
                measuring.cancel()
                await asyncio.wait([measuring])
                plan = await self._plan(found)
                measuring = start(measure(self._runner, plan))
            crossings = Crossings()
            if all(run.exit_code is not None for run in head.values()):
                crosser = self._crosser(found)
                crossings = await (crossing if found == guess else crosser.cross())
                crossings = await crosser.complete(crossings, base, head)
            crossing.cancel()
            comparisons = await self._with_tests_alone(self._compare(base, head, crossings, found))
            measured = await _wait_for_measurement(measuring, plan, head)
            return await asyncio.to_thread(self._proof, comparisons, measured, flags, setup_is_excused())

    async def _plan(self, found: Definitions) -> MeasurementPlan:
        where = self._checkpoints, self._base, self._commit
        return await asyncio.to_thread(plan_measurement, *where, self._runner.commands, found.not_code)

    def _definitions(self, base: Runs | None, head: Runs | None) -> Definitions:
        old, new = (
            replace(side, runs=list(runs.values()) if runs else None)
            for side, runs in ((self._old, base), (self._new, head))
        )
        return find_definitions(self._changed, old, new, self._runner.commands)

    def _crosser(self, found: Definitions) -> Crosser:
        return Crosser(self._runner, self._checkpoints, self._base, self._commit, found, self._changed)

    async def _check_head(self) -> Runs:
        """Run the checks on the change, and a second time where a failure may be flaky."""
        if not self._changed:
            return await self._baseline.results()
        runs = await self._runner.run("head", self._commit)
        if all(run.verdict == "passed" or run.exit_code is None for run in runs.values()):
            return runs
        base = await self._baseline.results()
        unsure = [command for command, run in runs.items() if _may_be_flaky(base[command], run)]
        again = await self._runner.run("head-again", self._commit, unsure)
        return runs | {
            command: _after_rerun(base[command], runs[command], again[command]) for command in unsure
        }

    def _compare(self, base: Runs, head: Runs, crossings: Crossings, found: Definitions) -> list[Comparison]:
        added = {
            posixpath.basename(change.path): change.path for change in self._changes if change.kind == "added"
        }
        deleted = [change.path for change in self._changes if change.kind == "deleted"]
        moved = {path: added[name] for path in deleted if (name := posixpath.basename(path)) in added}
        if len(deleted) == len(added) == 1:
            moved = dict(zip(deleted, added.values(), strict=True))
        return [
            Comparison(
                base[command],
                head[command],
                crossings.new_on_base.get(command),
                crossings.old_on_head.get(command),
                crossings.old_settings.get(command),
                tests_changed=bool(found.tests),
                old_body=self._body_if_changed(self._old.sources),
                new_body=self._body_if_changed(self._new.sources),
                moved_files=moved,
            )
            for command in self._runner.commands
        ]

    def _body_if_changed(self, sources: SourceIndex) -> Callable[[str], Body | None]:
        def body(name: str) -> Body | None:
            path = sources.named_file(name)
            return sources.body_of(name) if not path or path in self._changed else None

        return cache(body)

    async def _with_tests_alone(self, comparisons: list[Comparison]) -> list[Comparison]:
        """Rerun one by one the tests that may fail only because another does: a real failure can hide there."""
        chosen = await asyncio.to_thread(
            lambda: {
                comparison.head.command: names
                for comparison in comparisons
                if (names := _knock_on_failures(comparison))
            }
        )
        if not chosen or not self._changed:
            return comparisons
        alone = await self._runner.run("head-alone", self._commit, chosen, alone=chosen)
        return [replace(comparison, alone=alone.get(comparison.head.command)) for comparison in comparisons]

    def _proof(
        self,
        comparisons: Sequence[Comparison],
        measured: Measurement,
        read: Sequence[Flag],
        setup_is_excused: bool,
    ) -> Proof:
        settings, files = self._settings, self._new.files
        relevance = Relevance(
            Goal(settings.goal),
            files,
            SourceIndex(files, filter(is_test_file, files.paths())),
            self._changed,
            settings.known_failures,
            settings.must_pass,
            measured.runs_changed_line,
            setup_is_excused,
        )
        comparisons = [replace(each, is_beside_the_goal=relevance.is_beside_the_goal) for each in comparisons]
        found = judge(comparisons, relevance)
        fixed = {name for comparison in comparisons for name in comparison.fixed}
        head = [comparison.head for comparison in comparisons]
        unchecked = measured.unchecked(head, fixed)
        evaded = Evasions(self._old, self._new, self._changes, comparisons).flags()
        flags = (*read, *found.flags, *evaded, *filter(None, [unchecked]))
        # What the team's own run of a check left in the change is tracked there, so only the base shows it.
        created = tuple(sorted({*comparisons[-1].base.created, *comparisons[-1].head.created}))
        advice = feedback.feedback(found.failures, flags)
        logs, evidence = _logs(comparisons), measured.evidence(fixed, head)
        return Proof(self._commit, not found.failures, found.checks, flags, advice, logs, created, evidence)


async def _wait_for_measurement(
    measuring: Awaitable[Measurement], plan: MeasurementPlan, head: Runs
) -> Measurement:
    """Wait for a few times as long as the checks took, since tracing can make a test hang."""
    seconds = MEASURING_SECONDS + MEASURING_RUNS * sum(run.seconds for run in head.values())
    try:
        return await asyncio.wait_for(measuring, seconds)
    except TimeoutError:
        return replace(plan.known, problem="the measured run took too long")


def _may_be_flaky(base: CheckRun, head: CheckRun) -> bool:
    if head.exit_code is None or head.verdict == "passed":
        return False
    return bool(head.failing & base.passing) if head.tests else base.verdict == "passed" and not head.findings


def _after_rerun(base: CheckRun, first: CheckRun, second: CheckRun) -> CheckRun:
    """Merge two runs. An old test that fails only once is flaky and counts as passing; a new one must pass
    both.
    """
    log = f"{first.log}\n[second run]\n{second.log}"
    if not first.tests:
        return replace(second, log=log, flaky=(first.command,)) if second.verdict == "passed" else first
    flaky = (first.failing & second.passing & base.passing) | (first.passing & second.failing)
    if not flaky:
        return first
    run = replace(
        first, log=log, tests=first.tests | dict.fromkeys(flaky, "passed"), flaky=tuple(sorted(flaky))
    )
    return run if run.failing or run.problem else replace(run, exit_code=0)


def _knock_on_failures(comparison: Comparison) -> set[str]:
    """Return the failing tests that pass alone on the base, and new tests that fail just as those do."""
    base, head = comparison.base, comparison.head
    if not base.pass_alone:
        return set()
    errors = {base.error(name).signature for name in base.pass_alone}
    old = {now for now, before in comparison.failing_on_both.items() if before in base.pass_alone}
    return old | {name for name in comparison.added & head.failing if head.error(name).signature in errors}


def _logs(comparisons: Sequence[Comparison]) -> dict[str, str]:
    logs: dict[str, str] = {}
    for number, comparison in enumerate(comparisons, 1):
        runs = {
            "base": comparison.base,
            "head": comparison.head,
            "new-tests-on-base": comparison.new_on_base,
            "old-tests-on-head": comparison.old_on_head,
            "old-settings-on-head": comparison.old_settings,
            "failures-alone": comparison.alone,
        }
        logs |= {
            f"check-{number}-{side}.log": f"$ {run.command}\n{run.log}" for side, run in runs.items() if run
        }
    return logs
