"""The phrases that every kind of report shares."""

from orchestra.core.proof import Check, Counts, Verdict
from orchestra.core.spending import Spent, dollars
from orchestra.core.status import Status
from orchestra.core.text import count
from orchestra.report.story import Story

_STOPPED = {
    Status.QUEUED: "Queued",
    Status.RUNNING: "Running",
    Status.INTERRUPTED: "Interrupted: its process died",
    Status.FAILED: "Failed",
    Status.LIMIT_REACHED: "Stopped at a limit",
    Status.NO_CHANGES: "No changes, so there is no pull request",
    Status.WAITING: "Waiting for you",
    Status.CANCELLED: "Cancelled",
}


def headline(story: Story) -> str:
    if story.status is Status.CHECKS_FAILED:
        blocked = story.proof and story.proof.passed is not False and story.head
        return "Finished, but the change is flagged" if blocked else "Finished, but the checks fail"
    if story.status is not Status.SUCCEEDED:
        unproven = story.head and not story.verified
        return _STOPPED[story.status] + ("; the work so far is kept, not verified" if unproven else "")
    if story.spec.read_only and story.spec.start:
        return "Reviewed"
    if not story.head:
        return "Succeeded with no changes, so not verified"
    if not (story.proof and story.verified):
        return "Succeeded, but not verified: no checks were run"
    opening = f"Succeeded with {count(len(story.proof.flags), 'flag')}" if story.proof.flags else "Succeeded"
    if excused := sum(check.excused.count for check in story.proof.checks):
        return f"{opening}: the checks pass but for {count(excused, 'test')} that failed before too"
    return f"{opening}: the checks pass"


def verdict(result: Verdict | None, counts: Counts | None) -> str:
    if result is None:
        return "not run"
    numbers = [f"{number} {name}" for name, number in vars(counts).items() if number] if counts else []
    return f"{result} ({', '.join(numbers)})" if numbers else result


def check_line(check: Check) -> str:
    return (
        f"{check.command}: {verdict(check.base, check.base_counts)} before,"
        f" {verdict(check.head, check.head_counts)} after"
    )


def spent_line(spent: Spent, seconds: float) -> str:
    parts = (count(spent.steps, "step"), count(spent.tokens.total, "token"), dollars(spent.cost_usd))
    return f"{', '.join(parts)}, {duration(seconds)}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
