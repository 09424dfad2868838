"""Starts a run for a thread and, once it has stopped, reports on it. Either can be cut short and done again."""

import asyncio
import hashlib
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestra.core.atomic import write_atomically
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.forges.bodies import MARK, is_marked
from orchestra.forges.decision import Decision
from orchestra.forges.progress import Claim, ThreadUsage
from orchestra.journal.store import Store, new_id
from orchestra.publish.reviews import ReviewPlan, review_of_pull
from orchestra.publish.task_pull import open_pull_of_issue
from orchestra.report import comments
from orchestra.report.run_state import RunState
from orchestra.runs.api import launch
from orchestra.runs.handle import Run
from orchestra.runs.update import is_proved
from orchestra.tasks import answer
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.review_answers import answer_review
from orchestra.tasks.watch.memory import Tracked
from orchestra.tasks.watch.requests import ThreadView, seconds
from orchestra.tasks.work import FollowUp, Work

MAX_RESUMES = 3
# A run may wait this long in a queue before its own time limit begins.
_QUEUE_SECONDS = 12 * 3600
_NEEDS_YOU = {
    Status.WAITING: "It has a question, or a plan to approve.",
    Status.INCOMPLETE: "The goal is not met.",
    Status.CHECKS_FAILED: "The checks fail.",
    Status.LIMIT_REACHED: "It reached a limit.",
    Status.CANCELLED: "It was cancelled.",
}


class LostRace(Exception):
    """An Actions job or another watcher claimed the thread at the same moment."""


def owner_of(home: OrchestraHome) -> str:
    """Return this watcher's name in claims: one part for the machine, and one for its present store."""
    path = home.watch / "store-id"
    if not path.exists():
        write_atomically(path, new_id().encode(), private=True)
    machine = hashlib.sha256(f"{socket.gethostname()} {home}".encode()).hexdigest()[:10]
    return f"{machine}.{path.read_text()}"


@dataclass(frozen=True)
class Claims:
    """Starts and settles the claims of one repository."""

    checkout: Checkout
    owner: str
    say: Callable[[str], None]

    def start(self, view: ThreadView, decision: Decision, work: Work, claim: Claim) -> None:
        """Write the claim on the thread, and then start its run. Raises `UsageError` if this machine cannot."""
        expires = time.time() + self.checkout.team.timeout + _QUEUE_SECONDS
        head = decision.pull_request.head_sha if decision.pull_request else ""
        reviews = (decision.review_id, *decision.later_reviews) if decision.review_id else ()
        claim = replace(claim, expires=expires, head=head, reviews=reviews)

        def begin(spec: RunSpec, claim: Claim = claim) -> None:
            view.progress.begin(
                comments.started(claim.kind, spec.id), replace(claim, run_id=spec.id, branch=spec.branch)
            )
            if view.progress.has_lost_race():
                raise LostRace
            self.say(f"{decision.reason} Run {spec.id} has started.")

        if not isinstance(work, FollowUp):
            request = work.request if isinstance(work, ReviewPlan) else work
            asyncio.run(launch(request, detach=True, before_start=begin))
            return
        run = Run(work.run_state.spec.id, self.checkout.home)
        events = asyncio.run(run.events())
        limits = answer.fresh_limits(self.checkout.team, events, claim.reserved_usd)
        before = work.run_state.spending.total.cost_usd
        begin(
            work.run_state.spec, replace(claim, events_before=len(events), cost_before=before, limits=limits)
        )
        asyncio.run(answer.follow_up(Run(run.id, self.checkout.home), work, limits, detach=True))

    def is_under_way(self, claim: Claim) -> bool:
        """Return whether the claim's work is still being done, here or by someone else. It makes no request."""
        if claim.owner.partition(".")[0] != self.owner.partition(".")[0]:
            return claim.is_current
        run_state = self.run_state(claim.run_id)
        return run_state is not None and run_state.status.is_live

    def run_state(self, run_id: str | None) -> RunState | None:
        """Return the state of a run, or None if this machine's store lacks it."""
        with suppress(UsageError):
            return asyncio.run(Run(run_id, self.checkout.home).run_state()) if run_id else None
        return None

    def restore(self, usage: ThreadUsage) -> RunState | None:
        """Return the thread's run, if it can be continued."""
        run_state = self.run_state(usage.run_id)
        return run_state if run_state and self.checkout.has_team_of(run_state) else None

    def settle(self, view: ThreadView, tracked: Tracked) -> None:
        """End our claim on a thread, if its run has stopped. An interrupted run is resumed instead."""
        claim = view.progress.tally.claim
        if claim is None or self.is_under_way(claim):
            return
        run_state = self.run_state(claim.run_id)
        if run_state is None:
            self._settle_without_run(view, claim)
            return
        run = Run(claim.run_id, self.checkout.home)
        if run_state.status is Status.INTERRUPTED and tracked.resumes < MAX_RESUMES:
            tracked.resumes += 1
            try:
                asyncio.run(run.resume(detach=True, **claim.limits))
            except UsageError as error:
                self.say(f"Run {claim.run_id} cannot be resumed. {error}")
            else:
                return
        tracked.resumes = 0
        with Store(self.checkout.home) as store:
            has_started = store.last_seq(claim.run_id) > claim.events_before
        if has_started:
            self._report(view, claim, run_state)
        else:
            view.progress.withdraw(comments.waiting("queued", "It is starting again."), cost_usd=0)

    def _settle_without_run(self, view: ThreadView, claim: Claim) -> None:
        """End a claim whose run is not here: it was never created, or it went with its store."""
        never_ran = claim.owner == self.owner and not self.checkout.home.run_folder(claim.run_id).exists()
        cost, progress, forge = 0 if never_ran else claim.reserved_usd, view.progress, view.forge
        pull = view.pull or open_pull_of_issue(forge, view.thread.number)
        if never_ran or pull is None or not claim.counts_as_run or not self._has_pushed(claim, pull.head_sha):
            progress.withdraw(
                comments.waiting("queued", "Its run was lost, so it is starting again."), cost_usd=cost
            )
            return
        self._reply(pull.number, claim, None, pull.head_sha)
        progress.tally = replace(progress.tally, pull=None if view.pull else pull.number, needs_you="")
        progress.finish(comments.pushed(pull.head_sha, pull.url), cost_usd=cost)

    def _has_pushed(self, claim: Claim, head: str) -> bool:
        """Return whether the claim's run made the commit `head`."""
        destination = self.checkout.destination
        if head == claim.head or head not in destination.tips(claim.branch).values():
            return False
        return f"Orchestra-Run: {claim.run_id}" in destination.repository.git("cat-file", "commit", head).text

    def _report(self, view: ThreadView, claim: Claim, run_state: RunState) -> None:
        """Post what the run did. The claim ends last, so every step before that is safe to repeat."""
        progress, cost = view.progress, answer.cost_of(run_state, claim)
        self.say(f"Run {claim.run_id} has ended: {run_state.status}.")
        if claim.kind == "proof":
            proved = claim.event_key.partition(":")[2] if is_proved(run_state) else ""
            progress.tally = replace(progress.tally, proved=proved)
            progress.finish(comments.proved(run_state, holds=bool(proved)), cost_usd=cost)
            return
        if claim.kind == "review" and run_state.status is Status.SUCCEEDED:
            self._post_review(view, claim, run_state)
            progress.finish(comments.reviewed(run_state, ""), cost_usd=cost)
            return
        run_state = answer.with_unfinished_work_published(run_state, self.checkout)
        pull = view.pull or (open_pull_of_issue(view.forge, view.thread.number) if run_state.pr_url else None)
        if pull and run_state.status is not Status.WAITING:
            self._reply(pull.number, claim, run_state, run_state.pushed or claim.head)
        if pull and not view.pull:
            answer.introduce(view.forge, pull.number, run_state, cost, None, "")
            progress.tally = replace(progress.tally, pull=pull.number)
        patch = answer.unpushable_patch(run_state, self.checkout)
        text = answer.without_secrets(comments.outcome(run_state, "", patch, in_job=False), view.forge)
        if need := _need_of(run_state, has_pull=pull is not None, is_recurring=_is_ours(view)):
            # Nobody is told of an edit to a comment, so what needs a person gets a new one.
            key = f"{MARK} report {claim.run_id}:{claim.events_before} -->"
            if not view.has_posted(key):
                view.forge.add_comment(view.thread, f"{key}\n\n{text}")
            text = comments.needs_you(need, run_state)
        elif pull is None and _is_ours(view):
            view.forge.close_issue(view.thread.number)
        if claim.kind != "review":
            progress.point_to(claim.run_id, None)
        progress.tally = replace(progress.tally, needs_you=need)
        progress.finish(text, cost_usd=cost)

    def _reply(self, number: int, claim: Claim, run_state: RunState | None, head: str) -> None:
        """Answer each comment of the claim's reviews."""
        with Store(self.checkout.home) as store:
            events = store.events(claim.run_id, after=claim.events_before) if run_state else []
        for review in claim.reviews:
            answer_review(
                self.checkout.destination,
                number,
                review,
                run_state=run_state,
                events=events,
                before=claim.head,
                after=head,
                warn=self.say,
            )

    def _post_review(self, view: ThreadView, claim: Claim, run_state: RunState) -> None:
        began, login = view.progress.tally.began, view.forge.login()
        ours = (review for review in view.reviews if review.author == login and is_marked(review.body))
        if view.pull and not any(seconds(review.submitted_at) >= int(began) for review in ours):
            pull = replace(view.pull, head_sha=claim.head)
            review_of_pull(pull, self.checkout.request(0), self.checkout.destination).post(run_state.summary)


def _is_ours(view: ThreadView) -> bool:
    """Return whether the thread is an issue that the watcher opened for a recurring goal."""
    return bool(view.issue and view.issue.author == view.forge.login() and is_marked(view.issue.body))


def _need_of(run_state: RunState, *, has_pull: bool, is_recurring: bool) -> str:
    """Return why a stopped run needs a person, or "" if it does not."""
    if run_state.status not in (Status.SUCCEEDED, Status.NO_CHANGES):
        return _NEEDS_YOU.get(run_state.status, "The run failed.")
    if has_pull or (is_recurring and run_state.outcome != "done"):
        return ""
    return "It changed nothing."
