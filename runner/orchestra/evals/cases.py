"""Runs one case of a suite once, and grades the response."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from orchestra.agents.outcome import INCOMPLETE
from orchestra.agents.state import other_state
from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.evals.ask import SingleModel
from orchestra.evals.assertions import check
from orchestra.evals.eval_run import EvalRun
from orchestra.evals.evaluate import ask_judge, judge_result
from orchestra.evals.plans import CasePlan
from orchestra.evals.recordings import RECORDED
from orchestra.evals.results import AssertionResult, CaseResult, Response, Verdict, total_cost
from orchestra.evals.schema import Judge
from orchestra.evals.shared_budget import Share
from orchestra.models.recorded import RecordedModel
from orchestra.records.run_branch import patch_of


class CaseRun:
    """One repeat of one case. Awaiting a call to it runs the case and sets `result`."""

    def __init__(
        self,
        plan: CasePlan,
        attempt: int,
        extensions: Extensions,
        git_dir: Path,
        judge: SingleModel | None,
        on_result: Callable[[CaseResult], None],
    ) -> None:
        self.plan, self._judge, self._on_result = plan, judge, on_result
        self._recorded_run = (
            plan.recorded_runs[(attempt - 1) % len(plan.recorded_runs)] if plan.recorded_runs else None
        )
        if self._recorded_run:
            extensions = replace(
                extensions,
                models={
                    RECORDED: RecordedModel(self._recorded_run.replies, self._recorded_run.optional_rounds)
                },
            )
        self.eval_run = EvalRun(plan.prepared, extensions, git_dir)
        self.opinion = self._recorded_run.opinion if self._recorded_run else ""
        self.result = CaseResult(plan.case.name, attempt, "error", Response(), error="It was cancelled.")

    async def __call__(self, allocation: Share) -> None:
        try:
            await self._run_and_grade(allocation)
        except OrchestraError as error:
            allocation.requeue_if_short(error)
            self.result = replace(self.result, error=describe(error))
        finally:
            cost = total_cost([self.result.cost_usd, allocation.cost_usd])
            self.result = replace(
                self.result, cost_usd=cost, run_id=self.eval_run.id if self.eval_run.events else None
            )
        self._on_result(self.result)

    async def _run_and_grade(self, allocation: Share) -> None:
        await self.eval_run.run(allocation)
        response, run_state = await asyncio.to_thread(self.eval_run.response), self.eval_run.run_state
        if self._recorded_run:
            response = self._recorded_run.as_recorded(response, self.eval_run.events)
        self.result = replace(self.result, response=response)
        expected = self.plan.case.expected
        if run_state.status.is_finished:
            assertions = await asyncio.to_thread(check, expected, response)
            if run_state.status is Status.INCOMPLETE and expected.outcome not in INCOMPLETE:
                left = one_line(run_state.reason or run_state.summary, 600)
                assertions.append(
                    AssertionResult("finishes", False, "finishes its task", f"Incomplete: {left}")
                )
            self.result = replace(self.result, assertions=tuple(assertions))
            if expected.judge:
                assertions.append(await self._judge_answer(expected.judge, response.text, allocation))
        else:
            waits = "It waits for an answer: " if run_state.status is Status.WAITING else ""
            assertions = [AssertionResult("finishes", False, "finishes its task", waits + run_state.reason)]
        status: Verdict = "passed" if all(assertion.passed for assertion in assertions) else "failed"
        self.result = replace(self.result, status=status, assertions=tuple(assertions), error=None)

    async def _judge_answer(self, criteria: Judge, answer: str, allocation: Share) -> AssertionResult:
        if self._judge:
            given = self.plan.case.input
            task = f"{given.prompt}\n\n{other_state('', given.state)}".strip()
            patch = (await asyncio.to_thread(patch_of, self.eval_run.events, orchestra_home())).decode(
                errors="replace"
            )
            self.opinion = await ask_judge(self._judge, criteria, task, answer, patch, allocation)
        return judge_result(criteria, self.opinion)
