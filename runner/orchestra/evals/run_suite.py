"""Runs a suite's cases and stores the result."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from orchestra.core.engines import engine_names
from orchestra.core.errors import UsageError
from orchestra.evals.ask import SingleModel
from orchestra.evals.cases import CaseRun
from orchestra.evals.plans import CasePlan, Planner, refuse_engines
from orchestra.evals.recordings import RecordedCase, SuiteRecording, fingerprint, recorded_run_of
from orchestra.evals.results import CaseResult, SuiteResult, Tally, total_cost
from orchestra.evals.schema import Suite
from orchestra.evals.shared_budget import DEFAULT_JOBS, SharedBudget
from orchestra.evals.storage import save_result
from orchestra.evals.suites import load_suite, working_root
from orchestra.journal.store import new_id
from orchestra.runs.api import request_of

MAX_REPEAT = 100
OnCase = Callable[[CaseResult, int, int], None]
"""A callback that gets each case's result, the number of cases done, and their total."""


async def run_suite(suite: Suite | str, **options: Any) -> SuiteResult:
    """Run a suite's cases side by side, and store the result, also where this call is cancelled.

    `options` are `repeat`, `jobs`, `cases`, `record`, `replay`, `judge_model` and `on_case`, and those of
    `start`. Here `model` is that of every agent, and `max_budget` is for all cases together. Raises
    `UsageError` before anything is spent.
    """
    return await (await plan_suite(suite, **options)).run()


async def plan_suite(
    suite: Suite | str,
    *,
    model: str | None = None,
    repeat: int = 1,
    jobs: int = DEFAULT_JOBS,
    cases: Sequence[str] = (),
    record: bool = False,
    replay: bool = False,
    judge_model: str | None = None,
    on_case: OnCase | None = None,
    **options: Any,
) -> "SuiteRun":
    """Check the options of `run_suite`, and return a suite that is ready to run. Nothing is spent."""
    if replay and (record or model):
        raise UsageError(f"--replay and --{'record' if record else 'model'} do not go together. Drop one.")
    engine, *others = engine_names(options.pop("engine", None)) or (None,)
    if others:
        raise UsageError("A suite runs on one engine. `orchestra compare --suite` takes several.")
    planner = await planner_for(suite, cases, options)
    recording = None
    if record or replay:
        root = await asyncio.to_thread(working_root, planner.repository.root)
        recording = SuiteRecording(root, planner.suite)
        if replay:
            await asyncio.to_thread(recording.load)
    plans = await planner.plan(model, recording if replay else None, engine)
    for plan in plans if record else ():
        refuse_engines(plan.prepared.team, "--record")
    judge = None if replay else await planner.judge(judge_model)
    budget = SharedBudget(planner.budget, jobs)
    return SuiteRun(
        planner, plans, model, repeat, judge, budget, on_case, recording if record else None, engine=engine
    )


async def planner_for(suite: Suite | str, cases: Sequence[str], options: dict[str, Any]) -> Planner:
    """Return a `Planner` for a suite or a suite's name."""
    request, extensions = request_of(None, options.pop("team", None), options)
    if isinstance(suite, str):
        suite = await asyncio.to_thread(load_suite, suite, request.repo)
    return await asyncio.to_thread(
        Planner, suite, request, extensions, [cases] if isinstance(cases, str) else cases
    )


class SuiteRun:
    """A suite that is ready to run on one model."""

    def __init__(
        self,
        planner: Planner,
        plans: Sequence[CasePlan],
        model: str | None,
        repeat: int,
        judge: SingleModel | None,
        budget: SharedBudget,
        on_case: OnCase | None = None,
        record_to: SuiteRecording | None = None,
        *,
        engine: str | None = None,
    ) -> None:
        if not 1 <= repeat <= MAX_REPEAT:
            raise UsageError(f"--repeat must be from 1 to {MAX_REPEAT}.")
        self.planner, self.allowance, self._model = planner, budget, model
        self._on_case, self._record_to = on_case, record_to
        self._engine = engine
        self._done = 0
        self.cases = [
            CaseRun(
                plan, attempt, planner.extensions, planner.repository.git_dir, judge, self._report_progress
            )
            for plan in plans
            for attempt in range(1, repeat + 1)
        ]

    async def run(self) -> SuiteResult:
        """Run every case and return the result, which is stored even if this is cancelled."""
        started = time.time()
        try:
            await self.allowance.run_all(self.cases)
        finally:
            result = self.save_result_so_far(started)
        return result

    def save_result_so_far(self, started: float) -> SuiteResult:
        """Store and return the result, however far the cases got."""
        suite, results = self.planner.suite, [case_run.result for case_run in self.cases]
        tally = Tally.of(results)
        run_states = (case_run.eval_run.run_state for case_run in self.cases if case_run.eval_run.events)
        result = SuiteResult(
            id=new_id(),
            suite=suite.id,
            name=suite.name or suite.id,
            target=self.planner.target,
            model=self._model,
            engine=self._engine,
            repository=str(self.planner.repository.root),
            started=started,
            seconds=round(time.time() - started, 3),
            status=tally.status,
            tally=tally,
            by_case={
                case.name: Tally.of([result for result in results if result.name == case.name])
                for case in self.planner.cases
            },
            cost_usd=total_cost(result.cost_usd for result in results),
            cases=tuple(results),
            replayed=any(case_run.plan.recorded_runs for case_run in self.cases),
            warnings=tuple(dict.fromkeys(text for run_state in run_states for text in run_state.warnings)),
        )
        save_result(result)
        if self._record_to and (recorded := self._recorded()):
            self._record_to.save(recorded)
        return result

    def _recorded(self) -> dict[str, RecordedCase]:
        found: dict[str, RecordedCase] = {}
        for case_run in self.cases:
            if case_run.result.status != "error":
                case_hash = fingerprint(self.planner.suite, case_run.plan.case, case_run.plan.prepared.team)
                recorded_runs = found.setdefault(case_run.result.name, RecordedCase(case_hash)).takes
                recorded_runs.append(recorded_run_of(case_run.eval_run.events, case_run.opinion))
        return found

    def _report_progress(self, result: CaseResult) -> None:
        self._done += 1
        try:
            if self._on_case:
                self._on_case(result, self._done, len(self.cases))
        except Exception:
            logging.getLogger("orchestra").exception(
                "The `on_case` callback failed. The suite continues without it."
            )
            self._on_case = None
