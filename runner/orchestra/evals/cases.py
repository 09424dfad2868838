"""One run of one case, from its trial to its verdict."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from orchestra.agents.outcome import INCOMPLETE
from orchestra.agents.state import other_state
from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.evals.ask import SingleModel
from orchestra.evals.assertions import check
from orchestra.evals.evaluate import opinion_of, ruling
from orchestra.evals.plans import CasePlan
from orchestra.evals.recordings import RECORDED
from orchestra.evals.results import AssertionResult, CaseResult, Response, Verdict, total_cost
from orchestra.evals.schema import Judge
from orchestra.evals.shared_budget import Share
from orchestra.evals.trials import EvalRun
from orchestra.models.recorded import RecordedModel
from orchestra.records.run_branch import patch_of
from orchestra.runs.extensions import Extensions


class CaseRun:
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
        self._take = plan.takes[(attempt - 1) % len(plan.takes)] if plan.takes else None
        if self._take:
            extensions = replace(
                extensions, models={RECORDED: RecordedModel(self._take.replies, self._take.optional_rounds)}
            )
        self.trial = EvalRun(plan.prepared, extensions, git_dir)
        self.opinion = self._take.opinion if self._take else ""
        self.result = CaseResult(plan.case.name, attempt, "error", Response(), error="It was cancelled.")

    async def __call__(self, share: Share) -> None:
        try:
            await self._decide(share)
        except OrchestraError as error:
            share.wait_for_more(error)
            self.result = replace(self.result, error=describe(error))
        finally:
            cost = total_cost([self.result.cost_usd, share.cost_usd])
            self.result = replace(
                self.result, cost_usd=cost, run_id=self.trial.id if self.trial.events else None
            )
        self._on_result(self.result)

    async def _decide(self, share: Share) -> None:
        await self.trial.run(share)
        response, run_state = await asyncio.to_thread(self.trial.response), self.trial.run_state
        if self._take:
            response = self._take.as_recorded(response, self.trial.events)
        self.result = replace(self.result, response=response)
        expected = self.plan.case.expected
        if run_state.status.is_finished:
            found = await asyncio.to_thread(check, expected, response)
            if run_state.status is Status.INCOMPLETE and expected.outcome not in INCOMPLETE:
                left = one_line(run_state.reason or run_state.summary, 600)
                found.append(AssertionResult("finishes", False, "finishes its task", f"Incomplete: {left}"))
            self.result = replace(self.result, assertions=tuple(found))
            if expected.judge:
                found.append(await self._judged(expected.judge, response.text, share))
        else:
            waits = "It waits for an answer: " if run_state.status is Status.WAITING else ""
            found = [AssertionResult("finishes", False, "finishes its task", waits + run_state.reason)]
        status: Verdict = "passed" if all(each.passed for each in found) else "failed"
        self.result = replace(self.result, status=status, assertions=tuple(found), error=None)

    async def _judged(self, terms: Judge, answer: str, share: Share) -> AssertionResult:
        if self._judge:
            given = self.plan.case.input
            task = f"{given.prompt}\n\n{other_state('', given.state)}".strip()
            patch = (await asyncio.to_thread(patch_of, self.trial.events, orchestra_home())).decode(
                errors="replace"
            )
            self.opinion = await opinion_of(self._judge, terms, task, answer, patch, share)
        return ruling(terms, self.opinion)
