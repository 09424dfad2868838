"""The runs that one commit's proof needs, as many of them side by side as can be."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cache

from orchestra.core.concurrency import background
from orchestra.core.proof import Flag, Proof
from orchestra.proof import feedback as wording
from orchestra.proof.baseline import Baseline
from orchestra.proof.check_pool import CheckRunner
from orchestra.proof.compare import Comparison
from orchestra.proof.crossing import Crosser, Crossings, Runs, without_running
from orchestra.proof.definitions import Definitions, Side, find_definitions
from orchestra.proof.evasions import Evasions
from orchestra.proof.evidence import Measurement, measure, plan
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
    def __init__(
        self,
        runner: CheckRunner,
        baseline: Baseline,
        history: CheckpointRepo,
        base: str,
        commit: str,
        settings: ProofSettings,
    ) -> None:
        """Reads both commits, so it blocks."""
        self._runner = runner
        self._baseline = baseline
        self._history = history
        self._base = base
        self._commit = commit
        self._settings = settings
        self._changes = history.changes(base, commit)
        self._changed = frozenset(change.path for change in self._changes)
        old, new = history.files(base), history.files(commit)
        self._old = Side(old, SourceIndex(old, sorted(self._changed)))
        self._new = Side(new, SourceIndex(new, sorted(self._changed)))

    async def run(self, flags: Sequence[Flag]) -> Proof:
        """`flags` are those that reading the change raised."""
        runner = self._runner
        self._baseline.start()
        async with background() as start:
            on_head = start(self._check_head())
            where = runner.workspaces, self._history, self._base, self._commit, runner.commands
            measuring = start(
                measure(*where, timeout=runner.timeout, redactor=runner.redactor, note=runner.note)
            )
            # The crossings need not wait to learn what the runner collects: the guess is nearly always right.
            guess = await asyncio.to_thread(self._definitions, self._baseline.known(), None)
            crossing = start(self._cross(guess))
            head, base = await on_head, await self._baseline.results()
            found = await asyncio.to_thread(self._definitions, base, head)
            if any(run.exit_code is None for run in head.values()):
                crossings = Crossings()
            elif found.tests - found.in_part == self._changed:
                crossings = without_running(base, head)
            else:
                crossings = await (crossing if found == guess else self._cross(found))
                crossings = await self._crosser(found).confirm_fixes(crossings, base, head)
            crossing.cancel()
            comparisons = await self._with_tests_alone(self._compare(base, head, crossings, found))
            return await asyncio.to_thread(self._proof, comparisons, await self._wait(measuring, head), flags)

    async def _wait(self, measuring: Awaitable[Measurement], head: Runs) -> Measurement:
        """Tracing can make a test hang, and must not hold up the verdict for the whole of `check_timeout`."""
        seconds = MEASURING_SECONDS + MEASURING_RUNS * sum(run.seconds for run in head.values())
        try:
            return await asyncio.wait_for(measuring, seconds)
        except TimeoutError:
            where = self._history, self._base, self._commit, self._runner.commands
            unmeasured, _ = await asyncio.to_thread(plan, *where)
            return replace(unmeasured, problem="the measured run took too long")

    def _definitions(self, base: Runs | None, head: Runs | None) -> Definitions:
        old, new = (
            replace(side, runs=list(runs.values()) if runs else None)
            for side, runs in ((self._old, base), (self._new, head))
        )
        return find_definitions(self._changed, old, new, self._runner.commands)

    async def _cross(self, found: Definitions) -> Crossings:
        if found.tests - found.in_part == self._changed:
            return Crossings()
        return await self._crosser(found).cross()

    def _crosser(self, found: Definitions) -> Crosser:
        return Crosser(self._runner, self._history, self._base, self._commit, found)

    async def _check_head(self) -> Runs:
        if not self._changed:
            return await self._baseline.results()
        runs = await self._runner.run("head", self._commit)
        if all(run.verdict == "passed" or run.exit_code is None for run in runs.values()):
            return runs
        base = await self._baseline.results()
        unsure = [command for command, run in runs.items() if _may_be_flaky(base[command], run)]
        again = await self._runner.run("head-again", self._commit, unsure)
        return runs | {each: _after_rerun(base[each], runs[each], again[each]) for each in unsure}

    def _compare(self, base: Runs, head: Runs, crossings: Crossings, found: Definitions) -> list[Comparison]:
        added = {posixpath.basename(each.path): each.path for each in self._changes if each.kind == "added"}
        deleted = [each.path for each in self._changes if each.kind == "deleted"]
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
        """One failure can cause others, and a real one can hide among them."""
        chosen = await asyncio.to_thread(
            lambda: {each.head.command: names for each in comparisons if (names := _knock_ons(each))}
        )
        if not chosen or not self._changed:
            return comparisons
        alone = await self._runner.run("head-alone", self._commit, chosen, alone=chosen)
        return [replace(each, alone=alone.get(each.head.command)) for each in comparisons]

    def _proof(self, comparisons: Sequence[Comparison], measured: Measurement, read: Sequence[Flag]) -> Proof:
        settings, files = self._settings, self._new.files
        relevance = Relevance(
            Goal(settings.goal),
            files,
            SourceIndex(files, filter(is_test_file, files.paths())),
            self._changed,
            settings.known_failures,
            settings.must_pass,
            measured.runs_changed_line,
        )
        found = judge(comparisons, relevance)
        fixed = {name for each in comparisons for name in each.fixed}
        head = [each.head for each in comparisons]
        unchecked = measured.unchecked(head, fixed)
        evaded = Evasions(self._old, self._new, self._changes, comparisons).flags()
        flags = (*read, *found.flags, *evaded, *filter(None, [unchecked]))
        # What the team's own run of a check left in the change is tracked there, so only the base shows it.
        created = tuple(sorted({*comparisons[-1].base.created, *comparisons[-1].head.created}))
        feedback = wording.feedback(found.failures, flags)
        logs, evidence = _logs(comparisons), measured.evidence(fixed, head)
        return Proof(self._commit, not found.failures, found.checks, flags, feedback, logs, created, evidence)


def _may_be_flaky(base: CheckRun, head: CheckRun) -> bool:
    if head.exit_code is None or head.verdict == "passed":
        return False
    return bool(head.failing & base.passing) if head.tests else base.verdict == "passed" and not head.findings


def _after_rerun(base: CheckRun, first: CheckRun, second: CheckRun) -> CheckRun:
    """A test of the base that fails only once is flaky, and counts as passing. A new test has to pass both."""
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


def _knock_ons(comparison: Comparison) -> set[str]:
    """The failing tests that pass alone on the base, and new tests that fail just as those do."""
    base, head = comparison.base, comparison.head
    if not base.pass_alone:
        return set()
    errors = {base.error(name).signature for name in base.pass_alone}
    old = {now for now, before in comparison.failing_on_both.items() if before in base.pass_alone}
    return old | {name for name in comparison.added & head.failing if head.error(name).signature in errors}


def _logs(comparisons: Sequence[Comparison]) -> dict[str, str]:
    logs: dict[str, str] = {}
    for number, each in enumerate(comparisons, 1):
        runs = {
            "base": each.base,
            "head": each.head,
            "new-tests-on-base": each.new_on_base,
            "old-tests-on-head": each.old_on_head,
            "old-settings-on-head": each.old_settings,
            "failures-alone": each.alone,
        }
        logs |= {
            f"check-{number}-{side}.log": f"$ {run.command}\n{run.log}" for side, run in runs.items() if run
        }
    return logs
