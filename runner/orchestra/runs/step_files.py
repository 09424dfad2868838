"""Finds the files that a run had at one of its steps."""

from collections.abc import Sequence

from orchestra.core.effects import Committed, ModelCalled
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.spec import RunSpec
from orchestra.core.text import count
from orchestra.records.run_branch import MAIN_WORKSPACE


def first_files(spec: RunSpec) -> str:
    """Return the commit that the team started from."""
    return spec.start.commit if spec.start else spec.base


def files_at(events: Sequence[Event], step: int) -> str:
    """Return the commit of the files that a step's agent had once its tools had run. Step 0 is the base."""
    spec = RunSpec.of(events[0])
    steps = [event for event in events if event.kind == ModelCalled.kind]
    if not 0 <= step <= len(steps):
        raise UsageError(
            f"Run {spec.id} has taken {count(len(steps), 'step')}, so it has no step {step}."
            f" `orchestra logs {spec.id}` numbers them, and 0 is the base."
        )
    if step == 0:
        return spec.base
    # Agents that work side by side each have their own files, and their steps are interleaved.
    places = {event.path: event.workspace for event in events if event.workspace}
    chosen = steps[step - 1]
    workspace = places.get(chosen.path, MAIN_WORKSPACE)
    following = (later.seq for later in steps[step:] if places.get(later.path, MAIN_WORKSPACE) == workspace)
    end = next(following, len(events) + 1)
    for place, before in ((workspace, end), (MAIN_WORKSPACE, chosen.seq)):
        for event in reversed(events[: before - 1]):
            is_users_later = event.kind == Committed.kind and event.seq > chosen.seq
            if event.workspace == place and event.checkpoint and not is_users_later:
                return event.checkpoint
    return first_files(spec)
