"""A worker's exclusive hold on one run.

The Git remote decides who holds it: only a push that extends the run's ref counts. These calls block.
"""

import threading
from collections.abc import Sequence
from pathlib import Path

from orchestra.agents.inbox import unread
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import ProgressNote, WorkerAssigned
from orchestra.core.status import Status
from orchestra.fleet import notes
from orchestra.fleet.payloads import Message, RunPayload
from orchestra.fleet.repositories import as_url, clone_of, login_to
from orchestra.journal.ownership import Ownership, fleet_note
from orchestra.journal.store import Store
from orchestra.maintenance.gc import remove_run
from orchestra.records import stored_files, transfer, trust
from orchestra.records.receive import Diverged
from orchestra.records.save import checkpoints_by_id
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState


class Lease:
    """Fetches, takes and pushes one run's record for a worker."""

    ownership: Ownership

    def __init__(self, payload: RunPayload, home: OrchestraHome, worker: str) -> None:
        self.run_id = payload.run_id
        self.commit = ""
        """The last record that was pushed."""
        self._home = home
        self._worker = worker
        self._pushing = threading.Lock()
        self._pushed_seq = 0
        self._sent_files: set[str] = set()
        """The commits of messages' files that still have refs of their own on the remote."""
        with Store(home) as store:
            # A worker may share its home with whoever sent the run.
            known = store.find(self.run_id).repository if store.last_seq(self.run_id) else None
        is_here = known and Path(known).is_dir()
        self._repository = (
            Repository.open(known, home) if known and is_here else clone_of(payload.place, home)
        )
        remotes = self._repository.remotes().items()
        named = (name for name, url in remotes if as_url(url, self._repository.root) == payload.place.records)
        self._remote = next(named, payload.place.records)
        self._login = login_to(payload.place.records, home)

    def fetch(self, *, force: bool = False) -> None:
        """Fetch the run's record and take ownership of it on this machine.

        Steps that this worker took earlier and never pushed still count, unless another has continued the
        run.
        """
        self.release()
        if force:
            self._drop_branch()
        try:
            transfer.fetch(self.run_id, self._repository, self._home, self._remote, self._login, force=force)
        except Diverged:
            self.fetch(force=True)
        else:
            self.ownership = Ownership.take(self._home, self.run_id)

    def take(self, messages: Sequence[Message]) -> bool:
        """Claim the run by pushing a new epoch, and return whether it has work to do.

        Raises `RecordMoved` if the fetched record is not the latest.
        """
        self.deliver([message for message in messages if message.kind == "message"])
        with Store(self._home) as store:
            store.discard(self.run_id, "cancel")
            status = RunState.of(store.events(self.run_id)).status
        with notes.open_journal(self.ownership, self._home, status) as journal:
            has_work = status.is_live
            if unread(journal) and (status.is_finished or status is Status.WAITING):
                has_work = True
            elif not has_work and unread(journal) & {message.id for message in messages}:
                journal.note(ProgressNote("A message of yours is kept for a resume."))
            if has_work:
                epoch = 1 + len(journal.payloads(WorkerAssigned))
                text = f"Worker {self._worker} has the run (epoch {epoch})"
                journal.note(WorkerAssigned(text, self._worker, epoch))
        self.push()
        return has_work

    def deliver(self, messages: Sequence[Message]) -> None:
        """Put messages in the run's inbox, with their files."""
        if commits := notes.deliver(messages, self.run_id, self._home, self._remote, self._login):
            with self._pushing:
                self._sent_files |= commits

    def push(self) -> None:
        """Push the run's record. Raises `RecordMoved` once another worker has taken the run."""
        with self._pushing:
            seq = self._last_seq()
            self.commit = transfer.push(self.run_id, self._home, self._remote, self._login)
            self._pushed_seq = seq
            if self._sent_files:
                checkpoints = checkpoints_by_id(self.run_id, self._home)
                stored_files.delete(checkpoints, self.run_id, self._sent_files, self._remote, self._login)
                self._sent_files = set()

    def push_if_changed(self) -> None:
        if self._last_seq() > self._pushed_seq:
            self.push()

    def fence_off_executor(self) -> None:
        """Stop the executor from recording anything more, so that cancelling it does not end the run."""
        with Store(self._home) as store:
            store.take_epoch(self.ownership, Status.RUNNING)

    def end(self, status: Status, reason: str = "") -> None:
        """Record that the run has ended."""
        notes.end_run(self.ownership, self._home, status, reason)

    def clear(self) -> None:
        """Delete this machine's copy of the run, unless the run was sent from here."""
        if not fleet_note(self._home, self.run_id).exists():
            self._drop_branch()
            trust.revoke(self.run_id, self._home)
            with Store(self._home) as store:
                remove_run(store, self.ownership)

    def release(self) -> None:
        if hasattr(self, "ownership"):
            self.ownership.release()

    def _drop_branch(self) -> None:
        with Store(self._home) as store:
            run_state = RunState.of(store.events(self.run_id))
        repository, ref = self._repository, f"refs/heads/{run_state.branch}"
        if (
            run_state.branch
            and trust.is_on_task_branch(run_state.spec)
            and not repository.checked_out(run_state.branch)
        ):
            repository.git("update-ref", "-d", "--", ref, run_state.head or "", ok=(0, 1, 128))

    def _last_seq(self) -> int:
        with Store(self._home) as store:
            return store.last_seq(self.run_id)
