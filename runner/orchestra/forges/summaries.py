"""Sums up what a forge lists, by rules that are the same on every forge."""

from collections.abc import Iterable
from datetime import UTC, datetime

from orchestra.forges.forge import Activity, Approvals, CiState, PullRequestReview, ThreadSummary

_WORST_FIRST: tuple[CiState, ...] = ("failed", "pending", "passed")


def overall_state(states: Iterable[CiState]) -> CiState:
    """Return the worst state among a commit's CI jobs."""
    present = set(states)
    return next((state for state in _WORST_FIRST if state in present), "none")


def approvals_at(head: str, reviews: Iterable[PullRequestReview]) -> Approvals:
    """Return where each reviewer stands, given the reviews oldest first. A mere comment changes nothing."""
    latest = {review.author: review for review in reviews if review.state != "commented"}
    return Approvals(
        tuple(name for name, last in latest.items() if last.state == "approved" and last.commit == head),
        tuple(name for name, last in latest.items() if last.state == "changes_requested"),
    )


def distinct_threads(threads: Iterable[ThreadSummary]) -> list[ThreadSummary]:
    """Return each thread once, by number. One that is opened during paging makes another come twice."""
    by_thread = {summary.thread: summary for summary in threads}
    return sorted(by_thread.values(), key=lambda summary: summary.thread.number)


def in_order(activity: Iterable[Activity]) -> list[Activity]:
    """Return an issue's activity, oldest first."""
    return sorted(activity, key=lambda done: datetime.fromisoformat(done.time))


def utc_second(time: str) -> str:
    """Return an ISO 8601 time in the one form that every forge takes, rounded down to the second."""
    return datetime.fromisoformat(time).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
