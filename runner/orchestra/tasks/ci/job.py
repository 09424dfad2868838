"""Doing the work that a forge's event asks for, and reporting its progress in a comment."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from orchestra.core.crash import describe
from orchestra.core.events import Event
from orchestra.core.status import Status
from orchestra.forges.decision import Decision
from orchestra.forges.errors import ForgeError
from orchestra.forges.progress import ACTIONS_JOB, Claim, ProgressComment, ThreadUsage
from orchestra.journal.store import Store
from orchestra.publish.reviews import ReviewPlan
from orchestra.report import comments
from orchestra.report.lines import lines_of
from orchestra.report.run_state import RunState
from orchestra.runs.api import launch
from orchestra.runs.handle import Run
from orchestra.tasks import answer
from orchestra.tasks.checkout import Checkout, job_id
from orchestra.tasks.ci.artifact import restore
from orchestra.tasks.review_answers import answer_review
from orchestra.tasks.work import FollowUp, Work, work_for

UPDATE_SECONDS = 30.0
_EXTRA_SECONDS = 1800


class CiJob:
    """One CI job's answer to one event."""

    def __init__(self, checkout: Checkout, decision: Decision, say: Callable[[str], None]) -> None:
        self._checkout = checkout
        self._decision = decision
        self._say = say
        self._budget = min(checkout.team.budget, decision.budget_usd or checkout.team.budget)
        expires = time.time() + checkout.team.timeout + _EXTRA_SECONDS
        self._claim = Claim(ACTIONS_JOB, decision.event_key, self._budget, expires)
        self._progress = ProgressComment(checkout.forge, decision.thread) if decision.thread else None
        forge = checkout.forge
        self._url = f"{forge.server.web_url}/{forge.repository}/actions/runs/{job_id()}" if job_id() else ""
        self.text = ""
        """The last comment, for the job's summary."""

    async def carry_out(self) -> RunState:
        """Start or continue the run, wait for it, and report how it ended on the thread."""
        if self._progress:
            await asyncio.to_thread(
                self._progress.begin, comments.working(None, self._url), self._claim, job_id()
            )
        try:
            work = await asyncio.to_thread(
                work_for, self._decision, self._checkout, self._budget, self._restore, self._say
            )
            run = await self._start(work)
        except Exception as error:
            self._finish_comment(comments.trouble("Could not start", describe(error), self._url), cost_usd=0)
            raise
        if self._progress and not isinstance(work, ReviewPlan):
            # Now, so that a follow-up finds the run even if this job is killed.
            self._progress.point_to(run.id, job_id())
        try:
            run_state = await self._follow(run)
        except Exception as error:
            self._finish_comment(
                comments.trouble("Failed", describe(error), self._url), cost_usd=self._budget
            )
            raise
        return await asyncio.to_thread(self._report, work, run_state)

    async def _start(self, work: Work) -> Run:
        if not isinstance(work, FollowUp):
            return await launch(work.request if isinstance(work, ReviewPlan) else work, on_event=self._log)
        run = Run(work.run_state.spec.id, self._checkout.home, on_event=self._log)
        events = await run.events()
        before = work.run_state.spending.total.cost_usd
        self._claim = replace(self._claim, events_before=len(events), cost_before=before)
        await answer.follow_up(run, work, answer.fresh_limits(self._checkout.team, events, self._budget))
        return run

    def _restore(self, usage: ThreadUsage) -> RunState | None:
        return restore(self._checkout, usage, self._say)

    def _log(self, event: Event) -> None:
        if event.seq > self._claim.events_before:
            for line in lines_of(event):
                self._say(line)

    async def _follow(self, run: Run) -> RunState:
        """Update the progress comment until the run stops. If this call is cancelled, cancel the run."""
        ending, wait = asyncio.create_task(run.wait()), 0.0
        while not ending.done():
            try:
                await asyncio.wait([ending], timeout=wait)
                wait = UPDATE_SECONDS
                if self._progress and not ending.done():
                    text = answer.without_secrets(
                        comments.working(await run.run_state(), self._url), self._checkout.forge
                    )
                    with suppress(ForgeError):
                        await asyncio.to_thread(self._progress.update, text)
            except asyncio.CancelledError:
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(run.cancel())
        ending.result()
        return await run.run_state()

    def _report(self, work: Work, run_state: RunState) -> RunState:
        """Post the review or the outcome. A new run that reached a limit is published as it stands."""
        cost = answer.cost_of(run_state, self._claim)
        if isinstance(work, ReviewPlan) and run_state.status is Status.SUCCEEDED:
            try:
                work.post(run_state.summary)
            except ForgeError as error:
                run_state.status, run_state.reason = Status.FAILED, f"The review could not be posted. {error}"
            else:
                self._finish_comment(comments.reviewed(run_state, self._url), cost)
                return run_state
        run_state = answer.with_unfinished_work_published(run_state, self._checkout)
        patch = answer.unpushable_patch(run_state, self._checkout)
        try:
            self._comment_on_pull_request(run_state, cost)
        except ForgeError as error:
            self._say(f"Could not comment on the pull request, so a follow-up may start afresh. {error}")
        self._finish_comment(comments.outcome(run_state, self._url, patch), cost)
        return run_state

    def _comment_on_pull_request(self, run_state: RunState, cost_usd: float) -> None:
        """Reply to the review that was answered, or introduce a new pull request."""
        checkout, pull, review = self._checkout, self._decision.pull_request, self._decision.review_id
        if pull and review and run_state.status is not Status.WAITING:
            with Store(checkout.home) as store:
                events = store.events(run_state.spec.id, after=self._claim.events_before)
            after = run_state.pushed or pull.head_sha
            answer_review(
                checkout.destination,
                pull.number,
                review,
                run_state=run_state,
                events=events,
                before=pull.head_sha,
                after=after,
                warn=self._say,
            )
        elif (
            not pull and run_state.pr_url and (new := checkout.forge.find_pull_request(run_state.spec.branch))
        ):
            if self._progress:
                self._progress.tally = replace(self._progress.tally, pull=new.number)
            answer.introduce(checkout.forge, new.number, run_state, cost_usd, job_id(), self._url)

    def _finish_comment(self, text: str, cost_usd: float) -> None:
        self.text = answer.without_secrets(text, self._checkout.forge)
        if self._progress:
            self._progress.finish(self.text, cost_usd=cost_usd)
