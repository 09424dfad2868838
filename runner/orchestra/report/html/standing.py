"""How a run's status looks at a glance."""

from dataclasses import dataclass

from orchestra.core.spec import BACKGROUND
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.report.story import Story


@dataclass(frozen=True)
class Standing:
    label: str
    tone: str
    """`good`, `bad`, `warn`, `busy` or `plain`."""
    icon: str


STANDINGS = {
    Status.SUCCEEDED: Standing("Succeeded", "good", "check"),
    Status.NO_CHANGES: Standing("No changes", "plain", "dash"),
    Status.RUNNING: Standing("Running", "busy", "spinner"),
    Status.QUEUED: Standing("Queued", "plain", "clock"),
    Status.WAITING: Standing("Waiting for you", "warn", "person"),
    Status.LIMIT_REACHED: Standing("At a limit", "warn", "pause"),
    Status.INTERRUPTED: Standing("Interrupted", "warn", "pause"),
    Status.CANCELLED: Standing("Cancelled", "plain", "dash"),
    Status.CHECKS_FAILED: Standing("Checks failed", "bad", "cross"),
    Status.FAILED: Standing("Failed", "bad", "cross"),
}


def standing_of(story: Story) -> Standing:
    """Green is kept for work that is proven, and that nothing speaks against."""
    flagged = bool(story.proof and story.proof.flags)
    if story.status is Status.CHECKS_FAILED and story.proof and story.proof.passed is not False:
        return Standing("Flagged", "bad", "alert")
    if story.wants_approval or story.wants_answer:
        return Standing("Needs approval" if story.wants_approval else "Needs an answer", "warn", "person")
    if story.status is not Status.SUCCEEDED:
        return STANDINGS[story.status]
    if not story.verified:
        label = "Answered" if story.spec.read_only else "Not verified" if story.head else "No changes"
        return Standing(label, "plain", "check")
    return (
        Standing("Verified, with flags", "warn", "alert")
        if flagged
        else Standing("Verified", "good", "check")
    )


def goal_of(story: Story) -> str:
    return story.spec.goal.partition(BACKGROUND)[0]


def title_of(story: Story) -> str:
    return one_line(story.title or goal_of(story).strip().partition("\n")[0].lstrip("# "), 140)
