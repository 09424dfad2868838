"""The decision on a forge event, and the settings that it depends on."""

from dataclasses import dataclass, field
from enum import StrEnum

from orchestra.forges.forge import Issue, LineComment, PullRequest, Thread
from orchestra.forges.progress import ThreadUsage

COMMAND = "/orchestra"
BRANCH_PREFIX = "orchestra/"


class Action(StrEnum):
    """What Orchestra does in answer to an event."""

    RUN = "run"
    FOLLOW_UP = "follow_up"
    APPROVE = "approve"
    REVIEW = "review"
    IGNORE = "ignore"


@dataclass(frozen=True)
class Rules:
    """The settings that say which events start a run, and how much one thread may use."""

    label: str = "orchestra"
    goal: str = ""
    """For a schedule, or a dispatch without a `goal` input."""
    review: bool = False
    """Whether to review pull requests as they are opened."""
    max_runs: int = 10
    max_spend_usd: float = 50.0


@dataclass(frozen=True)
class Decision:
    """What to do about one event and why, with the details that the run needs."""

    action: Action
    reason: str
    actor: str = ""
    """Who asked. Empty for a schedule and for failed CI."""
    text: str = ""
    """The goal, or the person's words without the command, as they stood in the event."""
    branch: str = ""
    """The branch that a dispatch chose."""
    thread: Thread | None = None
    issue: Issue | None = None
    """As it stood in the event, at the time `as_of`."""
    as_of: str = ""
    pull_request: PullRequest | None = None
    review_id: int | None = None
    """The review to answer; 0 where the event does not say which, as on Gitea."""
    later_reviews: tuple[int, ...] = ()
    """More reviews, which the watcher answers in the same run."""
    line_comments: tuple[LineComment, ...] = ()
    failed_branch: str = ""
    failed_commit: str = ""
    """For `Forge.failed_jobs`."""
    event_key: str = ""
    """Equal for events that must be answered only once."""
    tally: ThreadUsage = field(default_factory=ThreadUsage)
    budget_usd: float | None = None
    """What is left under the thread's cap."""
    capped: bool = False
    """Ignored only because of a cap, which is worth telling the thread."""
    unchecked: tuple[str, ...] = ()
    """The guards that needed a token. Nothing may be run on a decision that has any."""


def ignore(reason: str) -> Decision:
    """Return the decision to do nothing."""
    return Decision(Action.IGNORE, reason)
