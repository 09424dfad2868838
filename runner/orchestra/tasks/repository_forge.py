"""Connects to a repository's forge outside any run."""

from typing import NoReturn

from orchestra.config import trust
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.config.schema import Team
from orchestra.config.user_settings import user_settings
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge
from orchestra.publish.destination import destination_of
from orchestra.repo.repository import Repository


def forge_of(home: OrchestraHome, root: str, *, patient: bool = True) -> Forge:
    """Return the repository's forge, or raise `UsageError`. Unless `patient`, a failed request is not repeated."""
    repository = Repository.open(root, home)
    destination = destination_of(repository, _team(home, repository))
    forge = destination.require_forge("be asked about issues and pull requests")
    if not patient:
        forge.api.sleep = _give_up
    return forge


def _team(home: OrchestraHome, repository: Repository) -> Team:
    """Return the repository's settings if they are valid and trusted, and otherwise the user's own."""
    try:
        request = RunRequest(repo=repository.root)
        settings = resolve_settings(request, repository, repository.resolve(), home, Extensions())
        trust.require(home, repository.git_dir, settings.risks)
    except UsageError:
        return user_settings(home, "forge", "pull_request")
    return settings.loaded.team


def _give_up(seconds: float) -> NoReturn:
    raise ForgeError("unavailable", "The forge does not answer, or asks to wait")
