"""This machine's copy of a run that workers drive. Everything here blocks."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.core.notes import RunStarted
from orchestra.core.status import Status
from orchestra.fleet import notes
from orchestra.fleet.payloads import Message, RunPayload
from orchestra.fleet.repositories import login_to
from orchestra.fleet.server import WorkflowState
from orchestra.journal.ownership import Ownership, fleet_note, is_owned
from orchestra.journal.store import Store
from orchestra.records import transfer
from orchestra.records.format import REFS
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState


@dataclass(frozen=True)
class Mirror:
    order: RunPayload
    repository: str
    remote: str
    seen: WorkflowState | None = None
    """What the copy is up to date with."""

    @staticmethod
    def read(run_id: str, home: OrchestraHome) -> "Mirror | None":
        path = fleet_note(home, run_id)
        return from_data(Mirror, json.loads(path.read_bytes())) if path.exists() else None

    def save(self, seen: WorkflowState, home: OrchestraHome) -> None:
        write_atomically(fleet_note(home, self.order.run_id), to_json(replace(self, seen=seen)).encode())

    def update(self, standing: WorkflowState, home: OrchestraHome) -> None:
        """`standing` was read before the record is, so a workflow that had closed has pushed its all."""
        run_id = self.order.run_id
        with locked(fleet_note(home, run_id).with_suffix(".lock")):
            current = Mirror.read(run_id, home)
            if (current and current.seen != self.seen) or is_owned(home, run_id):
                return  # Another process knows better.
            repository = Repository.open(self.repository, home)
            if self._may_have_moved(standing, repository):
                self._fetch(repository, home)
            with Ownership.take(home, run_id) as ownership, Store(home) as store:
                store.take_epoch(ownership, _status(standing, store, run_id))
                self.save(standing, home)

    def queue(self, ownership: Ownership, settings: Mapping[str, Any], home: OrchestraHome) -> None:
        """New settings and a person's verdict travel in the record. Raises `RecordMoved`."""
        with notes.writing(ownership, home, Status.QUEUED) as journal:
            if settings or RunState.of(journal.events).status is not Status.QUEUED:
                journal.note(RunStarted(dict(settings), queued=True))
        with notes.writing(ownership, home, Status.QUEUED):
            self._push(home)

    def cancel(self, unread: Sequence[Message], home: OrchestraHome) -> bool:
        """For a run that no worker has. False if one has taken it after all."""
        run_id = self.order.run_id
        with locked(fleet_note(home, run_id).with_suffix(".lock")):
            self._fetch(Repository.open(self.repository, home), home)
            with Ownership.take(home, run_id) as ownership, Store(home) as store:
                status = RunState.of(store.events(run_id)).status
                if status.is_live or status is Status.WAITING:
                    notes.deliver(unread, run_id, home)
                    notes.end(ownership, home, Status.CANCELLED)
                try:
                    self._push(home)
                    return True
                except transfer.RecordMoved:
                    store.take_epoch(ownership, Status.RUNNING)
            self.reset(home)
            return False

    def reset(self, home: OrchestraHome) -> None:
        """Drop what this machine had added, since another's push came first."""
        self._fetch(Repository.open(self.repository, home), home, force=True)
        self.save(WorkflowState(is_open=True), home)

    def _may_have_moved(self, standing: WorkflowState, repository: Repository) -> bool:
        if not (self.seen and standing.is_open and standing.execution == self.seen.execution):
            return True
        return standing.commit not in ("", self.seen.commit, repository.find(REFS + self.order.run_id))

    def _fetch(self, repository: Repository, home: OrchestraHome, *, force: bool = False) -> None:
        login = login_to(self.order.place.records, home)
        transfer.fetch(self.order.run_id, repository, home, self.remote, login, force=force)

    def _push(self, home: OrchestraHome) -> None:
        transfer.push(self.order.run_id, home, self.remote, login_to(self.order.place.records, home))


def _status(standing: WorkflowState, store: Store, run_id: str) -> Status:
    """Temporal says whether a run is live, and the record how it ended."""
    if standing.is_open:
        return Status.RUNNING if standing.attempt else Status.QUEUED
    status = RunState.of(store.events(run_id)).status
    return Status.INTERRUPTED if status.is_live else status
