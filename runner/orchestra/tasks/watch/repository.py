"""One pass over one repository: read what has changed, report on runs that have stopped, and start new ones."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from orchestra.core.errors import OrchestraError
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import PullRequest, Thread, ThreadSummary
from orchestra.forges.registry import known_kind
from orchestra.publish.task_pull import is_ours
from orchestra.report.pull_request import linked_issue
from orchestra.report.task_story import read_story
from orchestra.runs.handle import Run
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.watch import recurring
from orchestra.tasks.watch.claims import owner_of
from orchestra.tasks.watch.dispatch import RETRY_SECONDS, Dispatcher, Limits
from orchestra.tasks.watch.issues import attend_issue
from orchestra.tasks.watch.memory import LOOKBACK_SECONDS, Memory, Tracked, key_of
from orchestra.tasks.watch.pulls import attend_pull, merge_next
from orchestra.tasks.watch.requests import ThreadView, seconds
from orchestra.tasks.watch.tasks import watched_tasks
from orchestra.tasks.watched import save_watched

_KEPT_SECONDS = 30 * 86_400
_WHOLE_FORGE = ("rate_limited", "unavailable", "bad_token")


class RepositoryWatcher:
    """Watches one repository. Call `read` on every repository before `act` on any, so that the day's cost is known."""

    def __init__(
        self, checkout: Checkout, limits: Limits, spent_today: Callable[[], float], say: Callable[[str], None]
    ) -> None:
        self.forge = forge = checkout.forge
        name = hashlib.sha256(f"{forge.server.api_url} {forge.repository}".lower().encode()).hexdigest()[:24]
        self.path = checkout.home.watch / f"{name}.json"
        self.memory = Memory.load(self.path)
        self.say: Callable[[str], None] = lambda text: say(f"{forge.repository}: {text}")
        self._dispatcher = Dispatcher(
            checkout, self.memory, limits, owner_of(checkout.home), spent_today, self.say
        )
        self._views: dict[str, ThreadView] = {}
        self._stamp_seconds = known_kind(forge.server.kind).stamp_seconds
        self._heads: dict[str, str] = {}

    def read(self) -> None:
        """Read each thread that has changed or has something to do, and report on its run if that has stopped."""
        dispatcher = self._dispatcher
        self._views, self._heads = {}, dispatcher.checkout.destination.heads()
        if self._heads.get(dispatcher.checkout.default_branch) != dispatcher.checkout.tip:
            dispatcher.checkout = dispatcher.checkout.refreshed()
        self._note_changes()
        for tracked in self._in_order():
            with self._about(tracked):
                if self._is_due(tracked):
                    self._read(tracked)

    def act(self) -> None:
        """Start what the threads ask for, pull requests first, and merge what is ready."""
        for tracked in self._in_order():
            with self._about(tracked):
                if key_of(tracked.thread) not in self._views and self._is_due(tracked):
                    self._read(tracked)
                if (view := self._views.pop(key_of(tracked.thread), None)) and tracked.is_open:
                    self._attend(view, tracked)
        merge_next(self._dispatcher)
        recurring.open_due_issues(self._dispatcher.checkout, self.memory, self.say)

    def settle(self) -> bool:
        """Report on the runs that have stopped, and return whether any of ours is still at work."""
        claims = self._dispatcher.claims
        for tracked in self._claimed():
            with self._about(tracked):
                if tracked.tally.claim and not claims.is_under_way(tracked.tally.claim):
                    self._read(tracked)
        return any(self._claimed())

    def save(self) -> None:
        checkout, threads = self._dispatcher.checkout, self.memory.threads
        for key, tracked in list(threads.items()):
            age = time.time() - max(tracked.changed, tracked.read)
            is_task = tracked.state is not None or tracked.tally.runs
            is_done = tracked.read and not tracked.tally.claim and not (is_task and tracked.is_open)
            if is_done and age > (_KEPT_SECONDS if is_task else LOOKBACK_SECONDS):
                del threads[key]
        self.memory.save(self.path)
        save_watched(checkout.home, str(checkout.repository.root), watched_tasks(self.memory))

    def _claimed(self) -> list[Tracked]:
        owner, now = self._dispatcher.owner, time.time()
        waiting = (tracked for tracked in self._in_order() if tracked.retry_at <= now)
        return [tracked for tracked in waiting if tracked.tally.claim and tracked.tally.claim.owner == owner]

    def _in_order(self) -> list[Tracked]:
        threads = self.memory.threads.values()
        return sorted(
            threads, key=lambda tracked: (not tracked.thread.is_pull_request, tracked.thread.number)
        )

    def _note_changes(self) -> None:
        """Ask which threads have changed. On an idle repository this is the only request, whatever its size."""
        memory, now, label = self.memory, time.time(), self._dispatcher.checkout.rules.label.lower()
        found = self.forge.threads(since=memory.cursor or _stamp(memory.horizon))
        newest = max((seconds(summary.updated_at) for summary in found), default=None)
        if memory.label != label:
            found += self.forge.threads(label=self._dispatcher.checkout.rules.label)
            for pull in self.forge.open_pull_requests():
                if is_ours(self.forge, pull):
                    memory.track(Thread(pull.number, is_pull_request=True))
        for summary in found:
            self._note(summary, label, now)
        memory.label = label
        # The next pass begins after a change only once no other change can get the same stamp.
        if memory.newest and now - memory.newest_seen >= self._stamp_seconds:
            memory.cursor, memory.newest = _stamp(memory.newest + 1), 0
        if newest and not memory.newest and (not memory.cursor or newest >= seconds(memory.cursor)):
            memory.newest, memory.newest_seen = int(newest), now

    def _note(self, summary: ThreadSummary, label: str, now: float) -> None:
        is_labelled = label in (name.lower() for name in summary.labels)
        goal = recurring.goal_key(self.forge, summary.author, summary.body)
        may_ask = summary.comments or (
            summary.is_open and (is_labelled or goal or summary.thread.is_pull_request)
        )
        if not may_ask and key_of(summary.thread) not in self.memory.threads:
            return
        tracked = self.memory.track(summary.thread)
        if tracked.updated_at != summary.updated_at or tracked.is_labelled != is_labelled:
            tracked.updated_at, tracked.changed, tracked.read = summary.updated_at, now, 0
            self._wake_dependants(tracked)
        tracked.title, tracked.url, tracked.recurring = summary.title, summary.url, goal
        tracked.is_labelled = is_labelled

    def _wake_dependants(self, changed: Tracked) -> None:
        number = changed.issue if changed.thread.is_pull_request else changed.thread.number
        for tracked in self.memory.threads.values():
            is_stacked = changed.thread.is_pull_request and tracked.after == changed.thread.number
            if tracked.is_open and (is_stacked or number in tracked.depends_on):
                tracked.read = 0

    def _is_due(self, tracked: Tracked) -> bool:
        now = time.time()
        if tracked.retry_at:
            return now >= tracked.retry_at
        if not tracked.read or tracked.read < tracked.changed + self._stamp_seconds:
            return True
        if tracked.tally.claim:
            return not self._dispatcher.claims.is_under_way(tracked.tally.claim)
        if tracked.state == "queued":
            return not self._dispatcher.lack_of_room(tracked)
        if not (tracked.branch and tracked.is_open):
            return False
        # Neither a push to the base nor a result of CI changes a pull request's stamp.
        if tracked.commits != self._commits(tracked):
            return True
        is_final = tracked.ci == "passed" or (tracked.ci == "none" and now - tracked.changed > RETRY_SECONDS)
        return not is_final and self.forge.ci_state(tracked.commits.partition(" ")[0]) != tracked.ci

    def _commits(self, pull: Tracked) -> str:
        return f"{self._heads.get(pull.branch)} {self._heads.get(pull.base)}"

    def _read(self, tracked: Tracked) -> None:
        before = tracked.state
        view = ThreadView.read(self.forge, tracked.thread)
        self._cancel_if_closed(view)
        if view.progress.tally.claim:
            self._dispatcher.claims.settle(view, tracked)
            view = view if view.progress.tally.claim else ThreadView.read(self.forge, tracked.thread)
        tracked.read, tracked.retry_at, tracked.tally = view.time, 0, view.progress.combined
        tracked.issue = view.issue.number if view.issue else None
        if view.pull:
            self._note_pull(view.pull, tracked)
        elif tracked.tally.pull:
            self.memory.track(Thread(tracked.tally.pull, is_pull_request=True))
        if not _is_open(view):
            is_task = tracked.state or tracked.branch or tracked.tally.runs
            tracked.enter(("merged" if view.pull and view.pull.merged else "closed") if is_task else None)
            self._views.pop(key_of(tracked.thread), None)
        elif tracked.tally.claim:
            tracked.enter("working")
            self._views.pop(key_of(tracked.thread), None)
        else:
            if before in ("working", "closed"):
                need = tracked.tally.needs_you
                tracked.enter("needs_you" if need else "in_review" if tracked.tally.runs else None, need)
            # It counts as read only once it has been acted on, since the watcher may be killed before that.
            self._views[key_of(tracked.thread)], tracked.read = view, 0
        if tracked.state != before:
            self._wake_dependants(tracked)

    def _cancel_if_closed(self, view: ThreadView) -> None:
        """Stop a run whose issue or pull request someone has closed."""
        claims, claim = self._dispatcher.claims, view.progress.tally.claim
        if claim and claim.owner == claims.owner and not _is_open(view) and claims.is_under_way(claim):
            asyncio.run(Run(claim.run_id, claims.checkout.home).cancel())

    def _note_pull(self, pull: PullRequest, tracked: Tracked) -> None:
        tracked.title, tracked.url = pull.title, pull.url
        if is_ours(self.forge, pull):
            tracked.branch, tracked.base, tracked.issue = pull.head, pull.base, linked_issue(pull.body)
            tracked.commits = f"{pull.head_sha} {self._heads.get(pull.base)}"
            if story := read_story(pull.body):
                tracked.after, tracked.verified = story.after, story.verified
                tracked.runs, tracked.cost_usd = tuple(story.run_ids), story.cost_usd

    def _attend(self, view: ThreadView, tracked: Tracked) -> None:
        before, tracked.read = tracked.state, view.time
        if view.pull:
            attend_pull(self._dispatcher, view, tracked)
        else:
            attend_issue(self._dispatcher, view, tracked)
        tracked.tally = view.progress.combined
        if tracked.state != before:
            self._wake_dependants(tracked)

    @contextmanager
    def _about(self, tracked: Tracked) -> Iterator[None]:
        """Keep one thread's trouble from holding up the others."""
        try:
            yield
        except OrchestraError as error:
            tracked.read = 0
            reason = error.reason if isinstance(error, ForgeError) else ""
            if reason in _WHOLE_FORGE:
                raise
            tracked.retry_at = time.time() + RETRY_SECONDS / 10
            self.say(f"{key_of(tracked.thread)} is left for later. {error}")
            if reason == "not_found" and not tracked.tally.claim:
                del self.memory.threads[key_of(tracked.thread)]


def _is_open(view: ThreadView) -> bool:
    return bool((view.pull and view.pull.is_open) or (view.issue and view.issue.is_open))


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat()
