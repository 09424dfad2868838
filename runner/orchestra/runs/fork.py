"""Forking: creating a new run that begins with another run's first steps."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orchestra.core.codec import to_data
from orchestra.core.effects import AgentStarted, Heard, InboxMessage, Kept, Landed, ModelCalled, Published
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import Forked, Publishing, RunEnded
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

# The original's own endings, and what it did to its own branch and pull request.
_NOT_INHERITED = (RunEnded, Landed, Publishing, Published)


@dataclass(frozen=True)
class Fork:
    """A fork that is in the store and has not started."""

    ownership: Ownership
    settings: dict[str, Any]
    """The settings that differ from the original's at that step."""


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
    """Store a new run that keeps this one's first `at` steps.

    Raises `UsageError`, and leaves nothing behind, if the new run could not be executed here.
    """
    hint = messages.cleaned(hint, home, run_id)
    events = await asyncio.to_thread(_events_until, run_id, at, home)
    run_state = RunState.of(events)
    # It is checked as the original would be, had it stopped to wait at this step, with no pull request to open.
    spec = replace(run_state.spec, pr=False, models=() if changes.get("model") else run_state.spec.models)
    run_state = replace(run_state, spec=spec, status=Status.WAITING)
    settings = await resume.check_settings(run_state, events, changes, extensions, home, detach)
    return Fork(await asyncio.to_thread(_create, spec, events, at, hint, home), settings)


def _events_until(run_id: str, at: int, home: OrchestraHome) -> list[Event]:
    """Return the events that a fork at step `at` inherits: those before the next step."""
    with Store(home) as store:
        events = store.events(run_id)
    steps = [event.seq for event in events if isinstance(event.payload, ModelCalled)]
    if not 0 <= at <= len(steps):
        raise UsageError(
            f"Run {run_id} has taken {count(len(steps), 'step')}, so it cannot be forked at {at}."
            f" `orchestra logs {run_id}` numbers them, and 0 is the start."
        )
    return [event for event in events[: [*steps, len(events) + 1][at] - 1] if _is_inherited(event)]


def _is_inherited(event: Event) -> bool:
    is_salvage = (event.key or "").startswith(":stop") or (isinstance(event.payload, Kept) and not event.key)
    return not isinstance(event.payload, _NOT_INHERITED) and not is_salvage


def _create(old: RunSpec, inherited: Sequence[Event], at: int, hint: str, home: OrchestraHome) -> Ownership:
    spec = spec_after(old, f"Forked from run {old.id} at step {at}.")
    checkpoints = copy_commits(inherited, old, spec, home)
    ownership = Ownership.take(home, spec.id)
    try:
        with Store(home) as store:
            new_ids = {message[0]: new_id() for message in store.inbox(old.id)}
            events = list(_renamed(inherited, spec, new_ids))
            origin = to_data(Forked(spec.id, old.id, at))
            events.append(Event(len(events) + 1, events[-1].time, events[-1].elapsed, Forked.kind, origin))
            for kept in Kept.all_in(events):
                checkpoints.copy_out(kept.commit, kept.ref)
            # Messages that one agent had read by then may still be news to the others.
            inbox = [message for step in ModelCalled.all_in(events) for message in step.messages]
            inbox += [InboxMessage(new_id(), "message", hint)] if hint else []
            fetched = store.imported(old.id)
            imported = sum(event.seq <= fetched for event in inherited)
            keep_env(private_env(home, old.id), home, spec.id)
            store.receive(ownership, events, inbox, imported=imported, status=Status.QUEUED)
        trust.grant(spec.id, home)
    except BaseException:
        ownership.release()
        raise
    return ownership


def _renamed(events: Sequence[Event], spec: RunSpec, new_ids: Mapping[str, str]) -> Iterator[Event]:
    """Yield the events as the fork's own, since a message's id and a kept ref each belong to one run."""
    now, old = time.time(), RunSpec.of(events[0])
    for seq, event in enumerate(events, 1):
        data = event.data
        match payload := event.payload:
            case RunSpec():
                data = to_data(spec)
            case ModelCalled() | Heard():
                renamed = (replace(sent, id=new_ids.get(sent.id, sent.id)) for sent in payload.messages)
                data = to_data(replace(payload, messages=tuple(renamed)))
            case AgentStarted():
                ids = tuple(new_ids.get(id, id) for id in payload.old_messages)
                data = to_data(replace(payload, old_messages=ids))
            case Kept():
                data = to_data(replace(payload, ref=payload.ref.replace(old.id, spec.id, 1)))
        yield replace(event, seq=seq, time=now, data=data)


def spec_after(old: RunSpec, label: str) -> RunSpec:
    """Return a spec for the same work under a new id, on a branch of its own and with no pull request."""
    run_id = new_id()
    return replace(
        old,
        id=run_id,
        branch=branch_name(old.goal, run_id),
        artifacts=run_id.join(old.artifacts.rsplit(old.id, 1)),
        pr=False,
        pull=None,
        from_ci=False,
        trial=False,
        label=f"{old.label} {label}".strip(),
    )


def copy_commits(events: Sequence[Event], old: RunSpec, new: RunSpec, home: OrchestraHome) -> CheckpointRepo:
    """Copy the events' commits into the new run's checkpoints, so that they survive the old run's removal."""
    source, checkpoints = open_checkpoints(old, home), open_checkpoints(new, home)
    for tip in tips_of(source, commits_of(events), old.base):
        checkpoints.copy_in(tip, source)
    return checkpoints
