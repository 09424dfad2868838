"""Opens or updates a pull request, in a way that is safe to repeat."""

import re
from dataclasses import dataclass, replace

from orchestra.core.files import FileTree
from orchestra.core.text import one_line
from orchestra.forges.bodies import fit
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, Proposal, PullRequest

# Every forge takes 255 characters, which must also hold a draft's prefix.
TITLE_LIMIT = 240
_TEMPLATES = (
    *(f"{folder}pull_request_template" for folder in (".github/", "", "docs/", ".gitea/", ".forgejo/")),
    ".github/pull_request_template/default",
    ".gitlab/merge_request_templates/default",
)


@dataclass(frozen=True)
class OpenedPullRequest:
    """The result of `ensure_pull_request`. `created` is False if an open pull request was updated."""

    pull_request: PullRequest
    created: bool
    warnings: tuple[str, ...]


def ensure_pull_request(forge: Forge, proposal: Proposal) -> OpenedPullRequest:
    """Open the pull request for a branch that has been pushed, or update the one that is open."""
    proposal = replace(
        proposal, title=one_line(proposal.title, TITLE_LIMIT), body=fit(proposal.body, forge.body_limit)
    )
    pull, created = _create_or_update(forge, proposal)
    warnings = []
    if proposal.draft and not pull.draft:
        titled = replace(proposal, title=f"[Draft] {proposal.title}")
        pull = forge.update_pull_request(pull.number, titled)
        warnings.append(
            "The forge would not make the pull request a draft, so its title says that it is one."
        )
    elif pull.draft and not proposal.draft:
        warnings.append("The pull request is still a draft: mark it as ready on the forge.")
    for what, add, names in (
        ("labels", forge.add_labels, proposal.labels),
        ("reviewers", forge.request_reviewers, proposal.reviewers),
    ):
        try:
            if names:
                add(pull.number, names)
        except ForgeError as error:
            warnings.append(f"Could not add the {what}. {error}")
    return OpenedPullRequest(pull, created, tuple(warnings))


def _create_or_update(forge: Forge, proposal: Proposal) -> tuple[PullRequest, bool]:
    existing = forge.find_pull_request(proposal.head)
    if existing is None:
        try:
            return _create(forge, proposal), True
        except ForgeError as error:
            # Another publisher got there first, or the request went through and its reply was lost.
            if error.reason in ("duplicate", "unavailable"):
                existing = forge.find_pull_request(proposal.head)
            if existing is None:
                raise
    return forge.update_pull_request(existing.number, proposal), False


def _create(forge: Forge, proposal: Proposal) -> PullRequest:
    try:
        return forge.create_pull_request(proposal)
    except ForgeError as error:
        if error.reason != "no_drafts":
            raise
    return forge.create_pull_request(replace(proposal, draft=False))


def find_template(tree: FileTree) -> str | None:
    """Return the repository's default pull request template, whatever the case of its file name."""
    paths = {path.lower(): path for path in tree.paths() if "template" in path.lower()}
    for name in (stem + suffix for stem in _TEMPLATES for suffix in (".md", ".txt", "")):
        if name in paths and (content := tree.read(paths[name])):
            return re.sub(r"\r\n?", "\n", content.decode("utf-8-sig", errors="replace"))
    return None
