"""Joins the tracked issues and their pull requests into tasks."""

from collections.abc import Iterator

from orchestra.tasks.watch.memory import Memory, Tracked
from orchestra.tasks.watched import WatchedTask


def watched_tasks(memory: Memory) -> Iterator[WatchedTask]:
    """Yield a task for each issue that was worked on or waits to be, and for each other pull request of ours."""
    threads = [tracked for tracked in memory.threads.values() if tracked.state]
    pulls = sorted((tracked for tracked in threads if tracked.branch), key=lambda pull: pull.thread.number)
    latest = {pull.issue: pull for pull in pulls if pull.issue}
    issues = {tracked.issue: tracked for tracked in threads if not tracked.thread.is_pull_request}
    for number, issue in issues.items():
        yield _task(issue, latest.get(number or 0))
    yield from (_task(None, pull) for pull in pulls if pull.issue not in issues)


def _task(issue: Tracked | None, pull: Tracked | None) -> WatchedTask:
    # An issue has more to say than its pull request only while it has work of its own in hand.
    is_busy = issue is not None and issue.state in ("queued", "blocked", "working")
    is_later = issue is not None and pull is not None and issue.tally.began >= pull.tally.began
    is_stuck = is_later and [tracked.state for tracked in (issue, pull) if tracked] == [
        "needs_you",
        "in_review",
    ]
    leading = issue if is_busy or is_stuck or pull is None else pull
    named = issue or pull
    assert leading and leading.state and named
    claim, tallies = leading.tally.claim, [tracked.tally for tracked in (issue, pull) if tracked]
    runs = [*(pull.runs if pull else ()), *(tally.run_id for tally in tallies), claim and claim.run_id]
    spent = max(tally.spent_usd - (tally.claim.reserved_usd if tally.claim else 0) for tally in tallies)
    return WatchedTask(
        title=named.title,
        state=leading.state,
        seen=leading.since,
        reason=leading.reason,
        issue=named.issue,
        issue_url=issue.url if issue else "",
        branch=pull.branch if pull else claim.branch if claim else "",
        pr_url=pull.url if pull else None,
        runs=tuple(dict.fromkeys(run for run in runs if run)),
        cost_usd=pull.cost_usd if pull and pull.cost_usd is not None else max(spent, 0),
        verified=pull.verified if pull else None,
    )
