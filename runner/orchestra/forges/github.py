"""GitHub and GitHub Enterprise."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from orchestra.forges.bodies import marked
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import LineComment, Proposal, PullRequest, PullRequestReview
from orchestra.forges.github_compatible import GitHubCompatible
from orchestra.forges.payloads import login_of, read_pull_request


class GitHub(GitHubCompatible):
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
        for each in self.api.pages(f"{self._repo}/pulls/{number}/comments"):
            on_new_line = each.get("side") != "LEFT" and each.get("subject_type") != "file"
            line = each.get("line") if on_new_line else None
            comment = LineComment(each["path"], line, each["body"], each["diff_hunk"])
            comments[each["pull_request_review_id"]].append(comment)
        return [
            PullRequestReview(
                each["id"], login_of(each["user"]), each["body"] or "", tuple(comments[each["id"]])
            )
            for each in submitted
        ]

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        self.api.send(
            "POST",
            f"{self._repo}/pulls/{number}/reviews",
            event="COMMENT",
            commit_id=commit,
            body=marked(body, self.body_limit),
            comments=[
                {"path": c.path, "line": c.line, "side": "RIGHT", "body": marked(c.body, self.body_limit)}
                for c in comments
            ],
        )

    def _graphql(self, query: str, **variables: str) -> Any:
        url = self.server.api_url.removesuffix("/v3") + "/graphql"
        reply = self.api.send("POST", url, query=query, variables=variables)
        if reply.get("errors"):
            raise ForgeError("refused", f"GitHub said: {reply['errors'][0]['message']}")
        return reply["data"]
