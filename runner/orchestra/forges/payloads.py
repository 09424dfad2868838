"""Reads the JSON objects that GitHub and Gitea send, in both API replies and events."""

from typing import Any

from orchestra.forges.forge import Comment, Issue, PullRequest

FAILED = ("failure", "timed_out")


def login_of(user: Any) -> str:
    """Return a user's name, or `ghost` for a deleted account, which the forge sends as null."""
    return str(user["login"]) if user else "ghost"


def is_bot(user: Any) -> bool:
    # Gitea gives its Actions user the id -2.
    return bool(user) and (
        user.get("type") == "Bot" or user["login"].endswith("[bot]") or user.get("id") == -2
    )


def read_issue(data: Any) -> Issue:
    return Issue(
        int(data["number"]), data["title"], data.get("body") or "", login_of(data["user"]), data["html_url"]
    )


def read_comment(data: Any) -> Comment:
    user = data["user"]
    return Comment(data["id"], login_of(user), data.get("body") or "", data["updated_at"], is_bot(user))


def read_pull_request(data: Any) -> PullRequest:
    head, base, number = data["head"], data["base"], int(data["number"])
    return PullRequest(
        number=number,
        url=data["html_url"],
        title=data["title"],
        body=data["body"] or "",
        author=login_of(data["user"]),
        head=head["ref"],
        head_sha=head["sha"],
        base=base["ref"],
        draft=bool(data.get("draft")),
        is_open=data["state"] == "open",
        from_fork=not head["repo"] or head["repo"]["id"] != base["repo"]["id"],
        fetch_ref=f"refs/pull/{number}/head",
    )
