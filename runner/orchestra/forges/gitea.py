"""The client and record for Gitea and Forgejo."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from orchestra.core.diffs import split_by_file
from orchestra.forges.bodies import marked
from orchestra.forges.errors import ForgeError, unless_gone
from orchestra.forges.forge import (
    Activity,
    CiState,
    FailedJob,
    LineComment,
    Proposal,
    PullRequest,
    PullRequestReview,
    ThreadSummary,
)
from orchestra.forges.github_compatible import GitHubCompatible
from orchestra.forges.kind import CiServer, ForgeKind, PublicHost
from orchestra.forges.payloads import body_of, login_of, read_pull_request, read_review
from orchestra.forges.summaries import overall_state
from orchestra.forges.upload_addresses import UUID, match_upload

_MERGE_METHODS = {
    "merge": "allow_merge_commits",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase",
    "rebase-merge": "allow_rebase_explicit",
    "fast-forward-only": "allow_fast_forward_only_merge",
}


class Gitea(GitHubCompatible):
    """A `Forge` for one repository on Gitea or Forgejo."""

    def login(self) -> str:
        self._login = self._login or login_of(self.api.get("/user"))
        return self._login

    def threads(self, *, since: str = "", label: str = "") -> list[ThreadSummary]:
        if not label:
            return super().threads(since=since)
        # Gitea lists every open issue if the label is not the repository's own.
        owners = (self._repo, f"/orgs/{quote(self.repository.partition('/')[0])}")
        if not any(self._has_label(owner, label) for owner in owners):
            return []
        return [summary for summary in super().threads(since=since, label=label) if label in summary.labels]

    def activity(self, number: int) -> list[Activity]:
        # Asked for no page, Gitea sends the whole timeline. With one, it miscounts the total.
        return [
            Activity(
                login_of(event["user"]),
                event["created_at"],
                event["label"]["name"] if event["label"] and event["body"] == "1" else "",
            )
            for event in self.api.get(f"{self._repo}/issues/{number}/timeline") or ()
            if event["type"] != "change_title"
        ]

    def description(self, pull: PullRequest) -> str:
        assets = None
        # The server may have attachments turned off.
        with unless_gone():
            assets = self.api.get(f"{self._repo}/issues/{pull.number}/assets")
        return body_of({"body": pull.body, "assets": assets})

    def create_pull_request(self, proposal: Proposal) -> PullRequest:
        fields = {"head": proposal.head, "base": proposal.base, **_text(proposal)}
        try:
            return read_pull_request(self.api.send("POST", f"{self._repo}/pulls", **fields))
        except ForgeError as error:
            if error.reason == "not_found":
                self._name_missing_branch(proposal)
            raise

    def update_pull_request(self, number: int, proposal: Proposal) -> PullRequest:
        return read_pull_request(self.api.send("PATCH", f"{self._repo}/pulls/{number}", **_text(proposal)))

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        # Gitea passes over a label that does not exist.
        if unknown := sorted(set(labels) - set(self._label(number, labels))):
            raise ForgeError("no_label", f"The repository has no label {', '.join(unknown)}")

    def patches(self, number: int) -> dict[str, str]:
        diff = self.api.text(f"{self._repo}/pulls/{number}.diff")
        return {patch.path: patch.hunks for patch in split_by_file(diff)}

    def reviews(self, number: int) -> list[PullRequestReview]:
        return [
            read_review(review, map(_line_comment, self._review_comments(number, review)))
            for review in self._submitted_reviews(number)
        ]

    def reply(self, number: int, comment: LineComment, body: str) -> None:
        """Comment on the same line: Gitea's API has no replies, but shows a line's comments as one conversation."""
        place = {"new_position": comment.line} if comment.line else self._old_place(number, comment)
        self.api.send(
            "POST",
            f"{self._repo}/pulls/{number}/reviews",
            event="COMMENT",
            body=marked("", self.body_limit),
            comments=[{"path": comment.path, "body": marked(body, self.body_limit), **place}],
        )

    def merge(self, number: int, head: str) -> None:
        settings = self.api.get(self._repo)
        allowed = [method for method, setting in _MERGE_METHODS.items() if settings.get(setting)]
        if not allowed:
            raise ForgeError("merge_method", f"{self.repository} allows no way of merging")
        method = settings["default_merge_style"] if settings["default_merge_style"] in allowed else allowed[0]
        self.api.send("POST", f"{self._repo}/pulls/{number}/merge", Do=method, head_commit_id=head)

    def ci_state(self, commit: str) -> CiState:
        # Each job of Gitea Actions is also a status.
        return overall_state(state for state, _ in self._statuses(commit))

    def failed_jobs(self, commit: str) -> list[FailedJob]:
        jobs = []
        with unless_gone():
            jobs = self._failed_workflow_jobs(self._workflow_runs(commit))
        own = f"/{self.repository}/actions/runs/"
        return jobs + [status for status in self._failed_statuses(commit) if not (jobs and own in status.url)]

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        self.api.send(
            "POST",
            f"{self._repo}/pulls/{number}/reviews",
            event="COMMENT",
            commit_id=commit,
            body=marked(body, self.body_limit),
            comments=[
                {
                    "path": comment.path,
                    "new_position": comment.line,
                    "body": marked(comment.body, self.body_limit),
                }
                for comment in comments
            ],
        )

    def upload_address(self, link: str) -> str | None:
        pattern = rf"(?:{re.escape(quote(self.repository))}/)?(attachments/{UUID})"
        match = match_upload(link, self.server.web_url, pattern)
        return f"{self.server.web_url}/{match[1]}" if match else None

    def download_upload(self, address: str, limit: int) -> bytes:
        return self.api.transfers.download(address, limit, with_token=self._uploads_need_token)

    def upload_picture(self, number: int, name: str, data: bytes, media_type: str) -> str:
        path = f"{self._repo}/issues/{number}/assets"
        # It is there already if the reply to an earlier upload was lost.
        asset = next((each for each in self.api.get(path) or () if each["name"] == name), None)
        files = {"attachment": (name, data, media_type)}
        asset = asset or self.api.transfers.upload(self.api.url + path, files=files)
        return f"{self.server.web_url}/attachments/{asset['uuid']}"

    def _review_comments(self, number: int, review: Any) -> list[Any]:
        if not review["comments_count"]:
            return []
        listed = self.api.get(f"{self._repo}/pulls/{number}/reviews/{review['id']}/comments")
        return sorted(listed, key=lambda comment: comment["id"])

    def _old_place(self, number: int, comment: LineComment) -> dict[str, int]:
        """Return the place of a comment on a removed line, which `LineComment` does not hold."""
        for review in self._submitted_reviews(number):
            for data in self._review_comments(number, review):
                if data["id"] == comment.id:
                    return {"old_position": data["original_position"]}
        raise ForgeError("not_found", f"Pull request {number} has no line comment {comment.id}")

    def _has_label(self, owner_path: str, label: str) -> bool:
        with unless_gone():
            return any(each["name"] == label for each in self.api.pages(f"{owner_path}/labels"))
        return False

    def _name_missing_branch(self, proposal: Proposal) -> None:
        """Raise an error that names the missing branch, since Gitea's 404 does not."""
        branches = {branch["name"] for branch in self.api.pages(f"{self._repo}/branches")}
        for reason, name in (("head_missing", proposal.head), ("base_missing", proposal.base)):
            if name not in branches:
                raise ForgeError(reason, f"{self.repository} has no branch {name}")


def _line_comment(data: Any) -> LineComment:
    return LineComment(data["path"], data["position"] or None, data["body"], data["diff_hunk"], data["id"])


def _text(proposal: Proposal) -> dict[str, str]:
    return {"title": ("WIP: " if proposal.draft else "") + proposal.title, "body": proposal.body}


def _ci_server(environ: Mapping[str, str]) -> CiServer | None:
    # Gitea Actions sets GitHub's variables.
    api_url = environ.get("GITHUB_API_URL", "")
    if not api_url.rstrip("/").endswith(KIND.api_path):
        return None
    web_url, repository = environ.get("GITHUB_SERVER_URL"), environ.get("GITHUB_REPOSITORY", "")
    return CiServer(api_url, web_url, repository, (*KIND.token_variables, "GITHUB_TOKEN"))


KIND: ForgeKind = ForgeKind(
    name="gitea",
    client=Gitea,
    api_path="/api/v1",
    token_variables=("GITEA_TOKEN", "FORGEJO_TOKEN"),
    aliases=("forgejo",),
    public_hosts=(
        PublicHost("gitea.com", "https://gitea.com/api/v1"),
        PublicHost("codeberg.org", "https://codeberg.org/api/v1", token_variables=("CODEBERG_TOKEN",)),
    ),
    host_variable="GITEA_SERVER_URL",
    ci_server=_ci_server,
    page_size_parameter="limit",
)
