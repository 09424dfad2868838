"""The client and record for Gitea and Forgejo."""

from collections.abc import Mapping, Sequence

from orchestra.core.diffs import split_by_file
from orchestra.forges.bodies import marked
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import LineComment, Proposal, PullRequest, PullRequestReview
from orchestra.forges.github_compatible import GitHubCompatible
from orchestra.forges.kind import CiServer, ForgeKind, PublicHost
from orchestra.forges.payloads import login_of, read_pull_request


class Gitea(GitHubCompatible):
    """A `Forge` for one repository on Gitea or Forgejo."""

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
        diff = self.api.text(f"{self._repo}/pulls/{number}.diff")
        return {patch.path: patch.hunks for patch in split_by_file(diff)}

    def reviews(self, number: int) -> list[PullRequestReview]:
        return [
            PullRequestReview(
                review["id"],
                login_of(review["user"]),
                review["body"],
                self._line_comments(number, review["id"]),
            )
            for review in self._submitted_reviews(number)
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
                    "new_position": comment.line,
                    "body": marked(comment.body, self.body_limit),
                }
                for comment in comments
            ],
        )

    def _line_comments(self, number: int, review: int) -> tuple[LineComment, ...]:
        listed = self.api.get(f"{self._repo}/pulls/{number}/reviews/{review}/comments")
        return tuple(
            LineComment(comment["path"], comment["position"] or None, comment["body"], comment["diff_hunk"])
            for comment in listed
        )

    def _name_missing_branch(self, proposal: Proposal) -> None:
        """Raise an error that names the missing branch, since Gitea's 404 does not."""
        branches = {branch["name"] for branch in self.api.pages(f"{self._repo}/branches")}
        for reason, name in (("head_missing", proposal.head), ("base_missing", proposal.base)):
            if name not in branches:
                raise ForgeError(reason, f"{self.repository} has no branch {name}")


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
