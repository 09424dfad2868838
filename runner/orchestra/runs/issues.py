"""An issue as a run's goal. It blocks."""

from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.forges.errors import ForgeError
from orchestra.forges.threads import issue_goal
from orchestra.publish.destination import destination_of
from orchestra.repo.repository import Repository


def read_goal(repository: Repository, team: Team, number: int, words: str) -> str:
    forge = destination_of(repository, team).require_forge("read issues")
    try:
        issue = forge.issue(number)
        if "/pull" in issue.url.removeprefix(f"{forge.server.web_url}/{forge.repository}"):
            raise UsageError(
                f"{number} is a pull request, not an issue. To review it: orchestra review {number}"
            )
        return issue_goal(forge, issue, words)
    except ForgeError as error:
        raise UsageError(f"Could not read issue {number}. {error}") from None
