"""The interface of a forge client, and the data that passes through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

if TYPE_CHECKING:
    from orchestra.forges.api import Api

VERDICT_CONTEXT = "orchestra/verdict"
"""The name of the commit status that holds Orchestra's verdict."""
STATUS_DESCRIPTION_LIMIT = 140

CiState = Literal["passed", "failed", "pending", "none"]
ReviewState = Literal["approved", "changes_requested", "commented", "dismissed"]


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
    is_open: bool = True


@dataclass(frozen=True)
class ThreadSummary:
    """An issue or a pull request, as a list shows it. All times in this module are ISO 8601."""

    thread: Thread
    title: str
    body: str
    author: str
    url: str
    is_open: bool
    labels: tuple[str, ...]
    comments: int
    updated_at: str
    confidential: bool = False


@dataclass(frozen=True)
class Activity:
    """Something that was done to an issue, other than editing its text. A comment counts."""

    actor: str
    time: str
    label: str = ""
    """The label that was added, if any."""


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
    merged: bool = False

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
    id: int = 0
    """The forge's id, or 0 for a comment that has not been posted."""


@dataclass(frozen=True)
class PullRequestReview:
    """A submitted review, with its line comments."""

    id: int
    author: str
    body: str
    comments: tuple[LineComment, ...] = ()
    state: ReviewState = "commented"
    commit: str = ""
    """The head that was reviewed."""
    submitted_at: str = ""
    by_bot: bool = False


@dataclass(frozen=True)
class Approvals:
    """Who approves a pull request's present head, and who has asked for changes. They may not be writers."""

    approved_by: tuple[str, ...] = ()
    changes_requested_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class FailedJob:
    """A CI job that failed."""

    name: str
    url: str
    log: str
    """The end of the log; empty where it has expired. For outside CI, what its status says."""


class Forge(Protocol):
    """A client for one repository on a forge. Every call blocks, and raises `ForgeError` if it fails."""

    server: ForgeServer
    repository: str
    token: str
    api: "Api"
    body_limit: int

    def login(self) -> str:
        """Return the name of the user that the token belongs to, who is the author of our comments."""

    def token_scopes(self) -> list[str] | None:
        """Return the token's scopes, or None if the forge does not say, as for a fine-grained token."""

    def default_branch(self) -> str: ...

    def can_write(self, user: str) -> bool:
        """Return whether a user may push to the repository."""

    def threads(self, *, since: str = "", label: str = "") -> list[ThreadSummary]:
        """Return the issues and pull requests updated at or after `since`, or the open issues with `label`.

        On Gitea 1.25, `updated_at` moves with a comment, a label, an edit of the text, a review, a push to the
        head and a merge (also the closed issue's). It does not move with an edit of a comment, a commit status
        or a push to the base. Assume the same of GitHub, which is untried.

        GitLab moves its own time for a comment or approval only if that is over a minute old. With `since`,
        its client makes up for this, and misses only a request for changes that has no comment.
        """

    def issue(self, number: int) -> Issue: ...

    def activity(self, number: int) -> list[Activity]:
        """Return what was done to an issue, oldest first."""

    def create_issue(self, title: str, body: str) -> Issue:
        """Open an issue that is marked as Orchestra's."""

    def close_issue(self, number: int) -> None: ...

    def comments(self, thread: Thread) -> list[Comment]:
        """Return a thread's comments, oldest first."""

    def add_comment(self, thread: Thread, body: str) -> Comment:
        """Post a comment. Like all that we post, it is marked as Orchestra's and cut to `body_limit`."""

    def update_comment(self, thread: Thread, comment_id: int, body: str) -> None: ...

    def pull_request(self, number: int) -> PullRequest: ...

    def description(self, pull: PullRequest) -> str:
        """Return a pull request's body, with links to any files that are attached beside it."""

    def open_pull_requests(self) -> list[PullRequest]: ...

    def find_pull_request(self, head: str) -> PullRequest | None:
        """Return the open pull request from this repository's branch `head`, if there is one."""

    def create_pull_request(self, proposal: Proposal) -> PullRequest: ...

    def update_pull_request(self, number: int, proposal: Proposal) -> PullRequest:
        """Set the title, the body and, where the forge allows, the draft state."""

    def retarget(self, number: int, base: str) -> None:
        """Change the branch that a pull request is to be merged into."""

    def merge(self, number: int, head: str) -> None:
        """Merge a pull request by a method that the repository allows, if its head is still the commit `head`.

        A refusal's reason is `head_moved`, `not_mergeable`, or `try_later` if the forge has not yet decided.
        """

    def add_labels(self, number: int, labels: Sequence[str]) -> None: ...

    def request_reviewers(self, number: int, reviewers: Sequence[str]) -> None: ...

    def patches(self, number: int) -> dict[str, str]:
        """Return a pull request's diff hunks, by each file's new path."""

    def reviews(self, number: int) -> list[PullRequestReview]:
        """Return a pull request's submitted reviews, oldest first."""

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        """Post a review. Each comment must be on a line of the diff, which `publish_review` ensures."""

    def reply(self, number: int, comment: LineComment, body: str) -> None:
        """Answer a line comment that `reviews` returned. The answer then shows there as a review of its own."""

    def approvals(self, pull: PullRequest) -> Approvals:
        """Return each reviewer's latest word. An approval counts only if it was given at `pull.head_sha`."""

    def set_status(self, commit: str, *, passed: bool, description: str, url: str = "") -> None:
        """Set a commit's `VERDICT_CONTEXT` status."""

    def ci_state(self, commit: str) -> CiState:
        """Return the worst state of a commit's CI, without Orchestra's verdict. A cancelled job has failed."""

    def failed_jobs(self, commit: str) -> list[FailedJob]:
        """Return the CI jobs that failed on a commit, and the failed statuses of outside CI."""

    def download_artifact(self, ci_run: int, name: str, destination: Path) -> bool:
        """Save a workflow run's (on GitLab, a job's) artifact as a zip file. Return False if it is gone."""

    def upload_address(self, link: str) -> str | None:
        """Return the address of the upload that a link in this repository's text names. It makes no request.

        Any other link gives None. The result is built afresh, and is safe in Markdown.
        """

    def download_upload(self, address: str, limit: int) -> bytes:
        """Return the file at an `upload_address`, if it has at most `limit` bytes."""

    def upload_picture(self, number: int, name: str, data: bytes, media_type: str) -> str:
        """Upload a picture for a pull request, and return the link that shows it in Markdown."""
