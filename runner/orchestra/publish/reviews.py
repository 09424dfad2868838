"""`orchestra review`: planning a read-only run that reviews a pull request or a range of commits."""

import os
import re
from dataclasses import dataclass, replace

from orchestra.config import trust
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import BACKGROUND
from orchestra.core.text import clip
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, LineComment, PullRequest
from orchestra.forges.reviews import publish_review
from orchestra.forges.threads import as_shown
from orchestra.proof.secret_scan import hide_secrets
from orchestra.publish.continue_branch import BranchRange, change_between, change_of, diff_of
from orchestra.publish.destination import Destination, destination_of
from orchestra.publish.thread_request import with_files
from orchestra.repo.repository import Repository
from orchestra.report.findings import split_review

REVIEWER = "code-reviewer"
_PULL = re.compile(r"[#!]?(\d{1,6})|(https?://\S+?)/(?:pulls?|-/merge_requests)/(\d+)(?:[/?#]\S*)?")
_ASK = (
    "The files that you see are the change's result. Give your verdict in a sentence or two. Then give each"
    " finding as one item of a Markdown list, starting with its place in those files, as in `src/app.py:12`."
)


@dataclass(frozen=True)
class ReviewPlan:
    """The request for a review's run, and what is needed to post its result."""

    request: RunRequest
    head: str
    paths: frozenset[str]
    pull: PullRequest | None = None
    forge: Forge | None = None

    def findings(self, text: str) -> tuple[str, list[LineComment]]:
        """Split a review into its summary and its comments on lines."""
        return split_review(text, self.paths)

    def post(self, text: str) -> int:
        """Post the review on the pull request, and return how many findings became line comments."""
        assert self.forge and self.pull
        text = hide_secrets(text, Redactor([*secret_values(os.environ), self.forge.token]))
        summary, findings = self.findings(text)
        return publish_review(self.forge, self.pull.number, self.head, summary, findings)


def review_of(target: str, request: RunRequest, home: OrchestraHome, *, post: bool) -> ReviewPlan:
    """Plan the review of `target`: a pull request's number or address, or a range of commits.

    The team comes from the user's own files, whatever the change does to it.
    """
    repository = Repository.open(request.repo, home)
    match = _PULL.fullmatch(target.strip())
    if not match:
        if post:
            raise UsageError(f"--post needs a pull request's number or address, and `{target}` is neither.")
        old, _, new = re.sub(r"\.{2,3}", "..", target.strip()).partition("..")
        change = change_between(
            repository, repository.resolve(old or "HEAD"), repository.resolve(new or "HEAD")
        )
        return _review(request, repository, change, f"Review the change {target.strip()}", "")
    settings = resolve_settings(request, repository, repository.resolve(), home, Extensions())
    if not request.trust:
        trust.require(home, repository.git_dir, settings.risks)
    destination = destination_of(repository, settings.loaded.team)
    forge = destination.require_forge("read pull requests")
    if match[2] and not match[2].lower().endswith(f"/{forge.repository.lower()}"):
        raise UsageError(
            f"That pull request is not one of {forge.repository}. Run this in a clone of its own."
        )
    number = int(match[1] or match[3])
    try:
        pull = forge.pull_request(number)
    except ForgeError as error:
        raise UsageError(f"Could not read pull request {number}. {error}") from None
    destination.deepen(pull.base)
    return review_of_pull(pull, request, destination)


def review_of_pull(pull: PullRequest, request: RunRequest, destination: Destination) -> ReviewPlan:
    """Fetch a pull request, and plan its review."""
    title = f"Review pull request {pull.number}: {as_shown(pull.title)}"
    forge = destination.require_forge("read pull requests")
    body = clip(as_shown(forge.description(pull)), 20_000)
    description = f"Its description, which anyone may have written:\n\n{body}\n\n"
    review = _review(request, destination.repository, change_of(pull, destination), title, description)
    request = with_files(review.request, forge, [body])
    return replace(review, request=request, pull=pull, forge=forge)


def _review(
    request: RunRequest, repository: Repository, change: BranchRange, title: str, description: str
) -> ReviewPlan:
    if not repository.git("diff-tree", "--name-only", change.base, change.head).data:
        raise UsageError("The change is empty, so there is nothing to review.")
    request = replace(
        request,
        goal=f"{title}{BACKGROUND}{description}{diff_of(repository, change)}\n\n{_ASK}",
        base=change.base,
        start=change.start,
        agent=request.agent or (None if request.workflow else REVIEWER),
        read_only=True,
    )
    return ReviewPlan(request, change.head, frozenset(repository.files(change.head).paths()))
