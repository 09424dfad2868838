"""Keeps this machine's copy of a run that workers execute. These calls block."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.core.media import Media
from orchestra.core.notes import RunStarted
from orchestra.core.status import Status
from orchestra.fleet import notes
from orchestra.fleet.payloads import Message, RunPayload
from orchestra.fleet.repositories import login_to
from orchestra.fleet.server import WorkflowState
from orchestra.journal.ownership import Ownership, fleet_note, is_owned
from orchestra.journal.store import Store
from orchestra.records import stored_files, transfer
from orchestra.records.format import REFS
from orchestra.records.save import checkpoints_by_id
from orchestra.records.secret_check import refuse_secrets_in_files
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState


@dataclass(frozen=True)
class Mirror:
    """What this machine knows of a run on the fleet. It is stored as JSON in the run's folder."""

    order: RunPayload
    """The input of the run's workflow."""
    repository: str
    remote: str
    seen: WorkflowState | None = None
    """What the copy is up to date with."""

    @staticmethod
    def read(run_id: str, home: OrchestraHome) -> "Mirror | None":
        """Return the stored mirror, or None if the run was not sent to a fleet."""
        path = fleet_note(home, run_id)
        return from_data(Mirror, json.loads(path.read_bytes())) if path.exists() else None

    def save(self, seen: WorkflowState, home: OrchestraHome) -> None:
        """Store the mirror as up to date with `seen`."""
        write_atomically(fleet_note(home, self.order.run_id), to_json(replace(self, seen=seen)).encode())

    def update(self, workflow: WorkflowState, home: OrchestraHome) -> None:
        """Fetch the record if it may have moved, and set the run's status.

        `workflow` was read before the record is, so a workflow that had closed has pushed everything.
        """
        run_id = self.order.run_id
        with locked(fleet_note(home, run_id).with_suffix(".lock")):
            current = Mirror.read(run_id, home)
            if (current and current.seen != self.seen) or is_owned(home, run_id):
                return  # Another process has newer information.
            repository = Repository.open(self.repository, home)
            if self._may_have_moved(workflow, repository):
                self._fetch(repository, home)
            with Ownership.take(home, run_id) as ownership, Store(home) as store:
                store.take_epoch(ownership, _status(workflow, store, run_id))
                self.save(workflow, home)

    def queue(self, ownership: Ownership, settings: Mapping[str, Any], home: OrchestraHome) -> None:
        """Mark the run as queued and push its record, which carries new settings and approvals.

        Raises `RecordMoved`.
        """
        with notes.open_journal(ownership, home, Status.QUEUED) as journal:
            if settings or RunState.of(journal.events).status is not Status.QUEUED:
                journal.note(RunStarted(dict(settings), queued=True))
        with notes.open_journal(ownership, home, Status.QUEUED):
            self._push(home)

    def cancel(self, unread: Sequence[Message], home: OrchestraHome) -> bool:
        """Cancel a run that no worker has. Return False if one has taken it after all."""
        run_id = self.order.run_id
        with locked(fleet_note(home, run_id).with_suffix(".lock")):
            self._fetch(Repository.open(self.repository, home), home)
            with Ownership.take(home, run_id) as ownership, Store(home) as store:
                status = RunState.of(store.events(run_id)).status
                if status.is_live or status is Status.WAITING:
                    self.deliver(unread, home)
                    notes.end_run(ownership, home, Status.CANCELLED)
                try:
                    self._push(home)
                    return True
                except transfer.RecordMoved:
                    store.take_epoch(ownership, Status.RUNNING)
            self.reset(home)
            return False

    def deliver(self, messages: Sequence[Message], home: OrchestraHome) -> None:
        """Put messages that were sent to the run's workflow in this machine's copy of its inbox."""
        notes.deliver(
            messages, self.order.run_id, home, self.remote, login_to(self.order.place.records, home)
        )

    def push_files(self, files: Sequence[Media], home: OrchestraHome) -> None:
        """Push a message's files for the run's worker. Raises `HoldsSecret`."""
        run_id = self.order.run_id
        checkpoints = checkpoints_by_id(run_id, home)
        refuse_secrets_in_files(checkpoints, run_id, files, home)
        stored_files.push(checkpoints, run_id, files, self.remote, login_to(self.order.place.records, home))

    def reset(self, home: OrchestraHome) -> None:
        """Drop what this machine added to the record, because another machine pushed first."""
        self._fetch(Repository.open(self.repository, home), home, force=True)
        self.save(WorkflowState(is_open=True), home)

    def _may_have_moved(self, workflow: WorkflowState, repository: Repository) -> bool:
        if not (self.seen and workflow.is_open and workflow.execution == self.seen.execution):
            return True
        return workflow.commit not in ("", self.seen.commit, repository.find(REFS + self.order.run_id))

    def _fetch(self, repository: Repository, home: OrchestraHome, *, force: bool = False) -> None:
        login = login_to(self.order.place.records, home)
        transfer.fetch(self.order.run_id, repository, home, self.remote, login, force=force)

    def _push(self, home: OrchestraHome) -> None:
        transfer.push(self.order.run_id, home, self.remote, login_to(self.order.place.records, home))


def _status(workflow: WorkflowState, store: Store, run_id: str) -> Status:
    """Return the run's status. Temporal says whether it is live, and the record says how it ended."""
    if workflow.is_open:
        return Status.RUNNING if workflow.attempt else Status.QUEUED
    status = RunState.of(store.events(run_id)).status
    return Status.INTERRUPTED if status.is_live else status
