"""The client and record for GitHub and GitHub Enterprise."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from orchestra.forges.bodies import marked
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import LineComment, Proposal, PullRequest, PullRequestReview
from orchestra.forges.github_compatible import GitHubCompatible
from orchestra.forges.kind import CiServer, ForgeKind, PublicHost, TokenCommand
from orchestra.forges.payloads import login_of, read_pull_request


class GitHub(GitHubCompatible):
    """A `Forge` for one repository on GitHub."""

    def login(self) -> str:
        try:
            return login_of(self.api.get("/user"))
        except ForgeError as error:
            if error.reason != "forbidden":
                raise
        # An App's token, which GITHUB_TOKEN is, has no user in the REST API.
        return login_of(self._graphql("query { viewer { login } }")["viewer"]).removesuffix("[bot]") + "[bot]"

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
            comment = LineComment(data["path"], line, data["body"], data["diff_hunk"])
            comments[data["pull_request_review_id"]].append(comment)
        return [
            PullRequestReview(
                review["id"], login_of(review["user"]), review["body"] or "", tuple(comments[review["id"]])
            )
            for review in submitted
        ]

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

    def _graphql(self, query: str, **variables: str) -> Any:
        url = self.server.api_url.removesuffix("/v3") + "/graphql"
        reply = self.api.send("POST", url, query=query, variables=variables)
        if reply.get("errors"):
            raise ForgeError("refused", f"GitHub said: {reply['errors'][0]['message']}")
        return reply["data"]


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
