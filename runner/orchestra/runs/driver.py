"""Driving a run in this process until it ends or stops, and leaving its results whatever happens."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from orchestra.core.crash import describe
from orchestra.core.errors import AgentLimitReached, OrchestraError, Suspension, Waiting
from orchestra.core.events import Event
from orchestra.core.status import Status
from orchestra.journal.journal import Journal
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.report.artifacts import write_artifacts
from orchestra.report.story import Story
from orchestra.runs.assembly import Assembly
from orchestra.runs.course import Course
from orchestra.runs.request import Extensions

T = TypeVar("T")
_POLL_SECONDS = 0.2
_LAST_CHECKPOINT_SECONDS = 20


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str = ""
    wants_approval: bool = False


async def drive(
    ownership: Ownership,
    home: Path,
    extensions: Extensions,
    *,
    listeners: Iterable[Callable[[Event], None]] = (),
    changed_settings: Mapping[str, Any] | None = None,
) -> Story:
    """Starts a new run or carries on an old one. Cancelling it ends the run cleanly as `cancelled`."""
    with Store(home) as store:
        journal = Journal(store, ownership.run_id, store.take_epoch(ownership, Status.RUNNING))
        journal.listeners.extend(listeners)
        journal.note("run_started", {"settings": dict(changed_settings or {})})
        try:
            run = Assembly(journal, home, extensions)
        except Exception as error:
            _record(journal, _ending_of(error), {})
            raise
        ending = await _work(run)
        ending = await _uninterrupted(asyncio.create_task(_wind_down(run, ending)))
        store.discard(ownership.run_id, "cancel")
        return await _uninterrupted(asyncio.create_task(asyncio.to_thread(_conclude, run, ending)))


async def _work(run: Assembly) -> Ending:
    async def work() -> Status:
        await run.context.crew.models.start()
        return await Course(run.spec, run.context, run.delivery).run()

    task = asyncio.create_task(work())
    try:
        ending = await _watch(run, task)
    except asyncio.CancelledError:
        ending = Ending(Status.CANCELLED)
    task.cancel()
    with suppress(Exception, asyncio.CancelledError):
        await _uninterrupted(task)
    return ending


async def _watch(run: Assembly, task: "asyncio.Task[Status]") -> Ending:
    limits = run.context.crew.limits
    while not task.done():
        if any(message.kind == "cancel" for message in run.journal.inbox()):
            return Ending(Status.CANCELLED)
        if limits.seconds_left <= 0:
            return _ending_of(limits.out_of_time())
        await asyncio.wait([task], timeout=min(_POLL_SECONDS, limits.seconds_left))
    error = task.exception()
    return _ending_of(error) if error else Ending(task.result())


def _ending_of(error: BaseException) -> Ending:
    if isinstance(error, Suspension):
        return Ending(error.status, str(error), isinstance(error, Waiting) and error.approval)
    return Ending(
        Status.LIMIT_REACHED if isinstance(error, AgentLimitReached) else Status.FAILED, describe(error)
    )


async def _wind_down(run: Assembly, ending: Ending) -> Ending:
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
            return Ending(Status.FAILED, f"{ending.reason} {reason}".strip())
    finally:
        await run.close()
    return ending


def _conclude(run: Assembly, ending: Ending) -> Story:
    """The artifacts come first, so that whoever sees the run end can read them."""
    journal, crew = run.journal, run.context.crew
    ending = Ending(ending.status, crew.redact(ending.reason), ending.wants_approval)
    events = [*journal.events, journal.draft("run_ended", vars(ending) | {"state": run.context.state})]
    story = Story.of(events)
    try:
        patch = crew.history.patch(run.spec.base, story.head) if story.head else b""
        write_artifacts(story, events, patch, crew.redact)
    except (OSError, OrchestraError) as error:
        ending = Ending(Status.FAILED, f"{ending.reason} Could not write the artifacts: {error}".strip())
    _record(journal, ending, run.context.state)
    return Story.of(journal.events)


def _record(journal: Journal, ending: Ending, state: Mapping[str, Any]) -> None:
    journal.note("run_ended", vars(ending) | {"state": state})


async def _uninterrupted(task: "asyncio.Task[T]") -> T:
    """A second Ctrl-C must not lose the work that the first one is saving."""
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
