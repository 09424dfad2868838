"""Imports a fetched record into the store. These functions block."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.records import trust
from orchestra.records.format import REFS, portable
from orchestra.records.reader import BadRecord, Record, read
from orchestra.records.run_secrets import redactor_for
from orchestra.records.save import checkpoints_by_id, save
from orchestra.records.verify import validate
from orchestra.repo.checkpoints import BranchUnavailable, CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.report.artifacts import artifacts_folder, write_artifacts
from orchestra.report.run_state import RunState


class Diverged(UsageError):
    """The run was continued both here and elsewhere."""


@dataclass(frozen=True)
class Received:
    """What importing a record changed."""

    id: str
    outcome: Literal["new", "updated", "unchanged", "ahead"]
    """`ahead`: this machine has steps that the record lacks."""


def receive(
    repository: Repository, commit: str, run_id: str, home: OrchestraHome, *, trusted: bool, force: bool
) -> Received:
    """Validate the record in `commit` and import it. With `force`, it replaces this machine's version of the run."""
    record = read(repository.git, commit)
    if record.id != run_id:
        raise BadRecord(f"it is of run {record.id}, and is named {run_id}.")
    validate(record, repository.git)
    with Ownership.take(home, run_id) as ownership, Store(home) as store:
        ours = store.events(run_id)
        shared = _shared_length(ours, record.events)
        if shared < len(ours) and not force:
            if shared == len(record.events):
                _build_on(repository, commit, run_id, home)
                return Received(run_id, "ahead")
            raise Diverged(
                f"Run {run_id} was continued both here and elsewhere: the two differ from event {shared + 1}."
                f" `orchestra fetch {run_id} --force` takes the other version. To keep yours, first run"
                f" `orchestra fork {run_id} --at STEP` with its last step."
            )
        is_new = len(record.events) > shared
        is_here = bool(ours) and RunSpec.of(ours[0]).repository == str(repository.root)
        changes = is_new or shared < len(ours) or not is_here
        if changes:
            imported = store.imported(run_id)
            if ours and not imported:
                trust.grant(run_id, home, trust.risks_in(ours[:shared] or ours, repository, home))
            imported = len(record.events) if is_new else min(imported, shared)
            _install(record, repository, store, ownership, imported)
        store.merge_inbox(run_id, record.inbox)
        repository.git("update-ref", REFS + run_id, commit)
        if trusted:
            trust.grant(run_id, home)
    return Received(run_id, "new" if not ours else "updated" if changes else "unchanged")


def _build_on(repository: Repository, commit: str, run_id: str, home: OrchestraHome) -> None:
    """Save our longer record as a child of theirs, since it could not be pushed otherwise."""
    checkpoints, ours = checkpoints_by_id(run_id, home), repository.find(REFS + run_id)
    if checkpoints.repository.git_dir == repository.git_dir and not (
        ours and repository.is_ancestor(commit, ours)
    ):
        repository.git("update-ref", REFS + run_id, commit)
        save(checkpoints, run_id, home)


def _shared_length(ours: Sequence[Event], theirs: Sequence[Event]) -> int:
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((n for n, (a, b) in pairs if portable(a) != portable(b)), min(len(ours), len(theirs)))


def _install(
    record: Record, repository: Repository, store: Store, ownership: Ownership, imported: int
) -> None:
    """Store the record's events, and restore its refs, branch and artifacts."""
    home, (first, *rest) = store.home, record.events
    folder = artifacts_folder(Path.cwd() if repository.bare else repository.root, home, record.id)
    events = [
        replace(first, data=first.data | {"repository": str(repository.root), "artifacts": str(folder)}),
        *rest,
    ]
    run_state = RunState.of(events)
    checkpoints = CheckpointRepo(repository, home, record.id, run_state.spec.base)
    store.receive(
        ownership, events, record.inbox, imported=imported, status=run_state.status, branch=run_state.branch
    )
    for kept in run_state.kept:
        repository.git("update-ref", "--", kept.ref, kept.commit)
    if run_state.head and run_state.branch and trust.has_own_branch(run_state.spec):
        with suppress(BranchUnavailable):
            checkpoints.land(run_state.head, run_state.spec.branch)
    if not run_state.status.is_live:
        patch = checkpoints.patch(run_state.spec.base, run_state.head) if run_state.head else b""
        write_artifacts(run_state, events, patch, redactor_for(home, record.id), home)
