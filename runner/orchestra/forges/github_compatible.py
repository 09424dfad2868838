"""The part of a forge client that GitHub and Gitea share."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from orchestra.core.text import one_line
from orchestra.forges.bodies import marked
from orchestra.forges.errors import unless_gone, unless_hidden
from orchestra.forges.forge import (
    STATUS_DESCRIPTION_LIMIT,
    VERDICT_CONTEXT,
    Approvals,
    CiState,
    Comment,
    FailedJob,
    ForgeServer,
    Issue,
    PullRequest,
    Thread,
    ThreadSummary,
)
from orchestra.forges.payloads import (
    FAILED,
    read_comment,
    read_issue,
    read_pull_request,
    read_review,
    read_thread,
)
from orchestra.forges.summaries import approvals_at, distinct_threads, utc_second

if TYPE_CHECKING:
    from orchestra.forges.api import Api

_STATUS_STATES: dict[str, CiState] = {"success": "passed", "pending": "pending", "skipped": "none"}


class GitHubCompatible:
    """The `Forge` methods whose requests are the same on GitHub and Gitea."""

    body_limit = 65_536

    def __init__(self, server: ForgeServer, repository: str, token: str, api: "Api") -> None:
        self.server = server
        self.repository = repository
        self.token = token
        self.api = api
        self._repo = f"/repos/{quote(repository)}"
        self._login = ""

    def token_scopes(self) -> list[str] | None:
        listed = self.api.header(self._repo, "x-oauth-scopes")
        return None if listed is None else listed.replace(",", " ").split()

    def default_branch(self) -> str:
        return str(self.api.get(self._repo)["default_branch"])

    def can_write(self, user: str) -> bool:
        with unless_gone():
            reply = self.api.get(f"{self._repo}/collaborators/{quote(user, safe='')}/permission")
            return reply["permission"] in ("write", "admin", "owner")
        return False

    def threads(self, *, since: str = "", label: str = "") -> list[ThreadSummary]:
        query = {"since": utc_second(since)} if since else {}
        query |= {"state": "open", "labels": label} if label else {"state": "all"}
        listed = distinct_threads(map(read_thread, self.api.pages(f"{self._repo}/issues", **query)))
        return [summary for summary in listed if not (label and summary.thread.is_pull_request)]

    def create_issue(self, title: str, body: str) -> Issue:
        text = marked(body, self.body_limit)
        return read_issue(self.api.send("POST", f"{self._repo}/issues", title=title, body=text))

    def close_issue(self, number: int) -> None:
        self.api.send("PATCH", f"{self._repo}/issues/{number}", state="closed")

    def issue(self, number: int) -> Issue:
        return read_issue(self.api.get(f"{self._repo}/issues/{number}"))

    def comments(self, thread: Thread) -> list[Comment]:
        return list(map(read_comment, self.api.pages(f"{self._repo}/issues/{thread.number}/comments")))

    def add_comment(self, thread: Thread, body: str) -> Comment:
        path = f"{self._repo}/issues/{thread.number}/comments"
        return read_comment(self.api.send("POST", path, body=marked(body, self.body_limit)))

    def update_comment(self, thread: Thread, comment_id: int, body: str) -> None:
        path = f"{self._repo}/issues/comments/{comment_id}"
        self.api.send("PATCH", path, body=marked(body, self.body_limit))

    def pull_request(self, number: int) -> PullRequest:
        return read_pull_request(self.api.get(f"{self._repo}/pulls/{number}"))

    def open_pull_requests(self) -> list[PullRequest]:
        listed = map(read_pull_request, self.api.pages(f"{self._repo}/pulls", state="open"))
        return list({pull.number: pull for pull in listed}.values())

    def retarget(self, number: int, base: str) -> None:
        self.api.send("PATCH", f"{self._repo}/pulls/{number}", base=base)

    def approvals(self, pull: PullRequest) -> Approvals:
        return approvals_at(pull.head_sha, map(read_review, self._submitted_reviews(pull.number)))

    def set_status(self, commit: str, *, passed: bool, description: str, url: str = "") -> None:
        self.api.send(
            "POST",
            f"{self._repo}/statuses/{commit}",
            context=VERDICT_CONTEXT,
            state="success" if passed else "failure",
            # GitHub refuses a character of four bytes here, such as most emoji.
            description=one_line("".join(c for c in description if c <= "\uffff"), STATUS_DESCRIPTION_LIMIT),
            **({"target_url": url} if url else {}),
        )

    def find_pull_request(self, head: str) -> PullRequest | None:
        # Gitea ignores the filter, so what comes back is checked.
        owner = self.repository.partition("/")[0]
        listed = self.api.pages(f"{self._repo}/pulls", state="open", head=f"{owner}:{head}")
        return next((pull for pull in map(read_pull_request, listed) if pull.push_branch == head), None)

    def request_reviewers(self, number: int, reviewers: Sequence[str]) -> None:
        names = [name.removeprefix("@") for name in reviewers]
        self.api.send(
            "POST",
            f"{self._repo}/pulls/{number}/requested_reviewers",
            reviewers=[name for name in names if "/" not in name],
            team_reviewers=[name.partition("/")[2] for name in names if "/" in name],
        )

    def download_artifact(self, ci_run: int, name: str, destination: Path) -> bool:
        # Never by name alone: a fork's workflow can upload an artifact of any name.
        with unless_gone():
            listed = self.api.pages(f"{self._repo}/actions/runs/{ci_run}/artifacts", "artifacts", name=name)
            if ids := [
                artifact["id"] for artifact in listed if artifact["name"] == name and not artifact["expired"]
            ]:
                with destination.open("wb") as file:
                    self.api.download(f"{self._repo}/actions/artifacts/{max(ids)}/zip", file)
                return True
        return False

    @cached_property
    def _uploads_need_token(self) -> bool:
        """Whether the repository is hidden from the public.

        If it is not, uploads are fetched as anyone would fetch them. Their addresses name no repository, so a
        stranger could otherwise have the token read one from a private repository.
        """
        page = f"{self.server.web_url}/{quote(self.repository)}"
        return bool(self.api.get(self._repo).get("private")) or self.api.transfers.needs_login(page)

    def _workflow_runs(self, commit: str) -> list[Any]:
        return list(self.api.pages(f"{self._repo}/actions/runs", "workflow_runs", head_sha=commit))

    def _failed_workflow_jobs(self, runs: Iterable[Any]) -> list[FailedJob]:
        actions = f"{self._repo}/actions"
        return [
            FailedJob(job["name"], job["html_url"] or "", self.api.log(f"{actions}/jobs/{job['id']}/logs"))
            for run in runs
            if run.get("conclusion") in FAILED
            for job in self.api.pages(f"{actions}/runs/{run['id']}/jobs", "jobs")
            if job.get("conclusion") in FAILED
        ]

    def _submitted_reviews(self, number: int) -> list[Any]:
        listed = self.api.pages(f"{self._repo}/pulls/{number}/reviews")
        return [review for review in listed if review["state"] not in ("PENDING", "REQUEST_REVIEW")]

    def _statuses(self, commit: str) -> Iterator[tuple[CiState, FailedJob]]:
        """Yield the latest status of each context but ours: its state, and how to report it if it failed."""
        listed = self.api.pages(f"{self._repo}/commits/{commit}/statuses")
        latest = {status["context"]: status for status in sorted(listed, key=lambda status: status["id"])}
        latest.pop(VERDICT_CONTEXT, None)
        for context, status in latest.items():
            state = _STATUS_STATES.get(status.get("state") or status["status"], "failed")
            yield state, FailedJob(context, status["target_url"] or "", status["description"] or "")

    def _failed_statuses(self, commit: str) -> list[FailedJob]:
        with unless_hidden():
            return [job for state, job in self._statuses(commit) if state == "failed"]
        return []

    def _label(self, number: int, labels: Sequence[str]) -> list[str]:
        reply = self.api.send("POST", f"{self._repo}/issues/{number}/labels", labels=list(labels))
        return [label["name"] for label in reply]
