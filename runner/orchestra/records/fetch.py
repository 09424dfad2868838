"""The work of `orchestra fetch`: getting one record, all records, or a record from a file. These functions block."""

from dataclasses import dataclass
from pathlib import Path

from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.journal.store import Store
from orchestra.records import transfer
from orchestra.records.format import REFS
from orchestra.records.receive import Received
from orchestra.records.trust import imported_risks
from orchestra.repo.remotes import without_login
from orchestra.repo.repository import Repository


@dataclass(frozen=True)
class Fetched:
    """The result of fetching one record."""

    id: str
    outcome: str
    """`new`, `updated`, `unchanged`, `ahead` (this machine has more of it) or `refused`."""
    reason: str = ""
    """Why it was refused."""
    untrusted: tuple[str, ...] = ()
    """Its settings that need your trust before it can be resumed."""


def fetch_file(
    file: Path, repository: Repository, home: OrchestraHome, *, trust: bool, force: bool
) -> Fetched:
    """Import the record in a file that `orchestra push --to-file` wrote."""
    return _described(transfer.import_file(file, repository, home, trusted=trust, force=force), home)


def fetch_named(
    name: str, repository: Repository, home: OrchestraHome, remote: str, *, trust: bool, force: bool
) -> Fetched:
    """Fetch the record of the run with this id or unique prefix."""
    prefix, shown = name.strip().lower(), without_login(remote)
    found = [
        run_id for run_id in transfer.offered(repository, remote) if prefix and run_id.startswith(prefix)
    ]
    if not found:
        raise UsageError(
            f"`{shown}` has no record of a run `{name}`. On the machine where it ran, use `orchestra push {name}`."
            " `orchestra fetch` with no name gets every record."
        )
    if len(found) > 1:
        raise UsageError(f"`{name}` could be {' or '.join(found[:5])}. Type more of the id.")
    return _described(transfer.fetch(found[0], repository, home, remote, trusted=trust, force=force), home)


def fetch_all(repository: Repository, home: OrchestraHome, remote: str) -> list[Fetched]:
    """Fetch every record that the remote has. A bad one is reported, and does not stop the others."""
    with Store(home) as store:
        here = {run.id for run in store.runs(repository=str(repository.root), limit=-1)}
    ours, fetched = repository.refs(REFS), []
    for run_id, commit in transfer.offered(repository, remote).items():
        try:
            known = run_id in here and ours.get(REFS + run_id) == commit
            received = (
                Received(run_id, "unchanged") if known else transfer.fetch(run_id, repository, home, remote)
            )
            fetched.append(_described(received, home))
        except OrchestraError as error:
            fetched.append(Fetched(run_id, "refused", str(error)))
    return fetched


def _described(received: Received, home: OrchestraHome) -> Fetched:
    refused = imported_risks(received.id, home)[1]
    return Fetched(received.id, received.outcome, untrusted=tuple(risk.description for risk in refused))
