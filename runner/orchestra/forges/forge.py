"""What Orchestra needs from a forge. Every call blocks, and fails with a `ForgeError`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


@dataclass(frozen=True)
class ForgeServer:
    kind: str
    """`github`, `gitlab` or `gitea`."""
    api_url: str
    web_url: str


@dataclass(frozen=True)
class Thread:
    """An issue or a pull request. GitLab numbers the two separately."""

    number: int
    is_pull_request: bool = False


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    author: str
    url: str
    confidential: bool = False


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    body: str
    updated_at: str = ""
    by_bot: bool = False


@dataclass(frozen=True)
class Proposal:
    """The pull request that we want there to be. Model text in it must be sanitised already."""

    head: str
    base: str
    title: str
    body: str
    draft: bool = False
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()


@dataclass(frozen=True)
class PullRequest:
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
        """None for a fork's head, whose name means some other branch here."""
        return None if self.from_fork else self.head


@dataclass(frozen=True)
class LineComment:
    path: str
    line: int | None
    """A line of the new file. None is the file as a whole, or a line that is gone."""
    body: str
    diff_hunk: str = ""


@dataclass(frozen=True)
class PullRequestReview:
    id: int
    author: str
    body: str
    comments: tuple[LineComment, ...] = ()


@dataclass(frozen=True)
class FailedJob:
    name: str
    url: str
    log: str
    """The end of the log; empty where it has expired."""


class Forge(Protocol):
    server: ForgeServer
    repository: str
    token: str
    body_limit: int

    def login(self) -> str:
        """Whose name our comments carry."""

    def token_scopes(self) -> list[str] | None:
        """None where the forge does not tell, as for a fine-grained token or an App's."""

    def default_branch(self) -> str: ...

    def can_write(self, user: str) -> bool: ...

    def issue(self, number: int) -> Issue: ...

    def comments(self, thread: Thread) -> list[Comment]:
        """Oldest first."""

    def add_comment(self, thread: Thread, body: str) -> Comment:
        """Like every comment and review that we post, it is marked as ours and cut to the limit."""

    def update_comment(self, thread: Thread, comment_id: int, body: str) -> None: ...

    def pull_request(self, number: int) -> PullRequest: ...

    def find_pull_request(self, head: str) -> PullRequest | None:
        """The open one from this repository's branch `head`."""

    def create_pull_request(self, proposal: Proposal) -> PullRequest: ...

    def update_pull_request(self, number: int, proposal: Proposal) -> PullRequest:
        """Set the title, the body and, where the forge allows, the draft state."""

    def add_labels(self, number: int, labels: Sequence[str]) -> None: ...

    def request_reviewers(self, number: int, reviewers: Sequence[str]) -> None: ...

    def patches(self, number: int) -> dict[str, str]:
        """A pull request's hunks, by the file's new path."""

    def reviews(self, number: int) -> list[PullRequestReview]:
        """Submitted ones, oldest first."""

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        """Each comment must be on a line of the diff; `reviews.publish_review` sees to that."""

    def failed_jobs(self, commit: str) -> list[FailedJob]: ...

    def download_artifact(self, ci_run: int, name: str, destination: Path) -> bool:
        """Save a workflow run's (on GitLab, a job's) artifact as a zip file. False where it is gone."""
