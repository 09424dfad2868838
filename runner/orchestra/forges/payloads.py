"""Reads the JSON objects that GitHub and Gitea send, in both API replies and events."""

import re
from collections.abc import Iterable
from typing import Any

from orchestra.forges.forge import (
    Comment,
    Issue,
    LineComment,
    PullRequest,
    PullRequestReview,
    ReviewState,
    Thread,
    ThreadSummary,
)

FAILED = ("failure", "timed_out")
_NOT_IN_A_LABEL = re.compile(r"[^\w .-]")
_REVIEW_STATES: dict[str, ReviewState] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes_requested",
    "REQUEST_CHANGES": "changes_requested",
    "DISMISSED": "dismissed",
}


def login_of(user: Any) -> str:
    """Return a user's name, or `ghost` for a deleted account, which the forge sends as null."""
    return str(user["login"]) if user else "ghost"


def is_bot(user: Any) -> bool:
    # Gitea gives its Actions user the id -2.
    return bool(user) and (
        user.get("type") == "Bot" or user["login"].endswith("[bot]") or user.get("id") == -2
    )


def body_of(data: Any) -> str:
    """Return an issue's or a comment's text, with a link to each file that Gitea lists below it."""
    body = data.get("body") or ""
    links = [
        f"[{_NOT_IN_A_LABEL.sub('-', asset['name'])}](/attachments/{asset['uuid']})"
        for asset in data.get("assets") or ()
        if asset["uuid"] not in body
    ]
    return "\n\n".join(filter(None, [body, *links]))


def read_issue(data: Any) -> Issue:
    return Issue(
        int(data["number"]),
        data["title"],
        body_of(data),
        login_of(data["user"]),
        data["html_url"],
        is_open=data.get("state") != "closed",
    )


def read_thread(data: Any) -> ThreadSummary:
    issue = read_issue(data)
    return ThreadSummary(
        thread=Thread(issue.number, is_pull_request=bool(data.get("pull_request"))),
        title=issue.title,
        body=issue.body,
        author=issue.author,
        url=issue.url,
        is_open=issue.is_open,
        labels=tuple(label["name"] for label in data["labels"] or ()),
        comments=data["comments"],
        updated_at=data["updated_at"],
    )


def read_review(data: Any, comments: Iterable[LineComment] = ()) -> PullRequestReview:
    return PullRequestReview(
        id=data["id"],
        author=login_of(data["user"]),
        body=data["body"] or "",
        comments=tuple(comments),
        state="dismissed" if data.get("dismissed") else _REVIEW_STATES.get(data["state"], "commented"),
        commit=data["commit_id"] or "",
        submitted_at=data.get("submitted_at") or "",
        by_bot=is_bot(data["user"]),
    )


def read_comment(data: Any) -> Comment:
    user = data["user"]
    return Comment(data["id"], login_of(user), body_of(data), data["updated_at"], is_bot(user))


def read_pull_request(data: Any) -> PullRequest:
    head, base, number = data["head"], data["base"], int(data["number"])
    fetch_ref = f"refs/pull/{number}/head"
    return PullRequest(
        number=number,
        url=data["html_url"],
        title=data["title"],
        body=data["body"] or "",
        author=login_of(data["user"]),
        # Once the branch is deleted, Gitea has its name only in the label.
        head=head.get("label", fetch_ref) if head["ref"] == fetch_ref else head["ref"],
        head_sha=head["sha"],
        base=base["ref"],
        draft=bool(data.get("draft")),
        is_open=data["state"] == "open",
        from_fork=not head["repo"] or head["repo"]["id"] != base["repo"]["id"],
        fetch_ref=fetch_ref,
        merged=bool(data.get("merged_at") or data.get("merged")),
    )
