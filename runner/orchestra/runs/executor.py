"""Executing a run in this process until it ends or stops, and saving its results whatever happens."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestra.agents.inbox import Question, unread
from orchestra.core.concurrency import uninterrupted
from orchestra.core.crash import describe
from orchestra.core.effects import Committed, ModelCalled, ToolUsed
from orchestra.core.errors import (
    AgentLimitReached,
    LimitReached,
    OrchestraError,
    RunFailed,
    Suspension,
    Waiting,
)
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import ProgressNote, RunEnded, RunStarted, WarningNote
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.journal.journal import Journal
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.records.run_branch import is_between_tasks, users_commit
from orchestra.records.run_secrets import redactor_for
from orchestra.records.save import save
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.report.artifacts import write_artifacts
from orchestra.report.run_state import RunState
from orchestra.runs.notify import notify
from orchestra.runs.pipeline import Pipeline
from orchestra.runs.resume_options import LIMITS
from orchestra.runs.services import ActiveRun, build_services
from orchestra.runs.traces import traced
from orchestra.workspace.workspace import REPLACED

_POLL_SECONDS = 0.2
_LAST_CHECKPOINT_SECONDS = 20


async def execute_and_notify(
    ownership: Ownership,
    home: OrchestraHome,
    extensions: Extensions,
    listeners: Iterable[Callable[[Event], None]],
    settings: Mapping[str, Any],
) -> RunState:
    """Execute the run, release it, and then notify the user, whose command may want to continue it."""
    with ownership:
        run_state = await drive(ownership, home, extensions, listeners=listeners, changed_settings=settings)
    await uninterrupted(asyncio.create_task(asyncio.to_thread(notify, run_state, home)))
    return run_state


async def drive(
    ownership: Ownership,
    home: OrchestraHome,
    extensions: Extensions,
    *,
    listeners: Iterable[Callable[[Event], None]] = (),
    changed_settings: Mapping[str, Any] | None = None,
    fence: Callable[[], object] | None = None,
) -> RunState:
    """Execute a new run or continue an old one, and return its state once it has stopped.

    Cancelling this call ends the run cleanly as `cancelled`. For `fence`, see `Journal.fence`.
    """
    with Store(home) as store:
        journal = Journal(store, ownership.run_id, store.take_epoch(ownership, Status.RUNNING))
        journal.listeners.extend(listeners)
        journal.fence = fence or journal.fence
        async with traced(journal):
            while True:
                known = unread(journal)
                run_state = await _execute_once(journal, home, extensions, changed_settings or {})
                # A message can be posted until the end is recorded, and its sender expects this process to deliver it.
                can_take_message = run_state.status.is_finished or run_state.status is Status.WAITING
                if not (can_take_message and unread(journal) - known) or journal.is_cancelled():
                    break
        store.discard(ownership.run_id, "cancel")
        return run_state


async def _execute_once(
    journal: Journal, home: OrchestraHome, extensions: Extensions, settings: Mapping[str, Any]
) -> RunState:
    """Build the run's services, run its pipeline, save its work and record how it ended."""
    journal.note(RunStarted(dict(settings)))
    try:
        run = build_services(journal, home, extensions)
    except Exception as error:
        # A cancel needs no key, no sandbox and no repository.
        ending = RunEnded(Status.CANCELLED) if journal.is_cancelled() else _ending_after(error)
        state = RunState.of(journal.events).state
        return _record_end(journal, ending, state, redactor_for(home, journal.run_id), None, home)
    ending = await _run_pipeline(run)
    ending = await uninterrupted(asyncio.create_task(_save_and_close(run, ending)))
    services = run.context.services
    recording = asyncio.to_thread(
        _record_end, journal, ending, run.context.state, services.redact, services.checkpoints, home
    )
    return await uninterrupted(asyncio.create_task(recording))


async def _run_pipeline(run: ActiveRun) -> RunEnded:
    """Run the pipeline until it ends, fails, is cancelled or runs out of time."""
    pipeline = Pipeline(run)

    async def work() -> Status:
        await _catch_up(run)
        await run.context.services.models.start()
        return await pipeline.run()

    task = asyncio.create_task(work())
    try:
        ending = await _watch(run, pipeline, task)
    except asyncio.CancelledError:
        ending = RunEnded(Status.CANCELLED)
    task.cancel()
    with suppress(Exception, asyncio.CancelledError):
        await uninterrupted(task)
    return ending


async def _watch(run: ActiveRun, pipeline: Pipeline, task: "asyncio.Task[Status]") -> RunEnded:
    while not task.done():
        if run.journal.is_cancelled():
            return RunEnded(Status.CANCELLED)
        if pipeline.seconds_left <= 0:
            return _ending_after(run.context.services.limits.out_of_time())
        await asyncio.wait([task], timeout=min(_POLL_SECONDS, pipeline.seconds_left))
    error = task.exception()
    return _ending_after(error) if error else RunEnded(task.result())


def _ending_after(error: BaseException) -> RunEnded:
    """Return how a run ends when this error stops it."""
    match error:
        case LimitReached():
            return RunEnded(error.status, str(error), limit=error.limit)
        case AgentLimitReached():
            return RunEnded(Status.LIMIT_REACHED, describe(error), limit=error.limit)
        case Suspension():
            wants_approval = isinstance(error, Waiting) and error.approval
            asker = error.asker if isinstance(error, Question) else ""
            return RunEnded(error.status, str(error), wants_approval, asker)
    return RunEnded(Status.FAILED, describe(error))


async def _save_and_close(run: ActiveRun, ending: RunEnded) -> RunEnded:
    """Put unfinished work on the branch and close the run's services. Return the ending, which may now be a
    failure.
    """
    try:
        await run.context.scope.settle_all()
        if not ending.status.is_finished:
            # What a command had done when it was stopped goes on the branch, though a resume runs it afresh.
            with suppress(OrchestraError, TimeoutError):
                await asyncio.wait_for(
                    run.context.workspace.checkpoint(thorough=True), _LAST_CHECKPOINT_SECONDS
                )
            await run.delivery.keep_unfinished(ending.reason or "It was cancelled.")
    except Exception as error:
        if (reason := describe(error)) not in ending.reason:
            return RunEnded(Status.FAILED, f"{ending.reason} {reason}".strip())
    finally:
        await run.close()
    return ending


def _record_end(
    journal: Journal,
    ending: RunEnded,
    state: Mapping[str, Any],
    redact: Redactor,
    checkpoints: CheckpointRepo | None,
    home: OrchestraHome,
) -> RunState:
    """Write the artifacts, the last event and the run's record.

    The artifacts come first, so that whoever sees the run end can read them.
    """
    ending = replace(ending, reason=redact(ending.reason), state=dict(state))
    if ending.status in (Status.FAILED, Status.LIMIT_REACHED, Status.CANCELLED) and unread(journal):
        journal.note(ProgressNote("A message of yours is unread. The agents get it on a resume."))
    run_state = RunState.of([*journal.events, journal.draft(ending)])
    ending = replace(ending, verified=run_state.verified)
    try:
        write_artifacts(
            run_state, [*journal.events, journal.draft(ending)], _patch(run_state, checkpoints), redact, home
        )
    except (OSError, OrchestraError) as error:
        reason = f"{ending.reason} Could not write the artifacts: {error}".strip()
        verified = replace(run_state, status=Status.FAILED).verified
        ending = RunEnded(Status.FAILED, reason, state=ending.state, verified=verified)
    try:
        journal.note(ending)
    except RunFailed as error:
        resume = f"orchestra resume {journal.run_id}"
        raise RunFailed(f"{error} Every recorded step is kept: continue with `{resume}`.") from error
    _save_record(journal, checkpoints, home)
    return RunState.of(journal.events)


def _save_record(journal: Journal, checkpoints: CheckpointRepo | None, home: OrchestraHome) -> None:
    """Save the run's record in the repository, or warn. The store has all that a resume needs."""
    try:
        if checkpoints and not RunSpec.of(journal.events[0]).trial:
            save(checkpoints, journal.run_id, home)
    except (OSError, OrchestraError) as error:
        journal.note(WarningNote(f"Could not save the run's record in the repository: {error}"))


def _patch(run_state: RunState, checkpoints: CheckpointRepo | None) -> bytes:
    """Return the run's change, or the patch written earlier if the repository could not be opened."""
    if checkpoints and run_state.head:
        return checkpoints.patch(run_state.spec.base, run_state.head)
    earlier = Path(run_state.spec.artifacts, "changes.patch")
    return earlier.read_bytes() if earlier.exists() else b""


async def _catch_up(run: ActiveRun) -> None:
    """Tell the agents what has changed while the run was stopped."""
    journal = run.journal
    if run.spec.sandbox and journal.of_kind(ToolUsed.kind):
        resumed = "" if is_between_tasks(journal.events) else "The run stopped, and has been resumed. "
        run.workspace.add_notice(resumed + REPLACED)
    if journal.of_kind(ModelCalled.kind) and journal.payloads(RunStarted)[-1].settings.keys() & {*LIMITS}:
        run.workspace.add_notice("The run has new limits. Warnings from before it stopped no longer hold.")
    if is_between_tasks(journal.events) and journal.of_kind(Committed.kind):
        await _adopt_users_commits(run)


async def _adopt_users_commits(run: ActiveRun) -> None:
    """Make a follow-up start from whatever the user has committed to the branch since."""
    journal, checkpoints, workspace = run.journal, run.context.services.checkpoints, run.workspace
    if not (tip := await asyncio.to_thread(users_commit, checkpoints, run.spec.branch, journal.events)):
        return
    last = journal.payloads(Committed)[-1]
    await asyncio.to_thread(checkpoints.copy_in, tip)
    changes = await asyncio.to_thread(checkpoints.changes, last.commit, tip)
    await workspace.restore(tip)
    # One event moves both the files and the next commit's parent, so that a crash cannot separate them.
    journal.append(Committed(tip, last.subject), workspace=workspace.name, checkpoint=tip)
    journal.note(ProgressNote(f"Building on your commits to {run.spec.branch}"))
    if paths := one_line(", ".join(change.path for change in changes), 2000):
        workspace.add_notice(f"The user has committed changes since, which the files now hold: {paths}")
