"""Pushing a run's branch and opening its pull request. Safe to repeat."""

from collections.abc import Callable

from orchestra.forges.forge import Proposal
from orchestra.forges.pulls import ensure_pull_request
from orchestra.forges.refusals import push_refusal
from orchestra.repo.git import GitError
from orchestra.repo.repository import Repository
from orchestra.report.markdown import body
from orchestra.report.story import Story
from orchestra.runs.forge_access import destination_of
from orchestra.team.schema import Team


def publish(
    story: Story, commit: str, repository: Repository, team: Team, warn: Callable[[str], None]
) -> str | None:
    """Returns the pull request's address, or None where the remote has no pull requests."""
    destination = destination_of(repository, team)
    branch = story.spec.branch
    try:
        repository.push(destination.remote, commit, f"refs/heads/{branch}", destination.login)
    except GitError as error:
        raise push_refusal(error.reason) from None
    if destination.forge is None:
        warn(f"`{destination.remote}` is on no forge that Orchestra knows: pushed, with no pull request.")
        return None
    proposal = Proposal(
        head=branch,
        base=story.spec.base_branch or destination.forge.default_branch(),
        title=story.subject,
        body=body(story),
        draft=not story.verified or bool(story.proof and story.proof.flags),
        labels=team.pull_request.labels,
        reviewers=team.pull_request.reviewers,
    )
    published = ensure_pull_request(destination.forge, proposal)
    for warning in published.warnings:
        warn(warning)
    return published.pull_request.url
