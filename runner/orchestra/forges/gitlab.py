"""The client and record for GitLab, hosted or self-managed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from orchestra.forges.bodies import marked
from orchestra.forges.diffs import shown_lines
from orchestra.forges.errors import ForgeError, unless_gone
from orchestra.forges.forge import (
    Comment,
    FailedJob,
    ForgeServer,
    Issue,
    LineComment,
    Proposal,
    PullRequest,
    PullRequestReview,
    Thread,
)
from orchestra.forges.kind import CiServer, ForgeKind, PublicHost

if TYPE_CHECKING:
    from orchestra.forges.api import Api

_DEVELOPER_ACCESS_LEVEL = 30
_DIFF_WAIT_SECONDS = 15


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

    def login(self) -> str:
        return str(self.api.get("/user")["username"])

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

    def issue(self, number: int) -> Issue:
        data = self.api.get(f"{self._project}/issues/{number}")
        author = data["author"]["username"]
        return Issue(
            number, data["title"], data["description"] or "", author, data["web_url"], data["confidential"]
        )

    def comments(self, thread: Thread) -> list[Comment]:
        return [_comment(note) for note in self._notes(thread) if not note.get("position")]

    def add_comment(self, thread: Thread, body: str) -> Comment:
        return _comment(self.api.send("POST", self._notes_path(thread), body=marked(body, self.body_limit)))

    def update_comment(self, thread: Thread, comment_id: int, body: str) -> None:
        self.api.send("PUT", f"{self._notes_path(thread)}/{comment_id}", body=marked(body, self.body_limit))

    def pull_request(self, number: int) -> PullRequest:
        return _pull_request(self.api.get(f"{self._merges}/{number}"))

    def find_pull_request(self, head: str) -> PullRequest | None:
        listed = self.api.pages(self._merges, state="opened", source_branch=head)
        return next((pull for pull in map(_pull_request, listed) if pull.push_branch == head), None)

    def create_pull_request(self, proposal: Proposal) -> PullRequest:
        branches = {"source_branch": proposal.head, "target_branch": proposal.base}
        return _pull_request(self.api.send("POST", self._merges, **branches, **_text(proposal)))

    def update_pull_request(self, number: int, proposal: Proposal) -> PullRequest:
        return _pull_request(self.api.send("PUT", f"{self._merges}/{number}", **_text(proposal)))

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        self.api.send("PUT", f"{self._merges}/{number}", add_labels=",".join(labels))

    def request_reviewers(self, number: int, reviewers: Sequence[str]) -> None:
        present = [user["id"] for user in self.api.get(f"{self._merges}/{number}")["reviewers"]]
        wanted = [self._user_id(name.removeprefix("@")) for name in reviewers]
        self.api.send("PUT", f"{self._merges}/{number}", reviewer_ids=list(dict.fromkeys(present + wanted)))

    def patches(self, number: int) -> dict[str, str]:
        return {file["new_path"]: file["diff"] for file in self.api.pages(f"{self._merges}/{number}/diffs")}

    def reviews(self, number: int) -> list[PullRequestReview]:
        """Return each note on the diff as a review, since GitLab has no review object."""
        return [
            PullRequestReview(
                note["id"],
                note["author"]["username"],
                "",
                (LineComment(position["new_path"], position.get("new_line"), note["body"]),),
            )
            for note in self._notes(Thread(number, is_pull_request=True))
            if (position := note.get("position"))
        ]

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

    def failed_jobs(self, commit: str) -> list[FailedJob]:
        return [
            FailedJob(job["name"], job["web_url"], self.api.log(f"{self._project}/jobs/{job['id']}/trace"))
            for pipeline in self.api.pages(f"{self._project}/pipelines", sha=commit, status="failed")
            for job in self.api.pages(f"{self._project}/pipelines/{pipeline['id']}/jobs", scope="failed")
            if not job["allow_failure"]
        ]

    def download_artifact(self, ci_run: int, name: str, destination: Path) -> bool:
        with unless_gone(), destination.open("wb") as file:
            self.api.download(f"{self._project}/jobs/{ci_run}/artifacts", file)
            return True
        destination.unlink()
        return False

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

    def _notes_path(self, thread: Thread) -> str:
        kind = "merge_requests" if thread.is_pull_request else "issues"
        return f"{self._project}/{kind}/{thread.number}/notes"

    def _notes(self, thread: Thread) -> list[Any]:
        # Internal notes stay out: what the team reads may end up in a public merge request.
        notes = self.api.pages(self._notes_path(thread), sort="asc", order_by="created_at")
        return [
            note
            for note in notes
            if not note["system"] and not (note.get("internal") or note.get("confidential"))
        ]


def _text(proposal: Proposal) -> dict[str, str]:
    return {"title": ("Draft: " if proposal.draft else "") + proposal.title, "description": proposal.body}


def _comment(note: Any) -> Comment:
    return Comment(note["id"], note["author"]["username"], note["body"], note["updated_at"])


def _pull_request(data: Any) -> PullRequest:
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
        is_open=data["state"] == "opened",
        from_fork=data["source_project_id"] != data["target_project_id"],
        fetch_ref=f"refs/merge-requests/{data['iid']}/head",
    )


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
    pull_request_scopes=("api",),
)
