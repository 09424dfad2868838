"""`orchestra gc`: removing old runs, and the caches and sandboxes that they left behind."""

import asyncio
import shutil
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestra.config.user_settings import from_flags, user_settings
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.environment.engines import wheels
from orchestra.environment.engines.installed import LAYER_REPOSITORY
from orchestra.journal.database import transaction
from orchestra.journal.moved_repos import follow_move
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import RunRow, Store
from orchestra.proof.cache import MAX_AGE_SECONDS
from orchestra.records.additions import additions_to
from orchestra.records.run_branch import history_of, latest_files
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState
from orchestra.workspace import snapshots
from orchestra_sandbox.sweep import sweep

# An account's monthly budget counts the calls of runs that are gone, too.
_LEDGER_SECONDS = 32 * 86400


@dataclass(frozen=True)
class Retained:
    """An old run that was kept, and why."""

    id: str
    reason: str


@dataclass
class Collected:
    """What `collect` removed, or would remove in a dry run."""

    dry_run: bool
    removed: list[RunRow] = field(default_factory=list)
    kept: list[Retained] = field(default_factory=list)
    """The runs that were old enough to remove, but were kept."""
    snapshots: list[str] = field(default_factory=list)
    engines: list[str] = field(default_factory=list)
    """Image layers that hold an engine, and programs that were downloaded for them."""
    sandboxes: list[str] = field(default_factory=list)
    cached_checks: int = 0


def retention_of(given: str | None, home: OrchestraHome) -> float:
    """Return how many seconds runs are kept for: `--older-than` if it is given, or else the user's setting."""
    if given is None:
        return user_settings(home).retention
    try:
        return 0 if given.strip() in ("0", "0s", "0d") else from_flags({"retention": given}).retention
    except UsageError:
        raise UsageError(f"--older-than cannot be `{given}`. Write a time such as 12h or 7d, or 0.") from None


async def collect(home: OrchestraHome, retention: float, *, unpublished: bool, dry_run: bool) -> Collected:
    """Remove the runs and caches that are older than `retention` seconds. A run's age counts from its last
    event.

    A run that is waiting, or whose work exists nowhere else, is kept unless `unpublished` is set.
    """
    collected = Collected(dry_run)
    await asyncio.to_thread(follow_move, ".", home)
    await asyncio.to_thread(_collect_runs, home, time.time() - retention, unpublished, collected)
    collected.cached_checks = await asyncio.to_thread(
        _prune_checks, home, min(retention, MAX_AGE_SECONDS), dry_run
    )
    days = min(retention / 86400, snapshots.UNUSED_DAYS)
    for image in await asyncio.to_thread(snapshots.prune, home, unused_days=days, dry_run=dry_run):
        (collected.engines if image.startswith(f"{LAYER_REPOSITORY}:") else collected.snapshots).append(image)
    collected.engines += await asyncio.to_thread(wheels.prune, home, unused_days=days, dry_run=dry_run)
    collected.sandboxes = [] if dry_run else await sweep()
    return collected


def _collect_runs(home: OrchestraHome, before: float, unpublished: bool, collected: Collected) -> None:
    with Store(home) as store:
        for run in store.runs(limit=-1):
            if (
                run.status.is_live
                or run.updated > before
                or not (ownership := Ownership.if_free(home, run.id))
            ):
                continue
            with ownership:
                events = store.events(run.id)
                if not events or events[-1].time > max(before, run.updated):
                    continue  # It was removed, or resumed, since the list was made.
                if not unpublished and (reason := _reason_to_keep(run, events, home)):
                    collected.kept.append(Retained(run.id, reason))
                    continue
                if not collected.dry_run:
                    remove_run(store, ownership)
                collected.removed.append(run)
        if not collected.dry_run:
            _compact(store)


def remove_run(store: Store, ownership: Ownership) -> None:
    """Remove everything that this machine has of a run, except its branch."""
    spec = RunSpec.of(store.events(ownership.run_id, kinds=[RunSpec.kind])[0])
    _remove_files(store.find(ownership.run_id), Path(spec.artifacts), store.home)
    store.remove(ownership)
    shutil.rmtree(store.home.run_folder(ownership.run_id), ignore_errors=True)


def _reason_to_keep(run: RunRow, events: list[Event], home: OrchestraHome) -> str | None:
    if run.status is Status.WAITING:
        return "it waits for you."
    run_state = RunState.of(events)
    if refs := additions_to(run_state, home).shell_refs:
        return f"it holds your changes from a shell, under {refs[0]}."
    files = run_state.head if run.status.is_finished else latest_files(events)
    if run_state.spec.read_only or run_state.spec.trial or not (files or run_state.kept):
        return None
    if files is None or (run_state.kept and not run.status.is_finished):
        return "it holds agents' work that was never merged."
    try:
        checkpoints = history_of(run_state, home)
        safe = [run_state.spec.base, *filter(None, [run_state.pushed])]
        if run_state.head and _is_on_another_branch(
            checkpoints.repository, run_state.head, run_state.spec.branch
        ):
            safe.append(run_state.head)
        if checkpoints.tree(files) in map(checkpoints.tree, safe):
            return None
    except OrchestraError:
        return f"its repository, {run.repository}, cannot be read to see whether its work is safe."
    return "its work is neither pushed nor merged."


def _is_on_another_branch(repository: Repository, commit: str, branch: str) -> bool:
    if not repository.find(commit):
        return False
    holders = repository.refs(f"--contains={commit}", "refs/heads/", "refs/remotes/")
    return bool(holders.keys() - {f"refs/heads/{branch}"})


def _remove_files(run: RunRow, artifacts: Path, home: OrchestraHome) -> None:
    repository = None
    with suppress(OrchestraError):
        repository = Repository.open(run.repository, home) if Path(run.repository).is_dir() else None
    CheckpointRepo.remove(repository, home, run.id)
    if repository:
        for ref in repository.refs(f"refs/orchestra/runs/{run.id}", f"refs/orchestra/kept/{run.id}/"):
            repository.delete_ref(ref)
    # The path comes from a record, and a record may come from another machine.
    if artifacts.parts[-3:] == (".orchestra", "runs", run.id) and artifacts.resolve() == artifacts:
        shutil.rmtree(artifacts, ignore_errors=True)


def _compact(store: Store) -> None:
    """Drop the old costs of removed runs from the ledger, and shrink the database's file."""
    with transaction(store.database):
        store.database.execute(
            "DELETE FROM ledger WHERE time < ? AND run NOT IN (SELECT id FROM runs)",
            (time.time() - _LEDGER_SECONDS,),
        )
    # This holds up every writer, and needs room for a copy. Without it, the space is still reused.
    if not store.runs(statuses=[Status.RUNNING], limit=1):
        with suppress(sqlite3.OperationalError):
            store.database.execute("VACUUM")
            store.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _prune_checks(home: OrchestraHome, age: float, dry_run: bool) -> int:
    pruned = 0
    for path in home.check_cache.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > age:
                pruned += 1
                if not dry_run:
                    path.unlink()
    return pruned
