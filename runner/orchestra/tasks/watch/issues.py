"""Decides what an issue needs: a run now, a wait for other tasks or for room, or a person."""

from dataclasses import dataclass, replace
from functools import cache

from orchestra.config.run_request import RunRequest
from orchestra.forges.decision import COMMAND, Decision
from orchestra.forges.dependencies import depends_on, find_circle
from orchestra.forges.errors import unless_gone
from orchestra.forges.forge import Issue, PullRequest
from orchestra.publish.task_pull import open_pull_of_issue
from orchestra.report import comments
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.watch import recurring
from orchestra.tasks.watch.dispatch import Dispatcher
from orchestra.tasks.watch.memory import Tracked
from orchestra.tasks.watch.requests import (
    ThreadView,
    label_request,
    may_have_been_edited,
    text_digest,
    written_requests,
)
from orchestra.tasks.watch.tasks import watched_tasks
from orchestra.tasks.watched import TaskState
from orchestra.tasks.work import Work, work_for

_EDITED = (
    "Its author has no write permission, and may have changed the issue since this was asked for."
    f" Read it again, and comment `{COMMAND}` to start."
)


@dataclass(frozen=True)
class _Wait:
    state: TaskState
    reason: str


def attend_issue(dispatcher: Dispatcher, view: ThreadView, tracked: Tracked) -> None:
    """Start the run that an open issue asks for, or else note the state that it is in."""
    assert view.issue
    rules, tally = dispatcher.checkout.rules, view.progress.combined
    first = recurring.request(view) or (label_request(view, rules) if tracked.is_labelled else None)
    requests = [*filter(None, [first]), *written_requests(view, rules, dispatcher.memory.horizon)]
    decision = dispatcher.first_allowed(view, tracked, requests)
    if decision and may_have_been_edited(view, decision, tracked.updated_at):
        dispatcher.turn_down(view, decision, "Not started", _EDITED)
        decision, tracked.read = None, 0
    if decision is None:
        need = view.progress.tally.needs_you
        tracked.enter("needs_you" if need else "in_review" if tally.runs or tally.pull else None, need)
        return
    pull = open_pull_of_issue(view.forge, view.issue.number)
    if pull and decision.event_key == "label":
        events = (*view.progress.tally.events, decision.event_key)
        view.progress.tally = replace(view.progress.tally, events=events, pull=pull.number)
        view.progress.update(comments.pushed(pull.head_sha, pull.url))
        tracked.enter("in_review")
        return
    view.progress.tally = replace(
        view.progress.tally, accepted=f"{decision.event_key} {text_digest(view.issue)}"
    )
    parent = None if pull else _parent(dispatcher, view.issue, tracked)
    if isinstance(parent, _Wait):
        tracked.enter(parent.state, parent.reason)
    else:
        _start(dispatcher, view, tracked, decision, parent)
    if tracked.state in ("queued", "blocked") or isinstance(parent, _Wait):
        text = comments.waiting(str(tracked.state), tracked.reason)
        if view.progress.tally != tally or not any(comment.body.endswith(text) for comment in view.comments):
            view.progress.update(text)


def _start(
    dispatcher: Dispatcher, view: ThreadView, tracked: Tracked, decision: Decision, parent: PullRequest | None
) -> None:
    def make_work(checkout: Checkout, budget: float) -> Work:
        stacked = replace(decision, branch=parent.head) if parent else decision
        work = work_for(stacked, checkout, budget, dispatcher.claims.restore, dispatcher.say)
        return replace(work, after_pull=parent.number) if parent and isinstance(work, RunRequest) else work

    dispatcher.start(view, tracked, decision, make_work)


def _parent(dispatcher: Dispatcher, issue: Issue, tracked: Tracked) -> PullRequest | _Wait | None:
    """Return the pull request to stack the issue's work on, None for the default branch, or why it has to wait."""
    forge, memory = dispatcher.checkout.forge, dispatcher.memory

    @cache
    def read(number: int) -> Issue | None:
        with unless_gone():
            return issue if number == issue.number else forge.issue(number)
        return None

    def is_done(number: int) -> bool:
        found = read(number)
        pulls = (pull for pull in memory.threads.values() if pull.branch and pull.issue == number)
        return found is not None and (not found.is_open or any(pull.state == "merged" for pull in pulls))

    def unfinished(number: int) -> list[int]:
        found = read(number)
        return [other for other in depends_on(found.body) if not is_done(other)] if found else []

    tracked.depends_on = numbers = unfinished(issue.number)
    if missing := [number for number in numbers if read(number) is None]:
        return _Wait("needs_you", f"It depends on #{missing[0]}, which does not exist.")
    if circle := find_circle(issue.number, unfinished):
        tracked.depends_on = circle
        names = ", ".join(f"#{number}" for number in dict.fromkeys(circle))
        return _Wait(
            "needs_you", f"These issues depend on each other in a circle: {names}. Edit one of them."
        )
    if not numbers:
        return None
    pull = open_pull_of_issue(forge, numbers[0]) if len(numbers) == 1 else None
    is_troubled = any(
        task.issue == numbers[0] and task.state == "needs_you" for task in watched_tasks(memory)
    )
    if pull and not is_troubled:
        return pull
    return _Wait("blocked", f"It waits for {', '.join(f'#{number}' for number in numbers)}.")
