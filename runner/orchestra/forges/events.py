"""Works out what a GitHub or Gitea event asks for, from its payload alone."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestra.core.errors import Problem, UsageError
from orchestra.forges.bodies import is_marked
from orchestra.forges.decision import BRANCH_PREFIX, COMMAND, Action, Decision, Rules, ignore
from orchestra.forges.forge import LineComment, PullRequest, Thread
from orchestra.forges.payloads import FAILED, is_bot, login_of, read_issue, read_pull_request

# GitHub sends no payload above 25 MB.
MAX_EVENT_BYTES = 32 << 20
_REMEDY = "Give the JSON payload that GITHUB_EVENT_PATH names in a workflow."
_COMMAND = re.compile(rf"\s*+{COMMAND}(?![\w/-])[:,]?(.*)", re.I | re.S)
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
    if is_bot(payload["sender"]):
        return ignore(f"{actor} is a bot.")
    return replace(decision, actor=actor, reason=f"{actor} {decision.reason}")


def _request(body: str | None) -> str | None:
    """Return the text after `/orchestra`, or None if the body does not start with that command."""
    match = _COMMAND.match(body or "")
    return match[1].replace("\r\n", "\n").strip() if match else None


def _is_ours(pull: PullRequest) -> bool:
    return (pull.push_branch or "").startswith(BRANCH_PREFIX)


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
    issue = read_issue(data)
    decision = Decision(
        Action.RUN,
        f"labelled issue {issue.number} `{rules.label}`.",
        thread=Thread(issue.number),
        issue=issue,
        as_of=data["updated_at"],
        event_key="label" if action == "label_updated" else "",
    )
    return _from_person(payload, decision)


def _comment(payload: Payload, rules: Rules) -> Decision:
    comment, data = payload["comment"], payload["issue"]
    if payload["action"] != "created":
        return ignore(f"The comment was {payload['action']}; only a new one counts.")
    if is_marked(comment["body"] or ""):
        return ignore("The comment is Orchestra's own.")
    if (text := _request(comment["body"])) is None:
        return ignore(f"The comment does not start with `{COMMAND}`.")
    issue, on_pull = read_issue(data), bool(data.get("pull_request"))
    word = text.lower().rstrip(".!")
    action = Action.FOLLOW_UP if on_pull else Action.RUN
    if word == "approve" or (on_pull and word == "review"):
        action, text = Action(word), ""
    decision = Decision(
        action,
        f"wrote `{COMMAND}` on {'pull request' if on_pull else 'issue'} {issue.number}.",
        text=text,
        thread=Thread(issue.number, on_pull),
        issue=None if on_pull else issue,
        as_of=comment["updated_at"],
        event_key=f"comment:{comment['id']}",
    )
    return _from_person(payload, decision)


def _review(payload: Payload, rules: Rules) -> Decision:
    review, pull = payload["review"], read_pull_request(payload["pull_request"])
    body = review.get("body") or review.get("content") or ""
    if payload["action"] not in ("submitted", "reviewed"):
        return ignore(f"The review was {payload['action']}; only a new one counts.")
    if is_marked(body):
        return ignore("The review is Orchestra's own.")
    if (text := _request(body)) is None:
        if not _is_ours(pull):
            return ignore(f"The branch is not Orchestra's, and the review does not start with `{COMMAND}`.")
        if (review.get("state") or review["type"]).lower().endswith("approved"):
            return ignore("The review approves the change.")
        text = body.strip()
    number = review.get("id", 0)
    details = {"review_id": number, "event_key": f"review:{number}" if number else ""}
    as_of = review.get("submitted_at", "")
    return _from_person(
        payload, _on_pull(pull, Action.FOLLOW_UP, "reviewed", text=text, as_of=as_of, **details)
    )


def _line_comment(payload: Payload, rules: Rules) -> Decision:
    comment, pull = payload["comment"], read_pull_request(payload["pull_request"])
    if payload["action"] != "created" or (text := _request(comment["body"])) is None:
        return ignore(
            f"A line comment is answered with its review, unless it is new and starts with `{COMMAND}`."
        )
    if _is_ours(pull):
        return ignore("On Orchestra's own branch, a line comment is answered with its review.")
    line = comment.get("line") if comment.get("side") != "LEFT" else None
    decision = _on_pull(
        pull,
        Action.FOLLOW_UP,
        f"wrote `{COMMAND}` on a line of",
        line_comments=(LineComment(comment["path"], line, text, comment["diff_hunk"]),),
        as_of=comment["updated_at"],
        event_key=f"comment:{comment['id']}",
    )
    return _from_person(payload, decision)


def _pull_request(payload: Payload, rules: Rules) -> Decision:
    pull = read_pull_request(payload["pull_request"])
    if not rules.review:
        return ignore("This workflow does not review pull requests.")
    if payload["action"] not in ("opened", "reopened", "ready_for_review"):
        return ignore(f"The pull request was {payload['action']}; it is reviewed when it is opened or ready.")
    if _is_ours(pull):
        return ignore("The pull request is Orchestra's own.")
    if pull.draft:
        return ignore("The pull request is a draft.")
    return _from_person(payload, _on_pull(pull, Action.REVIEW, "opened", event_key=f"head:{pull.head_sha}"))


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
    if not branch or not branch.startswith(BRANCH_PREFIX):
        return ignore("CI failed on a branch that is not Orchestra's.")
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
