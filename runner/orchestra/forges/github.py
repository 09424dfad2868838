"""The client and record for GitHub and GitHub Enterprise."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlsplit

from orchestra.forges.bodies import marked
from orchestra.forges.errors import ForgeError, unless_hidden
from orchestra.forges.forge import (
    Activity,
    CiState,
    FailedJob,
    LineComment,
    Proposal,
    PullRequest,
    PullRequestReview,
)
from orchestra.forges.github_compatible import GitHubCompatible
from orchestra.forges.kind import CiServer, ForgeKind, PublicHost, TokenCommand
from orchestra.forges.links import links_in
from orchestra.forges.payloads import FAILED, login_of, read_pull_request, read_review
from orchestra.forges.summaries import in_order, overall_state
from orchestra.forges.upload_addresses import UUID, match_upload

_MERGE_METHODS = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}
# Where github.com put pictures until 2023, which anyone may read, and where it signs the later ones.
_OLD_PICTURES = "https://user-images.githubusercontent.com"
_SIGNED_PICTURES = "https://private-user-images.githubusercontent.com"
_CONCLUSIONS: dict[str | None, CiState] = {
    None: "pending",
    "action_required": "pending",
    "success": "passed",
    "neutral": "passed",
    "skipped": "none",
}


class GitHub(GitHubCompatible):
    """A `Forge` for one repository on GitHub."""

    def login(self) -> str:
        self._login = self._login or self._ask_login()
        return self._login

    def activity(self, number: int) -> list[Activity]:
        # For a mention or a subscription, GitHub names as the actor the person to whom it happened.
        events = [
            Activity(
                login_of(event["actor"]),
                event["created_at"],
                event["label"]["name"] if event["event"] == "labeled" else "",
            )
            for event in self.api.pages(f"{self._repo}/issues/{number}/events")
            if event["event"] not in ("renamed", "mentioned", "subscribed")
        ]
        comments = self.api.pages(f"{self._repo}/issues/{number}/comments")
        return in_order(
            [*events, *(Activity(login_of(each["user"]), each["created_at"]) for each in comments)]
        )

    def description(self, pull: PullRequest) -> str:
        return pull.body

    def create_pull_request(self, proposal: Proposal) -> PullRequest:
        fields = {key: getattr(proposal, key) for key in ("head", "base", "title", "body", "draft")}
        return read_pull_request(self.api.send("POST", f"{self._repo}/pulls", **fields))

    def update_pull_request(self, number: int, proposal: Proposal) -> PullRequest:
        data = self.api.send(
            "PATCH", f"{self._repo}/pulls/{number}", title=proposal.title, body=proposal.body
        )
        pull = read_pull_request(data)
        if pull.draft != proposal.draft:
            # REST cannot change this. A refusal shows in the state that is returned.
            change = "convertPullRequestToDraft" if proposal.draft else "markPullRequestReadyForReview"
            query = f"mutation($id: ID!) {{ {change}(input: {{pullRequestId: $id}}) {{ clientMutationId }} }}"
            with suppress(ForgeError):
                self._graphql(query, id=data["node_id"])
                return replace(pull, draft=proposal.draft)
        return pull

    def add_labels(self, number: int, labels: Sequence[str]) -> None:
        self._label(number, labels)

    def patches(self, number: int) -> dict[str, str]:
        files = self.api.pages(f"{self._repo}/pulls/{number}/files")
        return {file["filename"]: file.get("patch", "") for file in files}

    def reviews(self, number: int) -> list[PullRequestReview]:
        submitted = self._submitted_reviews(number)
        comments = defaultdict(list)
        for data in self.api.pages(f"{self._repo}/pulls/{number}/comments"):
            on_new_line = data.get("side") != "LEFT" and data.get("subject_type") != "file"
            line = data.get("line") if on_new_line else None
            comment = LineComment(data["path"], line, data["body"], data["diff_hunk"], data["id"])
            comments[data["pull_request_review_id"]].append(comment)
        return [read_review(review, comments[review["id"]]) for review in submitted]

    def reply(self, number: int, comment: LineComment, body: str) -> None:
        # GitHub takes a reply only to the first comment of a thread.
        first = self.api.get(f"{self._repo}/pulls/comments/{comment.id}").get("in_reply_to_id") or comment.id
        path = f"{self._repo}/pulls/{number}/comments/{first}/replies"
        self.api.send("POST", path, body=marked(body, self.body_limit))

    def merge(self, number: int, head: str) -> None:
        settings = self.api.get(self._repo)
        # Some tokens are not shown these settings, and a branch rule may forbid what they allow.
        methods = [method for method, setting in _MERGE_METHODS.items() if settings.get(setting, True)]
        for method in methods:
            try:
                self.api.send("PUT", f"{self._repo}/pulls/{number}/merge", sha=head, merge_method=method)
                return
            except ForgeError as error:
                if error.reason != "merge_method":
                    raise
        raise ForgeError("merge_method", f"GitHub allows no way of merging pull request {number}")

    def ci_state(self, commit: str) -> CiState:
        runs, checks = self._runs_and_checks(commit)
        return overall_state(
            [*map(_state_of, runs + checks), *(state for state, _ in self._statuses(commit))]
        )

    def failed_jobs(self, commit: str) -> list[FailedJob]:
        runs, checks = self._runs_and_checks(commit)
        jobs = self._failed_workflow_jobs(runs)
        # Each job of a workflow is also a check run.
        known = {job.url for job in jobs}
        jobs += [
            FailedJob(check["name"], check["html_url"] or "", check["output"]["summary"] or "")
            for check in checks
            if check["conclusion"] in FAILED and check["html_url"] not in known
        ]
        return jobs + self._failed_statuses(commit)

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
                    "line": comment.line,
                    "side": "RIGHT",
                    "body": marked(comment.body, self.body_limit),
                }
                for comment in comments
            ],
        )

    def upload_address(self, link: str) -> str | None:
        web_url, repository = self.server.web_url, re.escape(quote(self.repository))
        paths = (
            rf"user-attachments/assets/{UUID}|{repository}/assets/\d+/{UUID}"
            rf"|(?:user-attachments|{repository})/files/\d+/[^/]+|storage/user/\d+/files/{UUID}"
        )
        if match := match_upload(link, web_url, paths):
            return f"{web_url}/{match[0]}"
        if link.startswith(f"{_OLD_PICTURES}/") and (
            match := match_upload(link, _OLD_PICTURES, r"\d+/[^/]+")
        ):
            return f"{_OLD_PICTURES}/{match[0]}"
        # What "Copy image address" gives. Its signature lasts only minutes.
        if link.startswith(f"{_SIGNED_PICTURES}/") and web_url == "https://github.com":
            match = match_upload(link, _SIGNED_PICTURES, rf"\d+/\d+-({UUID})\.\w+")
            return f"{web_url}/user-attachments/assets/{match[1]}" if match else None
        return None

    def download_upload(self, address: str, limit: int) -> bytes:
        with_token = address.startswith(f"{self.server.web_url}/") and self._uploads_need_token
        if with_token and (signed := self._signed(address)):
            address, with_token = signed, False
        return self.api.transfers.download(address, limit, with_token=with_token)

    def upload_picture(self, number: int, name: str, data: bytes, media_type: str) -> str:
        """Upload as `gh --attach` does. GitHub does not document this, and refuses a workflow's own token."""
        api_url, host = self.server.api_url, urlsplit(self.server.web_url).netloc
        if api_url == f"https://api.{host}":
            root = f"https://uploads.{host}"
        elif api_url.endswith(KIND.api_path):
            root = api_url.removesuffix("/v3") + "/uploads"
        else:
            raise ForgeError("no_uploads", "This server has no known address for uploads")
        reply = self.api.transfers.upload(
            f"{root}/user-attachments/assets",
            params={
                "name": name,
                "content_type": media_type,
                "repository_id": self.api.get(self._repo)["id"],
            },
            headers={"Content-Type": "application/octet-stream", "Accept": "application/vnd.github+json"},
            content=data,
        )
        return str(reply["url"])

    def _signed(self, address: str) -> str | None:
        """Return the signed address that GitHub shows a private picture from. Most tokens cannot read its own."""
        if not (asset := re.search(rf"/({UUID})$", address)):
            return None
        with suppress(ForgeError):
            html = self.api.text("/markdown", text=f"![]({address})", mode="gfm", context=self.repository)
            shown = (link.address for link in links_in(f"<div>{html}") if link.is_picture)
            return next((each for each in shown if asset[1] in each and "?" in each), None)
        return None

    def _ask_login(self) -> str:
        try:
            return login_of(self.api.get("/user"))
        except ForgeError as error:
            if error.reason != "forbidden":
                raise
        # An App's token, which GITHUB_TOKEN is, has no user in the REST API.
        return login_of(self._graphql("query { viewer { login } }")["viewer"]).removesuffix("[bot]") + "[bot]"

    def _runs_and_checks(self, commit: str) -> tuple[list[Any], list[Any]]:
        """Return the latest run of each workflow, and the check runs but those of other or unfinished runs."""
        runs = sorted(self._workflow_runs(commit), key=lambda run: run["id"])
        latest = list({(run["workflow_id"], run["event"]): run for run in runs}.values())
        left_out = {run.get("check_suite_id") for run in runs if run not in latest or not run["conclusion"]}
        checks = self._check_runs(commit)
        return latest, [
            check for check in checks if (check["check_suite"] or {}).get("id", 0) not in left_out
        ]

    def _check_runs(self, commit: str) -> list[Any]:
        # A fine-grained personal token cannot be given the permission to read these.
        with unless_hidden():
            return list(self.api.pages(f"{self._repo}/commits/{commit}/check-runs", "check_runs"))
        return []

    def _graphql(self, query: str, **variables: str) -> Any:
        url = self.server.api_url.removesuffix("/v3") + "/graphql"
        reply = self.api.send("POST", url, query=query, variables=variables)
        if reply.get("errors"):
            raise ForgeError("refused", f"GitHub said: {reply['errors'][0]['message']}")
        return reply["data"]


def _state_of(run: Any) -> CiState:
    return _CONCLUSIONS.get(run["conclusion"], "failed")


def _ci_server(environ: Mapping[str, str]) -> CiServer | None:
    api_url, web_url = environ.get("GITHUB_API_URL", ""), environ.get("GITHUB_SERVER_URL")
    # Gitea Actions sets the same variables, with its own API path.
    if not (api_url or web_url) or api_url.rstrip("/").endswith("/api/v1"):
        return None
    is_proxy = not web_url and not api_url.rstrip("/").endswith(KIND.api_path)
    repository = environ.get("GITHUB_REPOSITORY", "")
    return CiServer(api_url, web_url, repository, KIND.token_variables, "github.com" if is_proxy else "")


KIND: ForgeKind = ForgeKind(
    name="github",
    client=GitHub,
    api_path="/api/v3",
    token_variables=("GITHUB_TOKEN", "GH_TOKEN"),
    public_hosts=(PublicHost("github.com", "https://api.github.com", ("ssh.github.com", "www.github.com")),),
    host_variable="GH_HOST",
    ci_server=_ci_server,
    has_api_subdomain=True,
    self_hosted_token_variables=("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    token_command=TokenCommand(("gh", "auth", "token", "--hostname"), "gh auth login --hostname"),
    pull_request_scopes=("repo", "public_repo"),
)
