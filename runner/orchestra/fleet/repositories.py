"""Finds a run's repository, for the machine that sends it and for the worker. These calls block."""

from collections.abc import Sequence
from pathlib import Path

from orchestra.config.user_settings import user_settings
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.fleet.payloads import RepositoryAddress, address_key
from orchestra.publish.destination import login_for
from orchestra.repo.remotes import Login, cached_clone, host_of, without_login
from orchestra.repo.repository import Repository


class NotServed(UsageError):
    """The worker was started for other repositories."""


def address_of(repository: Repository, remote: str) -> RepositoryAddress:
    """Return the addresses by which workers reach a repository. `remote` is the one for records."""
    remotes = {name: as_url(url, repository.root) for name, url in repository.remotes().items()}
    if remote not in remotes:
        raise UsageError(
            f"A fleet moves code and records through a Git remote, and {repository.root} has no `{remote}`."
            f" Add it with `git remote add {remote} URL`, or run without --detach."
        )
    return RepositoryAddress(remotes.get("origin", remotes[remote]), remotes[remote])


def as_url(address: str, folder: Path) -> str:
    """Return a remote's address as a URL with no login.

    A path becomes a `file:` URL, so that a worker clones it and never works inside it.
    """
    if host_of(address) is not None:
        return without_login(address)
    return (folder / Path(address).expanduser()).resolve().as_uri()


def login_to(url: str, home: OrchestraHome) -> Login | None:
    """Return the user's Git credentials for an address, if there are any."""
    return login_for(url, user_settings(home, "forge"))


def require_served(address: RepositoryAddress, served: Sequence[str]) -> None:
    """Raise `NotServed` unless the repository is among `served`. If that is empty, any is allowed."""
    for url in (address.code, address.records):
        if host_of(url) is None or (served and address_key(url) not in map(address_key, served)):
            raise NotServed(f"It does not serve {without_login(url)}: see `orchestra worker --repo`.")


def clone_of(address: RepositoryAddress, home: OrchestraHome) -> Repository:
    """Return the worker's cached bare clone of a repository."""
    folder = cached_clone(address.code, home, login_to(address.code, home))
    return Repository(folder.resolve(), folder.resolve(), bare=True)
