"""What the web page and the terminal application both show: the tasks, kept current, and a few words on each."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from orchestra.core.home import OrchestraHome
from orchestra.core.status import Status
from orchestra.journal.store import RunRow, Store
from orchestra.records.run_secrets import redactor_for
from orchestra.report.html.page import redacted
from orchestra.report.lines import lines_of
from orchestra.report.run_state import RunState
from orchestra.report.running_checks import RunningChecks
from orchestra.report.verdict import STANDINGS, TELLING_EVENTS, StatusBadge, standing_of
from orchestra.tasks.forge_poller import ForgePoller
from orchestra.tasks.listing import Listing, known_listing
from orchestra.tasks.task import Task
from orchestra.tasks.watched import TaskState

BADGES: dict[TaskState, StatusBadge] = {
    "needs_you": StatusBadge("Needs you", "warn", "person"),
    "working": StatusBadge("Working", "busy", "spinner"),
    "in_review": StatusBadge("In review", "plain", "pull"),
    "queued": StatusBadge("Queued", "plain", "clock"),
    "blocked": StatusBadge("Blocked", "plain", "pause"),
    "merged": StatusBadge("Merged", "plain", "merge"),
    "closed": StatusBadge("Closed", "plain", "dash"),
}
_MAX_AGE_SECONDS = 3
_RECENT_EVENTS = 30


class Board:
    """Reads listings for a view that stays open. It never waits for a forge."""

    def __init__(self, home: OrchestraHome) -> None:
        self._home = home
        self._poller = ForgePoller(home)
        self._last: dict[tuple[str, ...], tuple[Listing, object, float, float]] = {}

    def read(self, roots: Sequence[str]) -> Listing:
        """Return the listing as it is now, and have the forge asked if that is due."""
        started, version = time.monotonic(), self._version()
        listing = known_listing(self._home, roots)
        self._poller.refresh_soon(listing.unsettled)
        self._last[tuple(roots)] = listing, version, time.monotonic(), time.monotonic() - started
        return listing

    def poll(self, roots: Sequence[str]) -> Listing:
        """Return a recent listing. It is read again when a run has changed, and otherwise every few seconds."""
        if (last := self._last.get(tuple(roots))) is None:
            return self.read(roots)
        listing, version, when, took = last
        age = time.monotonic() - when
        # However many runs there are, reading them takes a small share of the time.
        is_due = age > 4 * took and (age > _MAX_AGE_SECONDS or version != self._version())
        return self.read(roots) if is_due else listing

    def _version(self) -> object:
        with Store(self._home) as store:
            return store.version()


@dataclass(frozen=True)
class Glance:
    """A task or a run in a few words."""

    badge: StatusBadge
    why: str
    """What it needs, what it is doing, or how it ended. Only `code` in it is markup."""
    verdict: str = ""
    """For a task that is merged or closed, the verdict that its work had."""


def glance_at(home: OrchestraHome, task: Task) -> Glance:
    """Return a task's badge and the line that best helps the user decide what to do with it."""
    own, run = BADGES[task.state], task.run and glance_at_run(home, task.run)
    verdict = "" if task.verified is None else "Verified" if task.verified else "Not verified"
    if task.state == "closed" and run and not (task.reason or task.pr_url):
        return run
    if task.state in ("merged", "closed"):
        return Glance(own, task.reason, verdict)
    if run and task.run and not task.reason and _agrees(task, task.run):
        return run
    if task.state == "in_review" and verdict:
        badge = (
            StatusBadge(verdict, "good", "check") if task.verified else StatusBadge(verdict, "warn", "alert")
        )
        return Glance(badge, task.reason)
    return Glance(own, task.reason)


def _agrees(task: Task, run: RunRow) -> bool:
    """Return whether the task is in its state because of this run."""
    if task.state == "in_review":
        return run.status is Status.SUCCEEDED and run.branch is not None
    if task.state == "needs_you":
        return run.status not in (Status.SUCCEEDED, Status.CANCELLED)
    return run.status.is_live


@lru_cache(1000)
def glance_at_run(home: OrchestraHome, row: RunRow) -> Glance:
    """Return a run in a few words. The row changes with every event, so it serves as the cache key."""
    redact, is_live = redactor_for(home, row.id), row.status.is_live
    with Store(home) as store:
        after = store.last_seq(row.id) - _RECENT_EVENTS if is_live else 0
        stored = store.events(row.id, after=after, kinds=() if is_live else TELLING_EVENTS)
    events = [redacted(event, redact) for event in stored]
    if is_live or not events:
        lines = RunningChecks(events).lines or [line for event in events for line in lines_of(event)]
        return Glance(STANDINGS[row.status], lines[-1].strip() if lines else "")
    run_state = RunState.of(events).standing_at(row.status)
    badge = standing_of(run_state)
    return Glance(badge, _why(run_state, badge).replace("**", ""))


def _why(run_state: RunState, badge: StatusBadge) -> str:
    if run_state.wants_approval:
        return "The plan: " + re.sub(r"^- \[.\] ", "", run_state.reason, flags=re.M).replace("\n", " · ")
    if run_state.reason and not run_state.status.is_finished:
        return run_state.reason
    if run_state.status is Status.INTERRUPTED:
        return "Its process died. It can be resumed."
    if run_state.status is Status.SUCCEEDED and not run_state.head:
        return run_state.summary
    return f"{badge.why[0].upper()}{badge.why[1:]}." if badge.why else run_state.summary
