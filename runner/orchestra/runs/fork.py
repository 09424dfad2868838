"""A new run that begins with another's first steps."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestra.core.codec import from_data, to_data
from orchestra.core.effects import InboxMessage
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.text import count
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store, new_id
from orchestra.records import trust
from orchestra.records.format import commits_of, tips_of
from orchestra.records.run_branch import open_checkpoints
from orchestra.records.run_secrets import keep_env, private_env
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.report.commit_message import branch_name
from orchestra.report.run_state import RunState
from orchestra.runs import messages, resume
from orchestra.runs.extensions import Extensions

# The original's own ends, and what it did to its own branch and pull request.
_NOT_INHERITED = ("run_ended", "landed", "publishing", "published")


@dataclass(frozen=True)
class Fork:
    ownership: Ownership
    settings: dict[str, Any]
    """Those that differ from the original's at that step."""


async def create_fork(
    run_id: str,
    at: int,
    hint: str,
    changes: Mapping[str, Any],
    extensions: Extensions,
    home: OrchestraHome,
    *,
    detach: bool,
) -> Fork:
    """Raises `UsageError`, and leaves nothing behind, if the new run could not be driven here."""
    hint = messages.cleaned(hint, home, run_id)
    events = await asyncio.to_thread(_events_until, run_id, at, home)
    run_state = RunState.of(events)
    # It is checked as the original would be, had that been parked here, with no pull request to open.
    spec = replace(run_state.spec, pr=False, models=() if changes.get("model") else run_state.spec.models)
    run_state = replace(run_state, spec=spec, status=Status.WAITING)
    settings = await resume.check_settings(run_state, events, changes, extensions, home, detach)
    return Fork(await asyncio.to_thread(_create, spec, events, at, hint, home), settings)


def _events_until(run_id: str, at: int, home: OrchestraHome) -> list[Event]:
    """Step `at` is kept with all that came of it, which is everything before the next step."""
    with Store(home) as store:
        events = store.events(run_id)
    steps = [event.seq for event in events if event.kind == "model"]
    if not 0 <= at <= len(steps):
        raise UsageError(
            f"Run {run_id} has taken {count(len(steps), 'step')}, so it cannot be forked at {at}."
            f" `orchestra logs {run_id}` numbers them, and 0 is the start."
        )
    return [event for event in events[: [*steps, len(events) + 1][at] - 1] if _is_inherited(event)]


def _is_inherited(event: Event) -> bool:
    is_salvage = (event.key or "").startswith(":stop") or (event.kind == "kept" and not event.key)
    return event.kind not in _NOT_INHERITED and not is_salvage


def _create(old: RunSpec, inherited: Sequence[Event], at: int, hint: str, home: OrchestraHome) -> Ownership:
    spec = spec_after(old, f"Forked from run {old.id} at step {at}.")
    history = copy_commits(inherited, old, spec, home)
    ownership = Ownership.take(home, spec.id)
    try:
        with Store(home) as store:
            names = {message[0]: new_id() for message in store.inbox(old.id)}
            events = list(_renamed(inherited, spec, names))
            origin = {"id": spec.id, "original": old.id, "step": at}
            events.append(Event(len(events) + 1, events[-1].time, events[-1].elapsed, "forked", origin))
            for event in events:
                if event.kind == "kept":
                    history.copy_out(event.data["commit"], event.data["ref"])
            inbox = [*_steering(events), *([InboxMessage(new_id(), "message", hint)] if hint else [])]
            fetched = store.imported(old.id)
            imported = sum(event.seq <= fetched for event in inherited)
            keep_env(private_env(home, old.id), home, spec.id)
            store.receive(ownership, events, inbox, imported=imported, status=Status.QUEUED)
        trust.grant(spec.id, home)
    except BaseException:
        ownership.release()
        raise
    return ownership


def _renamed(events: Sequence[Event], spec: RunSpec, names: Mapping[str, str]) -> Iterator[Event]:
    """A message's id and a kept ref each belong to one run."""
    now, old = time.time(), from_data(RunSpec, events[0].data)
    for seq, event in enumerate(events, 1):
        data = dict(event.data)
        match event.kind:
            case "run_created":
                data = to_data(spec)
            case "model" | "heard":
                data["messages"] = [m | {"id": names.get(m["id"], m["id"])} for m in data["messages"]]
            case "agent_started":
                data["old_messages"] = [names.get(id, id) for id in data["old_messages"]]
            case "kept":
                data["ref"] = data["ref"].replace(old.id, spec.id, 1)
        yield replace(event, seq=seq, time=now, data=data)


def _steering(events: Sequence[Event]) -> Iterator[InboxMessage]:
    """What one agent had been told by then, the others have yet to read."""
    for event in events:
        if event.kind == "model":
            yield from (InboxMessage(**message) for message in event.data["messages"])


def spec_after(old: RunSpec, label: str) -> RunSpec:
    """The same work under a new id, on a branch of its own. It opens no pull request unasked."""
    run_id = new_id()
    return replace(
        old,
        id=run_id,
        branch=branch_name(old.goal, run_id),
        artifacts=run_id.join(old.artifacts.rsplit(old.id, 1)),
        pr=False,
        from_ci=False,
        trial=False,
        label=f"{old.label} {label}".strip(),
    )


def copy_commits(events: Sequence[Event], old: RunSpec, new: RunSpec, home: OrchestraHome) -> CheckpointRepo:
    """The new run's history, which outlives the removal of the old one."""
    source, history = open_checkpoints(old, home), open_checkpoints(new, home)
    for tip in tips_of(source, commits_of(events), old.base):
        history.copy_in(tip, source)
    return history
