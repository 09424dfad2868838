"""Turning `--issue` into a goal, with the pictures and files of the issue and its comments."""

from dataclasses import replace

from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.core.spec import BACKGROUND
from orchestra.forges.errors import ForgeError
from orchestra.forges.threads import issue_goal
from orchestra.publish.destination import destination_of
from orchestra.publish.thread_request import with_files
from orchestra.repo.repository import Repository
from orchestra.runs.task_start import is_pull_request


def with_issue(request: RunRequest, repository: Repository, team: Team) -> RunRequest:
    """Return the request with its issue as the goal, after which come the user's own words."""
    number = request.issue
    # In CI the goal holds the issue already, as it stood in the event. So does that of an update.
    if number is None or request.team_from or request.earlier:
        return request
    forge = destination_of(repository, team).require_forge("read issues")
    try:
        issue = forge.issue(number)
        if is_pull_request(forge, issue):
            raise UsageError(
                f"{number} is a pull request, not an issue. To review it: orchestra review {number}"
            )
        goal = issue_goal(forge, issue, request.goal or "")
    except ForgeError as error:
        raise UsageError(f"Could not read issue {number}. {error}") from None
    return with_files(
        replace(request, goal=goal), forge, goal.split(BACKGROUND), confidential=issue.confidential
    )
