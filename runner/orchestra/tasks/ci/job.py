"""Carrying out a decision, and keeping its thread told."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError
from orchestra.core.events import Event
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.status import Status
from orchestra.forges.decision import Decision
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Thread
from orchestra.forges.progress import ProgressComment
from orchestra.proof.secret_scan import hide_secrets
from orchestra.publish.republish import republish
from orchestra.publish.reviews import ReviewPlan
from orchestra.records.run_branch import history_of
from orchestra.report import comments
from orchestra.report.lines import lines_of
from orchestra.report.run_state import RunState
from orchestra.runs.api import launch
from orchestra.runs.handle import Run
from orchestra.tasks.ci.checkout import CiCheckout, job_id
from orchestra.tasks.ci.work import FollowUp, Task, task_for

UPDATE_SECONDS = 30.0
_JUST_RESUME = ("continue", "resume", "retry")


class CiJob:
    def __init__(self, site: CiCheckout, decision: Decision, say: Callable[[str], None]) -> None:
        self._site = site
        self._decision = decision
        self._say = say
        self._known_events = 0
        self._budget = min(site.team.budget, decision.budget_usd or site.team.budget)
        self._redact = Redactor([*secret_values(os.environ), site.forge.token])
        self._progress = ProgressComment(site.forge, decision.thread) if decision.thread else None
        self._earlier: RunState | None = None
        forge = site.forge
        self._url = f"{forge.server.web_url}/{forge.repository}/actions/runs/{job_id()}" if job_id() else ""
        self.text = ""
        """The last thing said, for the job's summary."""

    async def carry_out(self) -> RunState:
        await asyncio.to_thread(self._begin, self._progress)
        try:
            task = await asyncio.to_thread(task_for, self._decision, self._site, self._budget, self._say)
            run = await self._start(task)
        except Exception as error:
            self._tell(comments.trouble("Could not start", describe(error), self._url), cost_usd=0)
            raise
        if self._progress and not isinstance(task, ReviewPlan):
            # Now, so that a follow-up finds the run even if this job is killed.
            self._progress.point_to(run.id, job_id())
        try:
            run_state = await self._attend(run)
        except Exception as error:
            self._tell(comments.trouble("Failed", describe(error), self._url), cost_usd=self._budget)
            raise
        return await asyncio.to_thread(self._conclude, task, run_state)

    async def _start(self, task: Task) -> Run:
        if not isinstance(task, FollowUp):
            return await launch(task.request if isinstance(task, ReviewPlan) else task, on_event=self._log)
        self._earlier = run_state = task.run_state
        run = Run(run_state.spec.id, self._site.home, on_event=self._log)
        events = await run.events()
        self._known_events = len(events)
        limits = self._fresh_limits(run_state, stints=sum(event.kind == "run_started" for event in events))
        if task.approves:
            await run.approve(**limits)
        elif run_state.wants_approval:
            await run.reject(task.words, **limits)
        elif _is_resumable(run_state) and task.words.lower().rstrip(".!") in _JUST_RESUME:
            await run.resume(**limits)
        else:
            await run.send(task.words, **limits)
        return run

    def _log(self, event: Event) -> None:
        if event.seq > self._known_events:
            for line in lines_of(event):
                self._say(line)

    def _fresh_limits(self, run_state: RunState, stints: int) -> dict[str, Any]:
        """A run's limits count from its start, and each job gets the team's whole allowance."""
        team, spent = self._site.team, run_state.spending.total
        return {
            "max_steps": spent.steps + team.max_steps,
            "timeout": run_state.seconds + team.timeout,
            "max_routing_loops": (stints + 1) * team.max_routing_loops,
            "max_budget": None if spent.cost_usd is None else spent.cost_usd + self._budget,
        }

    async def _attend(self, run: Run) -> RunState:
        ending, wait = asyncio.create_task(run.wait()), 0.0
        while not ending.done():
            try:
                await asyncio.wait([ending], timeout=wait)
                wait = UPDATE_SECONDS
                if self._progress and not ending.done():
                    text = self._hidden(comments.working(await run.run_state(), self._url))
                    with suppress(ForgeError):
                        await asyncio.to_thread(self._progress.update, text)
            except asyncio.CancelledError:
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(run.cancel())
        ending.result()
        return await run.run_state()

    def _conclude(self, task: Task, run_state: RunState) -> RunState:
        cost = self._cost(run_state)
        if isinstance(task, ReviewPlan) and run_state.status is Status.SUCCEEDED:
            try:
                task.post(run_state.summary)
            except ForgeError as error:
                run_state.status, run_state.reason = Status.FAILED, f"The review could not be posted. {error}"
            else:
                self._tell(comments.reviewed(run_state, self._url), cost)
                return run_state
        if (
            run_state.status is Status.LIMIT_REACHED
            and run_state.head
            and not (run_state.pushed or run_state.spec.start)
        ):
            try:
                run_state = republish(run_state.spec.id, self._site.home)
            except OrchestraError as error:
                run_state.warnings.append(str(error))
        self._tell(comments.outcome(run_state, self._url, self._unpushable(run_state)), cost)
        try:
            self._introduce(run_state, cost)
        except ForgeError as error:
            self._say(f"Could not comment on the pull request, so a follow-up will start afresh. {error}")
        return run_state

    def _cost(self, run_state: RunState) -> float:
        """What has no price is charged as the whole budget."""
        total = run_state.spending.total.cost_usd
        before = self._earlier.spending.total.cost_usd if self._earlier else 0.0
        return self._budget if total is None or before is None else total - before

    def _unpushable(self, run_state: RunState) -> bytes:
        start, flags = run_state.spec.start, run_state.proof.flags if run_state.proof else ()
        if (
            run_state.spec.pr
            or not (start and run_state.head)
            or any(flag.kind == "secret" for flag in flags)
        ):
            return b""
        return history_of(run_state, self._site.home).patch(start.commit, run_state.head)

    def _introduce(self, run_state: RunState, cost_usd: float) -> None:
        """A pull request's own thread must know the run too, since that is where reviews arrive."""
        if self._decision.pull_request or not run_state.pr_url:
            return
        if pull := self._site.forge.find_pull_request(run_state.spec.branch):
            progress = ProgressComment(self._site.forge, Thread(pull.number, is_pull_request=True))
            self._begin(progress)
            progress.point_to(run_state.spec.id, job_id())
            progress.finish(comments.introduction(run_state, self._url), cost_usd=cost_usd)

    def _begin(self, progress: ProgressComment | None) -> None:
        if progress:
            text, key = comments.working(None, self._url), self._decision.event_key
            progress.begin(text, event_key=key, budget_usd=self._budget, job=job_id())

    def _tell(self, text: str, cost_usd: float) -> None:
        self.text = self._hidden(text)
        if self._progress:
            self._progress.finish(self.text, cost_usd=cost_usd)

    def _hidden(self, text: str) -> str:
        return hide_secrets(text, self._redact)


def _is_resumable(run_state: RunState) -> bool:
    return not run_state.status.is_finished and run_state.status is not Status.WAITING
