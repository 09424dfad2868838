"""Reads a run's branch and patch, which outlive its process and which the user may change in the meantime."""

from collections.abc import Sequence
from pathlib import Path

from orchestra.core.effects import Committed, Landed, TaskGiven
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import RunEnded
from orchestra.core.spec import RunSpec
from orchestra.records.run_secrets import redactor_for
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState

MAIN_WORKSPACE = "main"


def history_of(run_state: RunState, home: OrchestraHome) -> CheckpointRepo:
    """Open the checkpoints of the run with this state."""
    return open_checkpoints(run_state.spec, home)


def open_checkpoints(spec: RunSpec, home: OrchestraHome) -> CheckpointRepo:
    """Open a run's checkpoints. Raise `UsageError` if its repository has gone."""
    if not Path(spec.repository).is_dir():
        raise UsageError(
            f"The repository of run {spec.id} is no longer at {spec.repository}."
            " If it was moved, run this command in its new folder."
        )
    return CheckpointRepo(Repository.open(spec.repository, home), home, spec.id, spec.base)


def latest_files(events: Sequence[Event]) -> str | None:
    """Return the last commit or checkpoint of the main workspace."""
    for event in reversed(events):
        if isinstance(event.payload, Landed):
            return event.payload.commit
        if event.workspace == MAIN_WORKSPACE and event.checkpoint:
            return event.checkpoint
    return None


def patch_of(events: Sequence[Event], home: OrchestraHome) -> bytes:
    """Return the run's change so far as a patch, with secrets redacted."""
    run_state = RunState.of(events)
    files = latest_files(events) if run_state.status.is_live or not run_state.head else run_state.head
    if files is None or run_state.spec.read_only:
        return b""
    patch = history_of(run_state, home).patch(run_state.spec.base, files).decode(errors="surrogateescape")
    return redactor_for(home, run_state.spec.id)(patch).encode(errors="surrogateescape")


def users_commit(checkpoints: CheckpointRepo, branch: str, events: Sequence[Event]) -> str | None:
    """Return the branch's tip if someone has added commits that the run does not have, and otherwise None."""
    tip = checkpoints.repository.find(f"refs/heads/{branch}")
    ours = {committed.commit for committed in Committed.all_in(events)}
    start = RunSpec.of(events[0]).start
    ours.update(start.parents if start else ())
    return tip if tip and tip not in ours else None


def is_between_tasks(events: Sequence[Event]) -> bool:
    """Return whether the team has finished and has not yet been given a follow-up."""
    for event in reversed(events):
        if isinstance(event.payload, TaskGiven):
            return False
        if isinstance(event.payload, RunEnded) and event.payload.status.is_finished:
            return True
    return False


def require_branch(run_state: RunState, events: Sequence[Event], home: OrchestraHome) -> None:
    """Raise `UsageError` if the run could not add to its branch. This is checked before any call is paid for."""
    checkpoints, branch = history_of(run_state, home), run_state.spec.branch
    if checkpoints.repository.checked_out(branch):
        raise UsageError(f"`{branch}` is checked out, so the run cannot add to it. Switch to another branch.")
    if not (tip := users_commit(checkpoints, branch, events)):
        return
    aside = f"Set them aside with `git branch -m {branch} NAME`, and merge them afterwards."
    if not is_between_tasks(events):
        raise UsageError(
            f"`{branch}` has commits that the run lacks, and its agents stopped in the middle of a task,"
            f" with the files as they were before. {aside}"
        )
    if not run_state.head:
        raise UsageError(
            f"`{branch}` has moved, and the run has no commit on it. Start a new run from there."
        )
    if not checkpoints.is_ancestor(run_state.spec.base, tip):
        raise UsageError(f"The commits on `{branch}` no longer descend from the run's base. {aside}")


def require_no_own_commits(run_state: RunState, events: Sequence[Event], home: OrchestraHome) -> None:
    """Raise `UsageError` if the user added commits to the branch, which a fleet's worker would not see."""
    branch = run_state.spec.branch
    if users_commit(history_of(run_state, home), branch, events):
        raise UsageError(
            f"`{branch}` has commits of yours, which no worker would see. Start a new run from there, with"
            f" --base {branch}, or set them aside with `git branch -m {branch} NAME`."
        )
