"""Finds, in a thread as it stands now, the events that a webhook would have sent."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from orchestra.forges import events
from orchestra.forges.bodies import is_marked
from orchestra.forges.decision import Action, Decision, Rules
from orchestra.forges.forge import Activity, Comment, Forge, Issue, PullRequest, PullRequestReview, Thread
from orchestra.forges.progress import ProgressComment

# A forge stamps an issue, and the event that changed it, a moment apart.
_SAME_MOMENT_SECONDS = 2


def seconds(moment: str) -> float:
    """Return a forge's time as seconds since 1970."""
    return datetime.fromisoformat(moment).timestamp()


@dataclass
class ThreadView:
    """One reading of an issue or a pull request, with its comments."""

    forge: Forge
    thread: Thread
    issue: Issue | None
    pull: PullRequest | None
    comments: Sequence[Comment]
    progress: ProgressComment
    time: float
    """When the reading began."""

    @classmethod
    def read(cls, forge: Forge, thread: Thread) -> "ThreadView":
        began = time.time()
        issue = None if thread.is_pull_request else forge.issue(thread.number)
        pull = forge.pull_request(thread.number) if thread.is_pull_request else None
        comments = forge.comments(thread)
        return cls(forge, thread, issue, pull, comments, ProgressComment(forge, thread, comments), began)

    @cached_property
    def activity(self) -> list[Activity]:
        return self.forge.activity(self.thread.number)

    @cached_property
    def reviews(self) -> list[PullRequestReview]:
        return self.forge.reviews(self.thread.number)

    def has_posted(self, key: str) -> bool:
        login = self.forge.login().lower()
        return any(
            comment.author.lower() == login and comment.body.startswith(key) for comment in self.comments
        )


def label_request(view: ThreadView, rules: Rules) -> Decision | None:
    """Return the request that the issue's label stands for. A label starts one run, however often it is added."""
    if view.issue is None or view.progress.combined.runs:
        return None
    added = [entry for entry in view.activity if entry.label.lower() == rules.label.lower()]
    if not added:
        return None
    return events.by(added[-1].actor, events.labelled(view.issue, rules, added[-1].time, key="label"))


def written_requests(view: ThreadView, rules: Rules, horizon: float) -> Iterator[Decision]:
    """Yield the thread's `/orchestra` comments and reviews since `horizon`, oldest first."""
    found = [
        events.by(comment.author, events.commented(comment, view.thread, view.issue))
        for comment in view.comments
        if not comment.by_bot
    ]
    if pull := view.pull:
        for review in (review for review in view.reviews if not review.by_bot):
            found += (events.by(review.author, decision) for decision in _in_review(review, pull))
    recent = (decision for decision in found if decision.action is not Action.IGNORE and decision.as_of)
    yield from sorted(
        (decision for decision in recent if seconds(decision.as_of) >= horizon),
        key=lambda decision: seconds(decision.as_of),
    )
    if pull and rules.review:
        yield events.by(pull.author, replace(events.opened(pull), event_key="opened"))


def _in_review(review: PullRequestReview, pull: PullRequest) -> Iterator[Decision]:
    lines = [comment for comment in review.comments if not is_marked(comment.body)]
    if review.state == "dismissed" or not (lines or review.body.strip()):
        return
    yield events.reviewed(pull, review.id, review.body, review.state == "approved", review.submitted_at)
    yield from (events.commented_on_line(pull, comment, review.submitted_at) for comment in lines)


def text_digest(issue: Issue) -> str:
    return hashlib.sha256(f"{issue.title}\0{issue.body}".encode(errors="replace")).hexdigest()[:16]


def may_have_been_edited(view: ThreadView, decision: Decision, updated_at: str) -> bool:
    """Return whether someone without write permission may have changed the issue since a writer asked for it.

    A webhook carries the text that the writer saw, and polling does not. Forges do not all say when a text was
    edited, so any change that nothing a writer did accounts for counts.
    """
    forge, issue = view.forge, view.issue
    if issue is None or not decision.actor or forge.can_write(issue.author):
        return False
    key, _, digest = view.progress.tally.accepted.partition(" ")
    if key == decision.event_key:
        return digest != text_digest(issue)
    if seconds(updated_at) <= seconds(decision.as_of) + _SAME_MOMENT_SECONDS:
        return False
    later = [(entry.actor, entry.time) for entry in view.activity]
    later += (
        (comment.author, comment.updated_at) for comment in view.comments if not is_marked(comment.body)
    )
    last = {actor for actor, moment in later if seconds(updated_at) <= seconds(moment) + _SAME_MOMENT_SECONDS}
    ours = (comment.updated_at for comment in view.comments if comment.author == forge.login())
    if digest == text_digest(issue) and any(
        seconds(updated_at) <= seconds(at) + _SAME_MOMENT_SECONDS for at in ours
    ):
        return False
    return not any(map(forge.can_write, last))
