"""The interface between runs and a fleet of workers. The fleet's client is imported only if one is set up."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol

from orchestra.core.errors import UsageError
from orchestra.core.extras import install_command
from orchestra.core.home import OrchestraHome
from orchestra.journal.ownership import Ownership

if TYPE_CHECKING:
    from orchestra.config.schema import Team
    from orchestra.config.sections import Temporal
    from orchestra.core.media import Media
    from orchestra.core.spec import RunSpec


class Fleet(Protocol):
    """Other machines that execute runs. This one keeps a copy of each run in its store, read like any other."""

    async def check(self, spec: "RunSpec", team: "Team", env: Mapping[str, str]) -> None:
        """Raise `UsageError` if the run cannot be sent."""

    async def submit(self, ownership: Ownership, settings: Mapping[str, Any]) -> None:
        """Queue a run that is new or has stopped, and release `ownership`."""

    async def refresh(self, run_id: str, *, strict: bool = False) -> None:
        """Bring the copy up to date. Unless `strict`, a failure is only a warning."""

    async def discover(self, repository: str | None, prefix: str = "", limit: int = 20) -> None:
        """Refresh the live runs, and copy the repository's newest, whoever started them."""

    async def send(self, run_id: str, text: str, media: Sequence["Media"] = ()) -> bool:
        """Pass a message to a live run. Return False if the run has stopped meanwhile."""

    async def cancel(self, run_id: str) -> None:
        """Cancel a run, and return once it has stopped."""

    def trouble(self, run_id: str) -> str:
        """Return what last kept the workers from executing the run, or "" if nothing did."""


def fleet_of(home: OrchestraHome) -> Fleet | None:
    """Return the client of the user's fleet, or None if their settings name none."""
    if (settings := fleet_settings(home)) is None:
        return None
    from orchestra.fleet.client import TemporalFleet

    return TemporalFleet(settings, home)


def fleet_settings(home: OrchestraHome) -> "Temporal | None":
    """Return the user's `temporal` setting. Raises `UsageError` if the extra that it needs is missing."""
    if not _may_set_temporal(home):
        return None
    from orchestra.config.user_settings import user_settings

    settings = user_settings(home).temporal
    if settings and not find_spec("temporalio"):
        raise UsageError(f"The `temporal` setting needs an extra: run `{install_command('fleet')}`.")
    return settings


def _may_set_temporal(home: OrchestraHome) -> bool:
    """Return whether the settings are worth parsing, which would triple the time of `orchestra list`."""
    try:
        return "temporal" in home.config_file.read_text(encoding="utf-8").lower()
    except OSError:
        return False
    except UnicodeDecodeError:
        return True  # The parser says what is wrong with the file.


def no_fleet(need: str, home: OrchestraHome) -> UsageError:
    """Return the error for something that needs a fleet when none is set up. `need` is its first sentence."""
    return UsageError(f"{need} Put `temporal: {{address: HOST:7233}}` in {home.config_file}.")
