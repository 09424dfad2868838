"""Puts a request through the guards and the watcher's limits, and starts its run if they allow it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from orchestra.core.errors import UsageError
from orchestra.core.spending import dollars
from orchestra.core.text import one_line
from orchestra.forges.decision import Action, Decision
from orchestra.forges.progress import Claim
from orchestra.forges.triggers import guard
from orchestra.report import comments
from orchestra.tasks.answer import without_secrets
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.watch.claims import Claims, LostRace
from orchestra.tasks.watch.memory import Memory, Tracked
from orchestra.tasks.watch.requests import ThreadView
from orchestra.tasks.work import Work, work_for

RETRY_SECONDS = 600
MakeWork = Callable[[Checkout, float], Work | None]
"""Given a fresh checkout and a budget, returns the work to start, or None if there is none after all."""


@dataclass(frozen=True)
class Limits:
    """The watcher's own limits. They are the user's alone, so no repository can raise them."""

    daily_budget: float
    """Dollars a UTC day, for all its repositories together."""
    max_open: int
    """Open pull requests of Orchestra's, in each repository."""


@dataclass
class Dispatcher:
    """Starts the runs of one repository."""

    checkout: Checkout
    memory: Memory
    limits: Limits
    owner: str
    spent_today: Callable[[], float]
    say: Callable[[str], None]

    @property
    def claims(self) -> Claims:
        return Claims(self.checkout, self.owner, self.say)

    def first_allowed(
        self, view: ThreadView, tracked: Tracked, requests: Iterable[Decision]
    ) -> Decision | None:
        """Return the oldest request that is unanswered and passes the guards. A cap is reported on the thread."""
        tally = view.progress.combined
        for request in requests:
            if request.action is Action.IGNORE or request.event_key in (*tally.events, *tracked.refused):
                continue
            known = replace(request, pull_request=view.pull)
            decision = guard(known, self.checkout.rules, view.forge, tally=tally)
            if decision.action is not Action.IGNORE:
                return decision
            self.say(f"{request.reason} Ignored: {decision.reason}")
            tracked.refused.append(request.event_key)
            if decision.capped:
                self.turn_down(view, request, "Not started", decision.reason)
        return None

    def turn_down(self, view: ThreadView, decision: Decision, verdict: str, why: str) -> None:
        """Answer an event by saying why nothing was done."""
        progress, why = view.progress, without_secrets(why, view.forge)
        events = (*progress.tally.events, decision.event_key)
        progress.tally = replace(progress.tally, events=events, needs_you=one_line(why, 300))
        progress.update(comments.trouble(verdict, why, ""))

    def lack_of_room(self, tracked: Tracked) -> str:
        """Return why no run may start on this thread now, or ""."""
        threads = self.memory.threads.values()
        if tracked.issue and any(other.issue == tracked.issue and other.tally.claim for other in threads):
            return "Another run is at work on this task."
        pulls = [other for other in threads if other.branch and other.is_open]
        if not tracked.thread.is_pull_request and not any(pull.issue == tracked.issue for pull in pulls):
            coming = {
                other.issue
                for other in threads
                if not other.thread.is_pull_request and (other.tally.claim or self._has_unseen_pull(other))
            }
            if len(pulls) + len(coming - {pull.issue for pull in pulls}) >= self.limits.max_open:
                return f"The limit of {self.limits.max_open} open pull requests is reached."
        if self.spent_today() + self._budget > self.limits.daily_budget + 1e-9:
            return f"Today's budget of {dollars(self.limits.daily_budget)} has no room for another run."
        return ""

    def _has_unseen_pull(self, issue: Tracked) -> bool:
        pull = self.memory.pull(issue.tally.pull)
        return bool(issue.tally.pull and issue.is_open) and (pull is None or pull.state is None)

    @property
    def _budget(self) -> float:
        return min(self.checkout.team.budget, self.limits.daily_budget)

    def start(
        self,
        view: ThreadView,
        tracked: Tracked,
        decision: Decision,
        make_work: MakeWork | None = None,
        kind: Literal["work", "update", "proof"] = "work",
    ) -> bool:
        """Start the run for a decision, or queue the thread. Return False if there turned out to be no work."""
        if kind != "proof" and (lack := self.lack_of_room(tracked)):
            tracked.enter("queued", lack)
            return True
        # Another task may have been merged since this pass began.
        self.checkout = self.checkout.refreshed()
        budget = 0 if kind == "proof" else min(self._budget, decision.budget_usd or self._budget)
        try:
            if make_work:
                work = make_work(self.checkout, budget or self._budget)
            else:
                work = work_for(decision, self.checkout, budget, self.claims.restore, self.say)
        except UsageError as error:
            self.turn_down(view, decision, "Could not start", str(error))
            tracked.enter("needs_you", view.progress.tally.needs_you)
            return True
        if work is None:
            return False
        claim = Claim(
            self.owner, decision.event_key, budget, 0, "review" if decision.action is Action.REVIEW else kind
        )
        try:
            self.claims.start(view, decision, work, claim)
            tracked.enter("working")
        except LostRace:
            tracked.read = 0
        except UsageError as error:
            # The fault is this machine's, such as a missing key. The event waits until it is mended.
            self.say(f"{decision.reason} Its run cannot start, and is tried again in ten minutes. {error}")
            if view.progress.tally.claim:
                view.progress.withdraw(
                    comments.waiting("queued", "The watcher cannot start it yet: see its log."), cost_usd=0
                )
            tracked.retry_at = time.time() + RETRY_SECONDS
            tracked.enter("needs_you", one_line(f"Its run cannot start. {error}", 300))
        finally:
            tracked.tally = view.progress.combined
        return True
