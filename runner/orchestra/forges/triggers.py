"""Decides whether an event may start a run, by the sender's permission and the thread's caps."""

from dataclasses import replace
from datetime import datetime

from orchestra.forges.bodies import is_marked
from orchestra.forges.decision import Action, Decision, Rules, ignore
from orchestra.forges.events import Payload, interpret
from orchestra.forges.forge import Forge, Thread
from orchestra.forges.progress import ACTIONS_JOB, ProgressComment, ThreadUsage


def decide(
    payload: Payload, rules: Rules, forge: Forge | None, *, event_name: str = "", job: int | None = None
) -> Decision:
    """Return what to do about an event, and why. It writes nothing.

    Without a `forge`, the decision lists the checks that could not be made. `job` is this workflow run's id,
    which lets a re-run answer its event again.
    """
    decision = interpret(payload, rules, event_name)
    if decision.action is Action.IGNORE:
        return decision
    if forge is None:
        return replace(decision, unchecked=_needs_token(decision))
    return guard(decision, rules, forge, job=job)


def guard(
    decision: Decision,
    rules: Rules,
    forge: Forge,
    *,
    job: int | None = None,
    tally: ThreadUsage | None = None,
) -> Decision:
    """Return the decision if its sender may ask for it and its thread has room, and otherwise one to ignore it.

    Pass the thread's `tally` if it has just been read.
    """
    if decision.actor and not forge.can_write(decision.actor):
        return ignore(f"{decision.actor} has no write permission on {forge.repository}.")
    for step in (_with_pull_request, _with_review):
        decision = step(decision, forge)
    if decision.thread is None:
        return decision
    tally = tally or ProgressComment(forge, decision.thread).combined
    return _within_caps(replace(decision, tally=tally), rules, job)


def _needs_token(decision: Decision) -> tuple[str, ...]:
    guards = {
        f"that {decision.actor} has write permission": decision.actor,
        "that the commit is the head of an open pull request": decision.failed_commit,
        "the thread's caps on runs and spend": decision.thread or decision.failed_commit,
    }
    return tuple(guard for guard, applies in guards.items() if applies)


def _with_pull_request(decision: Decision, forge: Forge) -> Decision:
    pull = decision.pull_request
    if decision.failed_commit:
        pull = forge.find_pull_request(decision.failed_branch)
        if pull is None:
            return ignore(f"{decision.failed_branch} has no open pull request.")
        if pull.head_sha != decision.failed_commit:
            return ignore(f"{decision.failed_branch} has moved on since the commit that failed.")
    elif pull is None and decision.thread and decision.thread.is_pull_request:
        pull = forge.pull_request(decision.thread.number)
    if pull is None:
        return decision
    if not pull.is_open:
        return ignore(f"Pull request {pull.number} is closed.")
    return replace(decision, pull_request=pull, thread=Thread(pull.number, is_pull_request=True))


def _with_review(decision: Decision, forge: Forge) -> Decision:
    if decision.review_id is None or decision.thread is None:
        return decision
    by_actor = [review for review in forge.reviews(decision.thread.number) if review.author == decision.actor]
    matching = [review for review in by_actor if decision.review_id in (0, review.id)]
    if not matching:
        return ignore("The review is no longer there.")
    comments = tuple(comment for comment in matching[-1].comments if not is_marked(comment.body))
    if not comments and not decision.text:
        return ignore("The review asks for nothing.")
    return replace(
        decision, line_comments=comments, review_id=matching[-1].id, event_key=f"review:{matching[-1].id}"
    )


def _within_caps(decision: Decision, rules: Rules, job: int | None) -> Decision:
    tally = decision.tally
    if decision.event_key in tally.events and (job is None or job != tally.job):
        return ignore("This event has been answered already.")
    if tally.claim and tally.claim.owner != ACTIONS_JOB and tally.claim.is_current:
        return ignore("A watcher is at work on this thread, and takes up its events.")
    # GitHub's event for a label has no key, so that labelling again starts again.
    may_be_answered = decision.action is Action.RUN and not decision.event_key and "label" in tally.events
    if may_be_answered and datetime.fromisoformat(decision.as_of).timestamp() <= tally.began:
        return ignore("This event has been answered already.")
    if tally.runs >= rules.max_runs or tally.spent_usd >= rules.max_spend_usd:
        reason = (
            f"This thread has used {tally.runs} of its {rules.max_runs} runs and ${tally.spent_usd:.2f} of "
            f"its ${rules.max_spend_usd:.2f}. Raise `ci.max_runs` or `ci.max_budget` in the default branch's "
            "team settings, or open a new thread."
        )
        return Decision(Action.IGNORE, reason, thread=decision.thread, tally=tally, capped=True)
    if decision.action is Action.APPROVE and not tally.run_id:
        return ignore("There is no run on this thread to approve.")
    answers_a_run = decision.action is Action.RUN and decision.text and tally.run_id
    action = Action.FOLLOW_UP if answers_a_run else decision.action
    return replace(decision, action=action, budget_usd=rules.max_spend_usd - tally.spent_usd)
