"""Works out what an event asks for: from a GitHub or Gitea payload or, for the watcher, from what it has read."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestra.core.errors import Problem, UsageError
from orchestra.forges.bodies import is_marked
from orchestra.forges.decision import BRANCH_PREFIX, COMMAND, Action, Decision, Rules, ignore
from orchestra.forges.forge import Comment, Issue, LineComment, PullRequest, Thread
from orchestra.forges.payloads import FAILED, body_of, is_bot, login_of, read_issue, read_pull_request

# GitHub sends no payload above 25 MB.
MAX_EVENT_BYTES = 32 << 20
_REMEDY = "Give the JSON payload that GITHUB_EVENT_PATH names in a workflow."
_COMMAND = re.compile(rf"\s*+{COMMAND}(?![\w/-])[:,]?(.*)", re.I | re.S)
_WITH_ITS_REVIEW = (
    f"A line comment is answered with its review, unless it is new and starts with `{COMMAND}`."
)
_CI_EVENTS = ("push", "pull_request", "workflow_dispatch")

Payload = dict[str, Any]


def read_event(path: Path) -> Payload:
    """Return the event in a JSON file. Raises `UsageError` if it cannot be read."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_EVENT_BYTES + 1)
        if len(content) > MAX_EVENT_BYTES:
            raise ValueError(f"it is above {MAX_EVENT_BYTES >> 20} MB")
        payload = json.loads(content)
        if not isinstance(payload, dict):
            raise ValueError("it is not a JSON object")
    except (OSError, ValueError, RecursionError) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "msg", error)
        line = getattr(error, "lineno", None)
        raise UsageError(Problem(f"Cannot read the event: {cause}.", _REMEDY, str(path), line)) from None
    return payload


def interpret(payload: Payload, rules: Rules, event_name: str = "") -> Decision:
    """Return what an event asks for.

    This checks no permission or cap, so act only on what `triggers.decide` returns.
    """
    try:
        return _reader(payload, event_name)(payload, rules)
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = (
            f"it has no `{error.args[0]}`" if isinstance(error, KeyError) else "a field has the wrong type"
        )
        raise UsageError(Problem(f"The event is not as a forge sends it: {cause}.", _REMEDY)) from None


def _reader(payload: Payload, event_name: str) -> Callable[[Payload, Rules], Decision]:
    """Choose the reader by the payload's fields, since a saved payload has no event name and Gitea's names differ."""
    present = {key for key, value in payload.items() if value is not None}
    if event_name == "schedule" or "schedule" in present:
        return _schedule
    for keys, reader in (
        ({"workflow_run"}, _workflow_run),
        ({"check_run"}, _check_run),
        ({"comment", "issue"}, _comment),
        ({"comment", "pull_request"}, _line_comment),
        ({"review", "pull_request"}, _review),
        ({"pull_request"}, _pull_request),
        ({"issue"}, _issue),
        ({"workflow", "ref"}, _dispatch),
    ):
        if keys <= present:
            return reader
    return lambda *_: ignore(f"Orchestra does not act on {event_name or 'such'} events.")


def _from_person(payload: Payload, decision: Decision) -> Decision:
    """Name the sender in the decision, or ignore the event if a bot sent it."""
    actor = login_of(payload["sender"])
    is_from_bot = is_bot(payload["sender"]) and decision.action is not Action.IGNORE
    return ignore(f"{actor} is a bot.") if is_from_bot else by(actor, decision)


def by(actor: str, decision: Decision) -> Decision:
    """Return the decision with the person who asked for it, whose permission is then checked."""
    if decision.action is Action.IGNORE:
        return decision
    return replace(decision, actor=actor, reason=f"{actor} {decision.reason}")


def _request(body: str | None) -> str | None:
    """Return the text after `/orchestra`, or None if the body does not start with that command."""
    match = _COMMAND.match(body or "")
    return match[1].replace("\r\n", "\n").strip() if match else None


def is_our_branch(branch: str | None) -> bool:
    return (branch or "").startswith(BRANCH_PREFIX)


def _on_pull(pull: PullRequest, action: Action, did: str, **details: Any) -> Decision:
    thread = Thread(pull.number, is_pull_request=True)
    return Decision(action, f"{did} pull request {pull.number}.", thread=thread, pull_request=pull, **details)


def _issue(payload: Payload, rules: Rules) -> Decision:
    data, action = payload["issue"], payload["action"]
    if action not in ("labeled", "label_updated"):
        return ignore(f"The issue was {action}; only the label `{rules.label}` or `{COMMAND}` starts a run.")
    # Gitea does not say which label changed, so there the label starts one run and no more.
    added = [payload["label"]] if action == "labeled" else data["labels"]
    if rules.label.lower() not in (label["name"].lower() for label in added):
        return ignore(f"The label is not `{rules.label}`.")
    if data["state"] != "open":
        return ignore("The issue is closed.")
    key = "label" if action == "label_updated" else ""
    return _from_person(payload, labelled(read_issue(data), rules, data["updated_at"], key))


def labelled(issue: Issue, rules: Rules, when: str, key: str) -> Decision:
    """Return what our label on an issue asks for."""
    reason = f"labelled issue {issue.number} `{rules.label}`."
    return Decision(Action.RUN, reason, thread=Thread(issue.number), issue=issue, as_of=when, event_key=key)


def _comment(payload: Payload, rules: Rules) -> Decision:
    if payload["action"] != "created":
        return ignore(f"The comment was {payload['action']}; only a new one counts.")
    issue, on_pull = read_issue(payload["issue"]), bool(payload["issue"].get("pull_request"))
    data = payload["comment"]
    comment = Comment(data["id"], "", body_of(data), data["updated_at"])
    return _from_person(
        payload, commented(comment, Thread(issue.number, on_pull), None if on_pull else issue)
    )


def commented(comment: Comment, thread: Thread, issue: Issue | None) -> Decision:
    """Return what a comment on an issue or a pull request asks for."""
    if is_marked(comment.body):
        return ignore("The comment is Orchestra's own.")
    if (text := _request(comment.body)) is None:
        return ignore(f"The comment does not start with `{COMMAND}`.")
    word, on_pull = text.lower().rstrip(".!"), thread.is_pull_request
    action = Action.FOLLOW_UP if on_pull else Action.RUN
    if word == "approve" or (on_pull and word == "review"):
        action, text = Action(word), ""
    return Decision(
        action,
        f"wrote `{COMMAND}` on {'pull request' if on_pull else 'issue'} {thread.number}.",
        text=text,
        thread=thread,
        issue=issue,
        as_of=comment.updated_at,
        event_key=f"comment:{comment.id}",
    )


def _review(payload: Payload, rules: Rules) -> Decision:
    review, pull = payload["review"], read_pull_request(payload["pull_request"])
    if payload["action"] not in ("submitted", "reviewed"):
        return ignore(f"The review was {payload['action']}; only a new one counts.")
    body = review.get("body") or review.get("content") or ""
    approves = (review.get("state") or review["type"]).lower().endswith("approved")
    return _from_person(
        payload, reviewed(pull, review.get("id", 0), body, approves, review.get("submitted_at", ""))
    )


def reviewed(pull: PullRequest, number: int, body: str, approves: bool, when: str) -> Decision:
    """Return what a review asks for. `number` is its id, or 0 if that is not known."""
    if is_marked(body):
        return ignore("The review is Orchestra's own.")
    if (text := _request(body)) is None:
        if not is_our_branch(pull.push_branch):
            return ignore(f"The branch is not Orchestra's, and the review does not start with `{COMMAND}`.")
        if approves:
            return ignore("The review approves the change.")
        text = body.strip()
    key = f"review:{number}" if number else ""
    return _on_pull(
        pull, Action.FOLLOW_UP, "reviewed", text=text, as_of=when, review_id=number, event_key=key
    )


def _line_comment(payload: Payload, rules: Rules) -> Decision:
    data, pull = payload["comment"], read_pull_request(payload["pull_request"])
    if payload["action"] != "created":
        return ignore(_WITH_ITS_REVIEW)
    line = data.get("line") if data.get("side") != "LEFT" else None
    comment = LineComment(data["path"], line, data["body"], data["diff_hunk"], data["id"])
    return _from_person(payload, commented_on_line(pull, comment, data["updated_at"]))


def commented_on_line(pull: PullRequest, comment: LineComment, when: str) -> Decision:
    """Return what a comment on a line asks for by itself, apart from its review."""
    if (text := _request(comment.body)) is None:
        return ignore(_WITH_ITS_REVIEW)
    if is_our_branch(pull.push_branch):
        return ignore("On Orchestra's own branch, a line comment is answered with its review.")
    details = {
        "line_comments": (replace(comment, body=text),),
        "as_of": when,
        "event_key": f"comment:{comment.id}",
    }
    return _on_pull(pull, Action.FOLLOW_UP, f"wrote `{COMMAND}` on a line of", **details)


def _pull_request(payload: Payload, rules: Rules) -> Decision:
    pull = read_pull_request(payload["pull_request"])
    if not rules.review:
        return ignore("This workflow does not review pull requests.")
    if payload["action"] not in ("opened", "reopened", "ready_for_review"):
        return ignore(f"The pull request was {payload['action']}; it is reviewed when it is opened or ready.")
    return _from_person(payload, opened(pull))


def opened(pull: PullRequest) -> Decision:
    """Return the decision to review a new pull request, unless it is a draft or our own."""
    if is_our_branch(pull.push_branch):
        return ignore("The pull request is Orchestra's own.")
    if pull.draft:
        return ignore("The pull request is a draft.")
    return _on_pull(pull, Action.REVIEW, "opened", event_key=f"head:{pull.head_sha}")


def _workflow_run(payload: Payload, rules: Rules) -> Decision:
    run = payload["workflow_run"]
    decision = _ci_result(run.get("conclusion"), run["head_branch"], run["head_sha"])
    if decision.action is Action.IGNORE:
        return decision
    if (run.get("head_repository") or {}).get("id") != payload["repository"]["id"]:
        return ignore("The workflow ran for a fork.")
    # A job of ours that answers a review runs on the same branch, and may fail too.
    return decision if run["event"] in _CI_EVENTS else ignore(f"A {run['event']} workflow is not CI.")


def _check_run(payload: Payload, rules: Rules) -> Decision:
    check = payload["check_run"]
    return _ci_result(check["conclusion"], check["check_suite"]["head_branch"], check["head_sha"])


def _ci_result(conclusion: str | None, branch: str | None, commit: str) -> Decision:
    if conclusion not in FAILED:
        return ignore(f"CI did not fail: its result is {conclusion or 'not in yet'}.")
    if not branch or not is_our_branch(branch):
        return ignore("CI failed on a branch that is not Orchestra's.")
    return ci_failed(branch, commit)


def ci_failed(branch: str, commit: str) -> Decision:
    """Return the decision to repair a branch of ours whose CI failed."""
    details: dict[str, Any] = {"failed_branch": branch, "failed_commit": commit, "event_key": f"ci:{commit}"}
    return Decision(Action.FOLLOW_UP, f"CI failed on {branch}.", **details)


def _dispatch(payload: Payload, rules: Rules) -> Decision:
    if goal := ((payload.get("inputs") or {}).get("goal") or rules.goal).strip():
        if payload["ref"].startswith("refs/tags/"):
            return ignore("The workflow was started on a tag, and a pull request needs a branch.")
        branch = payload["ref"].removeprefix("refs/heads/")
        return _from_person(payload, Decision(Action.RUN, "started the workflow.", text=goal, branch=branch))
    return ignore("The workflow was started with no `goal` input, and sets no goal itself.")


def _schedule(payload: Payload, rules: Rules) -> Decision:
    if goal := rules.goal.strip():
        return Decision(Action.RUN, "The schedule came due.", text=goal)
    return ignore("The schedule came due, but the workflow sets no goal.")
