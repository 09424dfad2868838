"""Reads the JSON objects that GitLab's API sends."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from orchestra.forges.forge import (
    CiState,
    Comment,
    Issue,
    LineComment,
    PullRequest,
    PullRequestReview,
    ReviewState,
    Thread,
    ThreadSummary,
)

# A note does not say that its author is a bot, but GitLab names the users of access tokens this way.
_BOT_NAME = re.compile(r"(project|group)_\d+_bot(\d*|_\w+)|service_account_\w+")
_REVIEW_NOTES: dict[str, ReviewState] = {
    "approved this merge request": "approved",
    "unapproved this merge request": "dismissed",
    "requested changes": "changes_requested",
}
_JOB_STATES: dict[str, CiState] = {
    "success": "passed",
    "failed": "failed",
    "canceled": "failed",
    "skipped": "none",
}


def username(user: Any) -> str:
    """Return a user's name, or `ghost` for a deleted account."""
    return str(user["username"]) if user else "ghost"


def read_issue(data: Any) -> Issue:
    return Issue(
        number=data["iid"],
        title=data["title"],
        body=data["description"] or "",
        author=username(data["author"]),
        url=data["web_url"],
        confidential=data["confidential"],
        is_open=data["state"] == "opened",
    )


def read_thread(data: Any) -> ThreadSummary:
    return ThreadSummary(
        thread=Thread(data["iid"], is_pull_request="source_branch" in data),
        title=data["title"],
        body=data["description"] or "",
        author=username(data["author"]),
        url=data["web_url"],
        is_open=_is_open(data),
        labels=tuple(data["labels"]),
        comments=data["user_notes_count"],
        updated_at=data["updated_at"],
        confidential=bool(data.get("confidential")),
    )


def thread_of_event(event: Any) -> Thread | None:
    """Return the thread that a project's event is about, or None if it is about something else, such as a commit."""
    note = event.get("note")
    kind, number = (
        (note["noteable_type"], note.get("noteable_iid"))
        if note
        else (event["target_type"], event["target_iid"])
    )
    return Thread(number, kind == "MergeRequest") if number and kind in ("Issue", "MergeRequest") else None


def read_comment(note: Any) -> Comment:
    author = username(note["author"])
    return Comment(note["id"], author, note["body"], note["updated_at"], bool(_BOT_NAME.fullmatch(author)))


def read_pull_request(data: Any) -> PullRequest:
    return PullRequest(
        number=data["iid"],
        url=data["web_url"],
        title=data["title"],
        body=data["description"] or "",
        author=data["author"]["username"],
        head=data["source_branch"],
        head_sha=data["sha"],
        base=data["target_branch"],
        draft=data["draft"],
        is_open=_is_open(data),
        from_fork=data["source_project_id"] != data["target_project_id"],
        fetch_ref=f"refs/merge-requests/{data['iid']}/head",
        merged=data["state"] == "merged",
    )


def is_review(note: Any) -> bool:
    """Return whether a note is on the diff, or is GitLab's own record of an approval or a request for changes."""
    return note["body"] in _REVIEW_NOTES if note["system"] else bool(note.get("position"))


def read_review(note: Any, versions: Sequence[Any]) -> PullRequestReview:
    """Return a note as a review. GitLab ties no approval to a commit, so the head is found by the time."""
    comment, written = read_comment(note), datetime.fromisoformat(note["created_at"])
    earlier = [version for version in versions if datetime.fromisoformat(version["created_at"]) < written]
    place = note.get("position")
    lines = (
        [LineComment(place["new_path"], place.get("new_line"), comment.body, id=comment.id)] if place else []
    )
    return PullRequestReview(
        id=comment.id,
        author=comment.author,
        body="",
        comments=tuple(lines),
        state=_REVIEW_NOTES[comment.body] if note["system"] else "commented",
        commit=max(earlier, key=lambda version: version["id"])["head_commit_sha"] if earlier else "",
        submitted_at=note["created_at"],
        by_bot=comment.by_bot,
    )


def job_state(job: Any) -> CiState:
    """Return the state of a job, a commit status or a pipeline. One that may fail counts only if it passed."""
    state = _JOB_STATES.get(job["status"], "pending")
    return "none" if job.get("allow_failure") and state != "passed" else state


def _is_open(data: Any) -> bool:
    # A merge request is locked for the moment in which it is being merged.
    return data["state"] in ("opened", "locked")
