"""Running the task that a forge's event asks for, and reporting its progress in a comment."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError
from orchestra.core.events import Event
from orchestra.core.notes import RunStarted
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
from orchestra.tasks.checkout import Checkout, job_id
from orchestra.tasks.work import FollowUp, Task, task_for

UPDATE_SECONDS = 30.0
_JUST_RESUME = ("continue", "resume", "retry")


class CiJob:
    """One CI job's answer to one event."""

    def __init__(self, checkout: Checkout, decision: Decision, say: Callable[[str], None]) -> None:
        self._checkout = checkout
        self._decision = decision
        self._say = say
        self._known_events = 0
        self._budget = min(checkout.team.budget, decision.budget_usd or checkout.team.budget)
        self._redact = Redactor([*secret_values(os.environ), checkout.forge.token])
        self._progress = ProgressComment(checkout.forge, decision.thread) if decision.thread else None
        self._earlier: RunState | None = None
        forge = checkout.forge
        self._url = f"{forge.server.web_url}/{forge.repository}/actions/runs/{job_id()}" if job_id() else ""
        self.text = ""
        """The last comment, for the job's summary."""

    async def carry_out(self) -> RunState:
        """Start or continue the run, wait for it, and report how it ended on the thread."""
        await asyncio.to_thread(self._begin_comment, self._progress)
        try:
            task = await asyncio.to_thread(task_for, self._decision, self._checkout, self._budget, self._say)
            run = await self._start(task)
        except Exception as error:
            self._finish_comment(comments.trouble("Could not start", describe(error), self._url), cost_usd=0)
            raise
        if self._progress and not isinstance(task, ReviewPlan):
            # Now, so that a follow-up finds the run even if this job is killed.
            self._progress.point_to(run.id, job_id())
        try:
            run_state = await self._follow(run)
        except Exception as error:
            self._finish_comment(
                comments.trouble("Failed", describe(error), self._url), cost_usd=self._budget
            )
            raise
        return await asyncio.to_thread(self._report, task, run_state)

    async def _start(self, task: Task) -> Run:
        if not isinstance(task, FollowUp):
            return await launch(task.request if isinstance(task, ReviewPlan) else task, on_event=self._log)
        self._earlier = run_state = task.run_state
        run = Run(run_state.spec.id, self._checkout.home, on_event=self._log)
        events = await run.events()
        self._known_events = len(events)
        limits = self._fresh_limits(run_state, starts=len(RunStarted.all_in(events)))
        if task.approves:
            await run.approve(**limits)
        elif run_state.wants_approval:
            await run.reject(task.text, **limits)
        elif _is_resumable(run_state) and task.text.lower().rstrip(".!") in _JUST_RESUME:
            await run.resume(**limits)
        else:
            await run.send(task.text, **limits)
        return run

    def _log(self, event: Event) -> None:
        if event.seq > self._known_events:
            for line in lines_of(event):
                self._say(line)

    def _fresh_limits(self, run_state: RunState, starts: int) -> dict[str, Any]:
        """Return limits that give this job the team's whole allowance, since a run's limits count from its
        start.
        """
        team, spent = self._checkout.team, run_state.spending.total
        return {
            "max_steps": spent.steps + team.max_steps,
            "timeout": run_state.seconds + team.timeout,
            "max_routing_loops": (starts + 1) * team.max_routing_loops,
            "max_budget": None if spent.cost_usd is None else spent.cost_usd + self._budget,
        }

    async def _follow(self, run: Run) -> RunState:
        """Update the progress comment until the run stops. If this call is cancelled, cancel the run."""
        ending, wait = asyncio.create_task(run.wait()), 0.0
        while not ending.done():
            try:
                await asyncio.wait([ending], timeout=wait)
                wait = UPDATE_SECONDS
                if self._progress and not ending.done():
                    text = self._without_secrets(comments.working(await run.run_state(), self._url))
                    with suppress(ForgeError):
                        await asyncio.to_thread(self._progress.update, text)
            except asyncio.CancelledError:
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(run.cancel())
        ending.result()
        return await run.run_state()

    def _report(self, task: Task, run_state: RunState) -> RunState:
        """Post the review or the outcome. A new run that reached a limit is published as it stands."""
        cost = self._cost(run_state)
        if isinstance(task, ReviewPlan) and run_state.status is Status.SUCCEEDED:
            try:
                task.post(run_state.summary)
            except ForgeError as error:
                run_state.status, run_state.reason = Status.FAILED, f"The review could not be posted. {error}"
            else:
                self._finish_comment(comments.reviewed(run_state, self._url), cost)
                return run_state
        if (
            run_state.status is Status.LIMIT_REACHED
            and run_state.head
            and not (run_state.pushed or run_state.spec.start)
        ):
            try:
                run_state = republish(run_state.spec.id, self._checkout.home)
            except OrchestraError as error:
                run_state.warnings.append(str(error))
        self._finish_comment(comments.outcome(run_state, self._url, self._unpushable_patch(run_state)), cost)
        try:
            self._link_pull_request(run_state, cost)
        except ForgeError as error:
            self._say(f"Could not comment on the pull request, so a follow-up will start afresh. {error}")
        return run_state

    def _cost(self, run_state: RunState) -> float:
        """Return what this job spent. If a price is unknown, the whole budget counts as spent."""
        total = run_state.spending.total.cost_usd
        before = self._earlier.spending.total.cost_usd if self._earlier else 0.0
        return self._budget if total is None or before is None else total - before

    def _unpushable_patch(self, run_state: RunState) -> bytes:
        """Return the change as a patch if it could not be pushed, as for a fork, and holds no secret."""
        start, flags = run_state.spec.start, run_state.proof.flags if run_state.proof else ()
        if (
            run_state.spec.pr
            or not (start and run_state.head)
            or any(flag.kind == "secret" for flag in flags)
        ):
            return b""
        return history_of(run_state, self._checkout.home).patch(start.commit, run_state.head)

    def _link_pull_request(self, run_state: RunState, cost_usd: float) -> None:
        """Comment on a new pull request to name its run, since reviews arrive on that thread."""
        if self._decision.pull_request or not run_state.pr_url:
            return
        if pull := self._checkout.forge.find_pull_request(run_state.spec.branch):
            progress = ProgressComment(self._checkout.forge, Thread(pull.number, is_pull_request=True))
            self._begin_comment(progress)
            progress.point_to(run_state.spec.id, job_id())
            progress.finish(comments.introduction(run_state, self._url), cost_usd=cost_usd)

    def _begin_comment(self, progress: ProgressComment | None) -> None:
        if progress:
            text, key = comments.working(None, self._url), self._decision.event_key
            progress.begin(text, event_key=key, budget_usd=self._budget, job=job_id())

    def _finish_comment(self, text: str, cost_usd: float) -> None:
        self.text = self._without_secrets(text)
        if self._progress:
            self._progress.finish(self.text, cost_usd=cost_usd)

    def _without_secrets(self, text: str) -> str:
        return hide_secrets(text, self._redact)


def _is_resumable(run_state: RunState) -> bool:
    return not run_state.status.is_finished and run_state.status is not Status.WAITING
