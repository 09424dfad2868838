"""Compares a replay's files with the original run's, and finds where they first differ. These functions block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from orchestra.core.effects import ModelCalled, ToolUsed
from orchestra.core.environment import SETUP_AGENT
from orchestra.core.events import Event
from orchestra.core.status import Status
from orchestra.core.text import clip, one_line
from orchestra.records.recording import ENDED
from orchestra.records.run_branch import MAIN_WORKSPACE
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.report.lines import describe_call
from orchestra.report.run_state import RunState

_MAX_DIFF = 20_000


@dataclass(frozen=True)
class Divergence:
    """The first place where a replay differs from the original run."""

    step: int
    """The step's number in the original run, as `orchestra logs` shows it."""
    cause: str
    paths: tuple[str, ...] = ()
    diff: str = ""
    """The diff from the original's files to the replay's, at that point."""


@dataclass(frozen=True)
class ReplayResult:
    """Whether a replay produced the same files as the original run."""

    id: str
    """The id of the replay, which is a run of its own."""
    status: Status
    original: str
    original_status: Status
    same: bool = True
    divergence: Divergence | None = None


def compare(
    original: Sequence[Event], replayed: Sequence[Event], checkpoints: CheckpointRepo
) -> ReplayResult:
    """Compare the events of a run and of its replay."""
    old, new = RunState.of(original), RunState.of(replayed)
    # A replay is given the recipe, so it does not repeat the search for one.
    original = [event for event in original if event.agent != SETUP_AGENT]
    result = ReplayResult(new.spec.id, new.status, old.spec.id, old.status)
    again = {event.key: event for event in replayed if event.key}
    start = old.spec.start.commit if old.spec.start else old.spec.base

    @cache
    def differing(before: str, after: str) -> frozenset[str]:
        return frozenset(change.path for change in checkpoints.changes(before, after))

    if old.spec.read_only:
        endings = []
    elif old.status.is_finished:
        endings = [(_last_files(original, start), _last_files(replayed, start))]
    else:
        # Parallel work was not merged, and a replay may get a little further than the original did.
        last = {event.workspace: event for event in original if event.key and event.checkpoint}.values()
        endings = [(str(event.checkpoint), _files_at(again, event) or start) for event in last]
    lasting = {path for ending in endings for path in differing(*ending)}
    missed = [
        event
        for event in original
        if isinstance(event.payload, ModelCalled | ToolUsed) and event.key not in again
    ]
    broke_off = missed and not (new.status.is_finished or new.reason == ENDED)
    if not lasting and not broke_off:
        return result

    def first_divergence() -> Divergence:
        """Return the first difference that lasts to the end. A temporary one, as in a scratch file, is skipped."""
        for event in original:
            files = _files_at(again, event)
            if event.checkpoint and files and lasting & differing(event.checkpoint, files):
                step, doing = _step_of(original, event)
                return files_differ(checkpoints, event.checkpoint, files, step, doing)
            if missed and event is missed[0]:
                step, doing = _step_of(original, event)
                cause = f"The replay ended as `{new.status}` before {doing}. {one_line(new.reason, 1000)}"
                return Divergence(step, cause.strip(), tuple(sorted(lasting)))
        ending = next(pair for pair in endings if differing(*pair))
        return files_differ(checkpoints, *ending, old.spending.total.steps, "the last step")

    return replace(result, same=False, divergence=first_divergence())


def files_differ(
    checkpoints: CheckpointRepo, recorded: str, replayed: str, step: int, after: str
) -> Divergence:
    """Return the divergence between a recorded commit and a replayed one."""
    paths = tuple(change.path for change in checkpoints.changes(recorded, replayed))
    diff = clip(checkpoints.patch(recorded, replayed).decode(errors="replace"), _MAX_DIFF)
    return Divergence(step, f"The files differ after {after}.", paths, diff)


def _last_files(events: Sequence[Event], start: str) -> str:
    main = (event.checkpoint for event in reversed(events) if event.workspace == MAIN_WORKSPACE)
    return next(filter(None, main), start)


def _files_at(replayed: dict[str, Event], event: Event) -> str | None:
    counterpart = replayed.get(event.key or "")
    return counterpart.checkpoint if counterpart else None


def _step_of(events: Sequence[Event], event: Event) -> tuple[int, str]:
    """Return the number of the step that led to an event, and a phrase for what was being done."""
    steps = list(
        enumerate(
            (step for step in events if step.seq <= event.seq and isinstance(step.payload, ModelCalled)), 1
        )
    )
    own = [(number, step) for number, step in steps if step.path == event.path]
    if not own:
        return len(steps), f"the runner's `{event.kind}` event"
    number, step = own[-1]
    call_id = event.payload.result.call_id if isinstance(event.payload, ToolUsed) else None
    calls = (
        describe_call(call.name, call.arguments)
        for call in ModelCalled.of(step).reply.calls
        if call.id == call_id
    )
    return number, f"{event.agent}'s " + next((f"`{one_line(call, 200)}`" for call in calls), "reply")
