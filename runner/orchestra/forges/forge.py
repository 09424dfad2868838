"""The interface of a forge client, and the data that passes through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class ForgeServer:
    """The addresses of one server."""

    kind: str
    """The name of its `ForgeKind`, such as `gitlab`."""
    api_url: str
    web_url: str


@dataclass(frozen=True)
class Thread:
    """An issue or a pull request. GitLab numbers the two separately."""

    number: int
    is_pull_request: bool = False


@dataclass(frozen=True)
class Issue:
    """An issue, as it was when it was read."""

    number: int
    title: str
    body: str
    author: str
    url: str
    confidential: bool = False


@dataclass(frozen=True)
class Comment:
    """A comment on an issue, or in a pull request's conversation."""

    id: int
    author: str
    body: str
    updated_at: str = ""
    by_bot: bool = False


@dataclass(frozen=True)
class Proposal:
    """The pull request to open or update. Any model text in it must be sanitised already."""

    head: str
    base: str
    title: str
    body: str
    draft: bool = False
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()


@dataclass(frozen=True)
class PullRequest:
    """A pull request (on GitLab, a merge request) that exists on the forge."""

    number: int
    url: str
    title: str
    body: str
    author: str
    head: str
    head_sha: str
    base: str
    draft: bool
    is_open: bool
    from_fork: bool
    fetch_ref: str
    """Where the base repository keeps the head, also a fork's."""

    @property
    def push_branch(self) -> str | None:
        """The branch to push to, or None for a fork, whose branch name would mean another branch here."""
        return None if self.from_fork else self.head


@dataclass(frozen=True)
class LineComment:
    """A review comment on one line of a changed file."""

    path: str
    line: int | None
    """A line of the new file. None is the file as a whole, or a line that is gone."""
    body: str
    diff_hunk: str = ""


@dataclass(frozen=True)
class PullRequestReview:
    """A submitted review, with its line comments."""

    id: int
    author: str
    body: str
    comments: tuple[LineComment, ...] = ()


@dataclass(frozen=True)
class FailedJob:
    """A CI job that failed."""

    name: str
    url: str
    log: str
    """The end of the log; empty where it has expired."""


class Forge(Protocol):
    """A client for one repository on a forge. Every call blocks, and raises `ForgeError` if it fails."""

    server: ForgeServer
    repository: str
    token: str
    body_limit: int

    def login(self) -> str:
        """Return the name of the user that the token belongs to, who is the author of our comments."""

    def token_scopes(self) -> list[str] | None:
        """Return the token's scopes, or None if the forge does not say, as for a fine-grained token."""

    def default_branch(self) -> str: ...

    def can_write(self, user: str) -> bool:
        """Return whether a user may push to the repository."""

    def issue(self, number: int) -> Issue: ...

    def comments(self, thread: Thread) -> list[Comment]:
        """Return a thread's comments, oldest first."""

    def add_comment(self, thread: Thread, body: str) -> Comment:
        """Post a comment. Like all that we post, it is marked as Orchestra's and cut to `body_limit`."""

    def update_comment(self, thread: Thread, comment_id: int, body: str) -> None: ...

    def pull_request(self, number: int) -> PullRequest: ...

    def find_pull_request(self, head: str) -> PullRequest | None:
        """Return the open pull request from this repository's branch `head`, if there is one."""

    def create_pull_request(self, proposal: Proposal) -> PullRequest: ...

    def update_pull_request(self, number: int, proposal: Proposal) -> PullRequest:
        """Set the title, the body and, where the forge allows, the draft state."""

    def add_labels(self, number: int, labels: Sequence[str]) -> None: ...

    def request_reviewers(self, number: int, reviewers: Sequence[str]) -> None: ...

    def patches(self, number: int) -> dict[str, str]:
        """Return a pull request's diff hunks, by each file's new path."""

    def reviews(self, number: int) -> list[PullRequestReview]:
        """Return a pull request's submitted reviews, oldest first."""

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        """Post a review. Each comment must be on a line of the diff, which `publish_review` ensures."""

    def failed_jobs(self, commit: str) -> list[FailedJob]:
        """Return the CI jobs that failed on a commit."""

    def download_artifact(self, ci_run: int, name: str, destination: Path) -> bool:
        """Save a workflow run's (on GitLab, a job's) artifact as a zip file. Return False if it is gone."""
