"""The client and record for GitLab, hosted or self-managed."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from orchestra.core.text import one_line
from orchestra.forges.bodies import marked
from orchestra.forges.diffs import shown_lines
from orchestra.forges.errors import ForgeError, unless_gone
from orchestra.forges.forge import (
    STATUS_DESCRIPTION_LIMIT,
    VERDICT_CONTEXT,
    Activity,
    Approvals,
    CiState,
    Comment,
    FailedJob,
    ForgeServer,
    Issue,
    LineComment,
    Proposal,
    PullRequest,
    PullRequestReview,
    Thread,
    ThreadSummary,
)
from orchestra.forges.gitlab_payloads import (
    is_review,
    job_state,
    read_comment,
    read_issue,
    read_pull_request,
    read_review,
    read_thread,
    thread_of_event,
    username,
)
from orchestra.forges.kind import CiServer, ForgeKind, PublicHost
from orchestra.forges.summaries import approvals_at, distinct_threads, in_order, overall_state, utc_second
from orchestra.forges.upload_addresses import match_upload

if TYPE_CHECKING:
    from orchestra.forges.api import Api

_DEVELOPER_ACCESS_LEVEL = 30
_DIFF_WAIT_SECONDS = 15
_STATUS_URL_LIMIT = 255
_EDIT_NOTE = re.compile(r"(<\w+>)?changed (the description|title)|marked the (checklist item|task) ")
_UNDECIDED = ("unchecked", "checking", "preparing", "approvals_syncing", "ci_still_running")


class GitLab:
    """A `Forge` for one project on GitLab."""

    # The limit for notes. That for descriptions is a little higher, but counted in bytes.
    body_limit = 1_000_000 // 4

    def __init__(self, server: ForgeServer, repository: str, token: str, api: "Api") -> None:
        self.server = server
        self.repository = repository
        self.token = token
        self.api = api
        self._project = f"/projects/{quote(repository, safe='')}"
        self._merges = f"{self._project}/merge_requests"
        self._issues = f"{self._project}/issues"
        self._login = ""

    def login(self) -> str:
        self._login = self._login or username(self.api.get("/user"))
        return self._login

    def token_scopes(self) -> list[str] | None:
        try:
            token = self.api.get("/personal_access_tokens/self")
        except ForgeError as error:
            # Older servers, and other kinds of token, have no such record.
            if error.reason not in ("not_found", "forbidden", "refused"):
                raise
            return None
        return None if token.get("granular_scopes") else list(token["scopes"])

    def default_branch(self) -> str:
        return str(self.api.get(self._project)["default_branch"])

    def can_write(self, user: str) -> bool:
        with unless_gone():
            member = self.api.get(f"{self._project}/members/all/{self._user_id(user)}")
            return bool(member["access_level"] >= _DEVELOPER_ACCESS_LEVEL)
        return False

    def threads(self, *, since: str = "", label: str = "") -> list[ThreadSummary]:
        query = {"updated_after": utc_second(since)} if since else {}
        query |= {"state": "opened", "labels": label} if label else {"state": "all"}
        paths = [self._issues] if label else [self._issues, self._merges]
        listed = distinct_threads(
            read_thread(data) for path in paths for data in self.api.pages(path, **query)
        )
        return self._with_recent_notes(listed, utc_second(since)) if since and not label else listed

    def issue(self, number: int) -> Issue:
        return read_issue(self.api.get(f"{self._issues}/{number}"))

    def activity(self, number: int) -> list[Activity]:
        events = [
            Activity(
                username(event["user"]),
                event["created_at"],
                event["label"]["name"] if event.get("action") == "add" and event["label"] else "",
            )
            for kind in ("label", "state")
            for event in self.api.pages(f"{self._issues}/{number}/resource_{kind}_events")
        ]
        notes = [
            Activity(username(note["author"]), note["created_at"])
            for note in self._notes(Thread(number))
            if not (note["system"] and _EDIT_NOTE.match(note["body"]))
        ]
        return in_order(events + notes)

    def create_issue(self, title: str, body: str) -> Issue:
        text = marked(body, self.body_limit)
        return read_issue(self.api.send("POST", self._issues, title=title, description=text))

    def close_issue(self, number: int) -> None:
        self.api.send("PUT", f"{self._issues}/{number}", state_event="close")

    def comments(self, thread: Thread) -> list[Comment]:
        return [
            read_comment(note) for note in self._notes(thread) if not (note["system"] or note.get("position"))
        ]

    def add_comment(self, thread: Thread, body: str) -> Comment:
        return read_comment(
            self.api.send("POST", self._notes_path(thread), body=marked(body, self.body_limit))
        )

    def update_comment(self, thread: Thread, comment_id: int, body: str) -> None:
        self.api.send("PUT", f"{self._notes_path(thread)}/{comment_id}", body=marked(body, self.body_limit))

    def pull_request(self, number: int) -> PullRequest:
        return read_pull_request(self.api.get(f"{self._merges}/{number}"))

    def open_pull_requests(self) -> list[PullRequest]:
        listed = map(read_pull_request, self.api.pages(self._merges, state="opened"))
        return list({pull.number: pull for pull in listed}.values())

    def find_pull_request(self, head: str) -> PullRequest | None:
        listed = self.api.pages(self._merges, state="opened", source_branch=head)
        return next((pull for pull in map(read_pull_request, listed) if pull.push_branch == head), None)

    def description(self, pull: PullRequest) -> str:
        return pull.body

    def create_pull_request(self, proposal: Proposal) -> PullRequest:
        branches = {"source_branch": proposal.head, "target_branch": proposal.base}
        return read_pull_request(self.api.send("POST", self._merges, **branches, **_text(proposal)))

    def update_pull_request(self, number: int, proposal: Proposal) -> PullRequest:
        return read_pull_request(self.api.send("PUT", f"{self._merges}/{number}", **_text(proposal)))

    def retarget(self, number: int, base: str) -> None:
        self.api.send("PUT", f"{self._merges}/{number}", target_branch=base)

    def merge(self, number: int, head: str) -> None:
        # The project fixes the method, and leaves at most the choice of squashing.
        squash = self.api.get(self._project).get("squash_option") in ("always", "default_on")
        try:
            self.api.send("PUT", f"{self._merges}/{number}/merge", sha=head, squash=squash)
        except ForgeError as error:
            if error.reason != "not_mergeable":
                raise
            # The refusal itself gives no cause.
            status = self.api.get(f"{self._merges}/{number}").get("detailed_merge_status", "unknown")
            reason = "try_later" if status in _UNDECIDED else "not_mergeable"
            raise ForgeError(
                reason, f"GitLab did not merge request {number}, whose status is {status}"
            ) from None

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        self.api.send("PUT", f"{self._merges}/{number}", add_labels=",".join(labels))

    def request_reviewers(self, number: int, reviewers: Sequence[str]) -> None:
        present = [user["id"] for user in self.api.get(f"{self._merges}/{number}")["reviewers"]]
        wanted = [self._user_id(name.removeprefix("@")) for name in reviewers]
        self.api.send("PUT", f"{self._merges}/{number}", reviewer_ids=list(dict.fromkeys(present + wanted)))

    def patches(self, number: int) -> dict[str, str]:
        return {file["new_path"]: file["diff"] for file in self.api.pages(f"{self._merges}/{number}/diffs")}

    def reviews(self, number: int) -> list[PullRequestReview]:
        """Return each note on the diff, approval and request for changes, since GitLab has no review object."""
        notes = list(filter(is_review, self._notes(Thread(number, is_pull_request=True))))
        versions = list(self.api.pages(f"{self._merges}/{number}/versions")) if notes else []
        return [read_review(note, versions) for note in notes]

    def approvals(self, pull: PullRequest) -> Approvals:
        said = approvals_at(pull.head_sha, self.reviews(pull.number))
        if not said.approved_by:
            return said
        # GitLab can also reset approvals itself, and the notes then stay.
        standing = self.api.get(f"{self._merges}/{pull.number}/approvals")["approved_by"]
        names = {username(approval["user"]) for approval in standing}
        return replace(said, approved_by=tuple(name for name in said.approved_by if name in names))

    def reply(self, number: int, comment: LineComment, body: str) -> None:
        path = f"{self._merges}/{number}/discussions"
        for discussion in self.api.pages(path):
            if any(note["id"] == comment.id for note in discussion["notes"]):
                self.api.send("POST", f"{path}/{discussion['id']}/notes", body=marked(body, self.body_limit))
                return
        raise ForgeError("not_found", f"Merge request {number} has no note {comment.id}")

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        path = f"{self._merges}/{number}"
        commits = self._diff_refs(path) | {"head_sha": commit} if comments else {}
        files = {file["new_path"]: file for file in self.api.pages(f"{path}/diffs")}
        for comment in comments:
            file = files[comment.path]
            position = {
                **commits,
                "position_type": "text",
                "old_path": file["old_path"],
                "new_path": comment.path,
                "new_line": comment.line,
            }
            # An unchanged line needs both of its numbers, and an added one may have only the new.
            if old_line := shown_lines(file["diff"]).get(comment.line or 0):
                position["old_line"] = old_line
            text = marked(comment.body, self.body_limit)
            self.api.send("POST", f"{path}/discussions", body=text, position=position)
        self.add_comment(Thread(number, is_pull_request=True), body)

    def set_status(self, commit: str, *, passed: bool, description: str, url: str = "") -> None:
        self.api.send(
            "POST",
            f"{self._project}/statuses/{commit}",
            name=VERDICT_CONTEXT,
            state="success" if passed else "failed",
            description=one_line(description, STATUS_DESCRIPTION_LIMIT),
            **({"target_url": url} if 0 < len(url) <= _STATUS_URL_LIMIT else {}),
        )

    def ci_state(self, commit: str) -> CiState:
        # Our verdict joins a pipeline and can fail it, so a pipeline's own state counts only if it has no job,
        # as when its file is invalid.
        statuses = self._statuses(commit)
        with_jobs = {status.get("pipeline_id") for status in statuses}
        pipelines = _latest(self.api.pages(f"{self._project}/pipelines", sha=commit), "ref")
        empty = [pipeline for pipeline in pipelines if pipeline["id"] not in with_jobs]
        return overall_state(job_state(job) for job in statuses + empty if job.get("name") != VERDICT_CONTEXT)

    def failed_jobs(self, commit: str) -> list[FailedJob]:
        # A job is also a status, with the same id. Only outside CI's statuses have no log.
        with unless_gone():
            return [
                FailedJob(
                    status["name"],
                    status["target_url"] or f"{self.server.web_url}/{self.repository}/-/jobs/{status['id']}",
                    self.api.log(f"{self._project}/jobs/{status['id']}/trace") or status["description"] or "",
                )
                for status in self._statuses(commit)
                if status["status"] == "failed"
                and not status["allow_failure"]
                and status["name"] != VERDICT_CONTEXT
            ]
        return []

    def download_artifact(self, ci_run: int, name: str, destination: Path) -> bool:
        with unless_gone(), destination.open("wb") as file:
            self.api.download(f"{self._project}/jobs/{ci_run}/artifacts", file)
            return True
        destination.unlink()
        return False

    def upload_address(self, link: str) -> str | None:
        repository = quote(self.repository)
        pattern = rf"(?:{re.escape(repository)}/|-/project/\d+/)?(uploads/[0-9a-f]{{32}}/[^/]+)"
        match = match_upload(link, self.server.web_url, pattern)
        return f"{self.server.web_url}/{repository}/{match[1]}" if match else None

    def download_upload(self, address: str, limit: int) -> bytes:
        # Only the API takes a token, and it is asked only for this project's uploads.
        path = "/".join([self._project, *address.split("/")[-3:]])
        try:
            return self.api.transfers.download(self.api.url + path, limit, with_token=True)
        except ForgeError as error:
            if error.reason != "no_file":
                raise
        # Before 17.4 the API has no such path, but by default anyone with a picture's address may see it.
        return self.api.transfers.download(address, limit, with_token=False)

    def upload_picture(self, number: int, name: str, data: bytes, media_type: str) -> str:
        url = f"{self.api.url}{self._project}/uploads"
        return str(self.api.transfers.upload(url, files={"file": (name, data, media_type)})["url"])

    def _with_recent_notes(self, listed: list[ThreadSummary], since: str) -> list[ThreadSummary]:
        """Add the comments and approvals that did not move `updated_at`, which the project's events have."""
        summaries = {summary.thread: summary for summary in listed}
        for event in self._events_since(since):
            if not (thread := thread_of_event(event)):
                continue
            with unless_gone():
                summary = summaries.get(thread) or read_thread(self.api.get(self._thread_path(thread)))
                time = max(summary.updated_at, event["created_at"], key=datetime.fromisoformat)
                summaries[thread] = replace(summary, updated_at=time)
        return distinct_threads(summaries.values())

    def _events_since(self, since: str) -> Iterator[Any]:
        start = datetime.fromisoformat(since)
        for action in ("commented", "approved"):
            newest_first = self.api.pages(f"{self._project}/events", action=action, sort="desc")
            yield from takewhile(
                lambda event: datetime.fromisoformat(event["created_at"]) >= start, newest_first
            )

    def _diff_refs(self, path: str) -> dict[str, str]:
        """Wait for a merge request's base and head commits, which GitLab fills in seconds after it is opened."""
        for _ in range(_DIFF_WAIT_SECONDS):
            if refs := self.api.get(path)["diff_refs"]:
                return dict(refs)
            self.api.sleep(1)
        raise ForgeError("unavailable", "GitLab has not yet worked out the merge request's diff")

    def _user_id(self, name: str) -> int:
        if users := self.api.get("/users", username=name):
            return int(users[0]["id"])
        raise ForgeError("not_found", f"GitLab has no user {name}")

    def _thread_path(self, thread: Thread) -> str:
        return f"{self._merges if thread.is_pull_request else self._issues}/{thread.number}"

    def _notes_path(self, thread: Thread) -> str:
        return f"{self._thread_path(thread)}/notes"

    def _notes(self, thread: Thread) -> list[Any]:
        # Internal notes stay out: what the team reads may end up in a public merge request.
        notes = self.api.pages(self._notes_path(thread), sort="asc", order_by="created_at")
        return [note for note in notes if not (note.get("internal") or note.get("confidential"))]

    def _statuses(self, commit: str) -> list[Any]:
        """Return the latest of each of a commit's jobs and statuses."""
        return _latest(self.api.pages(f"{self._project}/repository/commits/{commit}/statuses"), "ref", "name")


def _latest(items: Iterable[Any], *fields: str) -> list[Any]:
    """Return the newest item for each value of the fields."""
    oldest_first = sorted(items, key=lambda item: item["id"])
    return list({tuple(item[field] for field in fields): item for item in oldest_first}.values())


def _text(proposal: Proposal) -> dict[str, str]:
    return {"title": ("Draft: " if proposal.draft else "") + proposal.title, "description": proposal.body}


def _ci_server(environ: Mapping[str, str]) -> CiServer | None:
    if not (api_url := environ.get("CI_API_V4_URL")):
        return None
    return CiServer(
        api_url, environ.get("CI_SERVER_URL"), environ.get("CI_PROJECT_PATH", ""), KIND.token_variables
    )


KIND: ForgeKind = ForgeKind(
    name="gitlab",
    client=GitLab,
    api_path="/api/v4",
    token_variables=("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GL_TOKEN"),
    public_hosts=(PublicHost("gitlab.com", "https://gitlab.com/api/v4", ("altssh.gitlab.com",)),),
    host_variable="GITLAB_HOST",
    ci_server=_ci_server,
    auth_headers=lambda token: {"PRIVATE-TOKEN": token},
    git_user="oauth2",
    stamp_seconds=62,
    pull_request_scopes=("api",),
)
