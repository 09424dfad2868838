"""Gitea and Forgejo."""

from collections.abc import Sequence

from orchestra.forges.bodies import marked
from orchestra.forges.diffs import split_diff
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import ForgeServer, LineComment, Proposal, PullRequest, PullRequestReview
from orchestra.forges.github_compatible import GitHubCompatible
from orchestra.forges.payloads import login_of, read_pull_request


class Gitea(GitHubCompatible):
    def __init__(self, server: ForgeServer, repository: str, token: str) -> None:
        super().__init__(server, repository, token)
        self.api.page_size_parameter = "limit"

    def login(self) -> str:
        return login_of(self.api.get("/user"))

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
        return split_diff(self.api.text(f"{self._repo}/pulls/{number}.diff"))

    def reviews(self, number: int) -> list[PullRequestReview]:
        return [
            PullRequestReview(
                each["id"], login_of(each["user"]), each["body"], self._line_comments(number, each["id"])
            )
            for each in self._submitted_reviews(number)
        ]

    def post_review(self, number: int, commit: str, body: str, comments: Sequence[LineComment]) -> None:
        self.api.send(
            "POST",
            f"{self._repo}/pulls/{number}/reviews",
            event="COMMENT",
            commit_id=commit,
            body=marked(body, self.body_limit),
            comments=[
                {"path": each.path, "new_position": each.line, "body": marked(each.body, self.body_limit)}
                for each in comments
            ],
        )

    def _line_comments(self, number: int, review: int) -> tuple[LineComment, ...]:
        listed = self.api.get(f"{self._repo}/pulls/{number}/reviews/{review}/comments")
        return tuple(LineComment(c["path"], c["position"] or None, c["body"], c["diff_hunk"]) for c in listed)

    def _name_missing_branch(self, proposal: Proposal) -> None:
        """Gitea's 404 does not say what it missed."""
        branches = {branch["name"] for branch in self.api.pages(f"{self._repo}/branches")}
        for reason, name in (("head_missing", proposal.head), ("base_missing", proposal.base)):
            if name not in branches:
                raise ForgeError(reason, f"{self.repository} has no branch {name}")


def _text(proposal: Proposal) -> dict[str, str]:
    return {"title": ("WIP: " if proposal.draft else "") + proposal.title, "body": proposal.body}
