"""Decides what an open pull request needs: an answer, a newer base, a repair of its CI, or merging."""

from collections.abc import Iterator
from dataclasses import replace

from orchestra.forges import events
from orchestra.forges.decision import Action, Decision
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import PullRequest, Thread
from orchestra.publish.continue_branch import change_of, merged
from orchestra.report.task_story import read_story
from orchestra.runs.update import update_request
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.watch.dispatch import Dispatcher
from orchestra.tasks.watch.memory import Tracked
from orchestra.tasks.watch.requests import ThreadView, written_requests
from orchestra.tasks.work import Work


def attend_pull(dispatcher: Dispatcher, view: ThreadView, tracked: Tracked) -> None:
    """Start the one run that an open pull request needs most, or else note the state that it is in."""
    tracked.may_merge = False
    if tracked.branch and _follow_parent(dispatcher, view, tracked):
        return
    requests = written_requests(view, dispatcher.checkout.rules, dispatcher.memory.horizon)
    if decision := dispatcher.first_allowed(view, tracked, requests):
        dispatcher.start(view, tracked, _with_later_reviews(dispatcher, view, tracked, decision, requests))
        return
    if tracked.branch and (
        _resolve_conflict(dispatcher, view, tracked) or _repair_ci(dispatcher, view, tracked)
    ):
        return
    need = view.progress.tally.needs_you
    tracked.enter("needs_you" if need else "in_review" if tracked.branch else None, need)
    tracked.may_merge = bool(tracked.branch) and not need and _is_approved(dispatcher.checkout, view, tracked)


def _with_later_reviews(
    dispatcher: Dispatcher, view: ThreadView, tracked: Tracked, first: Decision, rest: Iterator[Decision]
) -> Decision:
    """Join all unanswered reviews into one decision. On GitLab each line comment is a review of its own."""
    reviews = (request for request in rest if request.review_id)
    while first.review_id and (later := dispatcher.first_allowed(view, tracked, reviews)):
        first = replace(
            first,
            text="\n\n".join(filter(None, [first.text, later.text])),
            line_comments=(*first.line_comments, *later.line_comments),
            later_reviews=(*first.later_reviews, later.review_id or 0),
            as_of=later.as_of,
        )
    return first


def _follow_parent(dispatcher: Dispatcher, view: ThreadView, tracked: Tracked) -> bool:
    """Once the pull request that this one is stacked on has merged, retarget it and bring it up to date."""
    key = f"parent:{tracked.after}"
    if not (view.pull and tracked.after) or key in view.progress.combined.events:
        return False
    parent = view.forge.pull_request(tracked.after)
    if not parent.merged:
        if not parent.is_open and view.pull.base == parent.head:
            tracked.enter("needs_you", f"It is stacked on pull request {parent.number}, which was closed.")
        return tracked.state == "needs_you" and not parent.is_open and view.pull.base == parent.head
    if view.pull.base == parent.head:
        view.forge.retarget(view.pull.number, parent.base)
        view.pull, tracked.base = replace(view.pull, base=parent.base), parent.base
    return _update(dispatcher, view, tracked, key, f"Pull request {parent.number} has merged.", parent)


def _resolve_conflict(dispatcher: Dispatcher, view: ThreadView, tracked: Tracked) -> bool:
    assert view.pull
    checkout, change = dispatcher.checkout, change_of(view.pull, dispatcher.checkout.destination)
    if change.base == change.target:
        return False
    if not merged(checkout.repository, checkout.home, [change.head, change.target]).conflicts:
        return False
    if _update(
        dispatcher, view, tracked, f"update:{change.head}", f"Pull request {view.pull.number} conflicts."
    ):
        return True
    tracked.enter("needs_you", view.progress.tally.needs_you or f"It conflicts with {view.pull.base}.")
    return True


def _update(
    dispatcher: Dispatcher,
    view: ThreadView,
    tracked: Tracked,
    key: str,
    why: str,
    parent: PullRequest | None = None,
) -> bool:
    """Have the base merged into the pull request, unless that was tried for this key. Return whether it is."""
    pull = view.pull
    assert pull

    def make_work(checkout: Checkout, budget: float) -> Work | None:
        return update_request(checkout.request(budget), checkout.destination, pull, parent=parent)

    decision = dispatcher.first_allowed(view, tracked, [_own_decision(pull, key, why)])
    return decision is not None and dispatcher.start(view, tracked, decision, make_work, "update")


def _repair_ci(dispatcher: Dispatcher, view: ThreadView, tracked: Tracked) -> bool:
    assert view.pull
    state = view.forge.ci_state(view.pull.head_sha)
    tracked.ci = state
    if state != "failed":
        return False
    failure = replace(events.ci_failed(view.pull.head, view.pull.head_sha), thread=view.thread)
    if decision := dispatcher.first_allowed(view, tracked, [failure]):
        return dispatcher.start(view, tracked, decision)
    tracked.enter("needs_you", view.progress.tally.needs_you or "Its CI fails.")
    return True


def _is_approved(checkout: Checkout, view: ThreadView, tracked: Tracked) -> bool:
    """Return whether merging is turned on, and a writer has approved this verified pull request at its present head."""
    pull, forge = view.pull, view.forge
    if checkout.team.pull_request.merge != "when_approved" or not pull or pull.draft or not tracked.verified:
        return False
    if events.is_our_branch(pull.base):
        return False
    approvals = forge.approvals(pull)
    approvers = (user for user in approvals.approved_by if user.lower() != forge.login().lower())
    return any(map(forge.can_write, approvers)) and not any(
        map(forge.can_write, approvals.changes_requested_by)
    )


def merge_next(dispatcher: Dispatcher) -> None:
    """Take the first approved pull request one step towards its merge: prove it on the present base, or merge it."""
    threads = sorted(dispatcher.memory.threads.values(), key=lambda tracked: tracked.thread.number)
    if any(tracked.tally.claim and tracked.tally.claim.kind == "proof" for tracked in threads):
        return
    for tracked in threads:
        if tracked.may_merge and tracked.state == "in_review" and tracked.ci in ("passed", "none"):
            view = ThreadView.read(dispatcher.checkout.forge, tracked.thread)
            if _merge_or_prove(dispatcher, view, tracked):
                return


def _merge_or_prove(dispatcher: Dispatcher, view: ThreadView, tracked: Tracked) -> bool:
    """Return whether the pull request took the turn. Everything is checked again, since people act meanwhile."""
    pull, forge, tally, checkout = view.pull, view.forge, view.progress.combined, dispatcher.checkout
    assert pull
    is_unchanged = pull.is_open and not tally.claim and tracked.commits.startswith(pull.head_sha)
    if not (
        is_unchanged
        and _is_approved(checkout, view, tracked)
        and forge.ci_state(pull.head_sha) in ("passed", "none")
    ):
        tracked.read, tracked.may_merge = 0, False
        return False
    change, story = change_of(pull, checkout.destination), read_story(pull.body)
    is_our_head = story is not None and story.commit == change.head
    commits = f"{change.head} {change.target}"
    if tally.proved == commits or (is_our_head and change.base == change.target):
        return _merge(dispatcher, pull, tracked, sets_status=not is_our_head)
    if (key := f"proof:{commits}") in tally.events:
        why = f"Pull request {pull.number} is not proved on the present base."
        if not _update(dispatcher, view, tracked, f"update:{change.head}", why):
            tracked.enter("needs_you", why)
        return False

    def make_work(checkout: Checkout, budget: float) -> Work | None:
        request = update_request(checkout.request(budget), checkout.destination, pull, prove_only=True)
        # The base may have moved again, and the claim has to name the one that is proved.
        return request if request and request.base == change.target else None

    decision = _own_decision(pull, key, f"Pull request {pull.number} is approved.")
    dispatcher.start(view, tracked, decision, make_work, "proof")
    return True


def _merge(dispatcher: Dispatcher, pull: PullRequest, tracked: Tracked, *, sets_status: bool) -> bool:
    forge = dispatcher.checkout.forge
    try:
        if sets_status:
            forge.set_status(pull.head_sha, passed=True, description="The checks pass on the present base.")
        forge.merge(pull.number, pull.head_sha)
    except ForgeError as error:
        if error.reason in ("rate_limited", "unavailable"):
            raise
        if tracked.reason != str(error):
            dispatcher.say(f"Pull request {pull.number} cannot be merged yet. {error}")
        tracked.reason = str(error)
        return False
    dispatcher.say(f"Merged pull request {pull.number}.")
    tracked.enter("merged")
    tracked.may_merge, tracked.read = False, 0
    return True


def _own_decision(pull: PullRequest, key: str, why: str) -> Decision:
    thread = Thread(pull.number, is_pull_request=True)
    return Decision(Action.FOLLOW_UP, why, thread=thread, pull_request=pull, event_key=key)
