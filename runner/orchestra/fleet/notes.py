"""What the fleet adds to a run's journal when no driver is at work. Everything here blocks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from orchestra.core.home import OrchestraHome
from orchestra.core.notes import RunEnded
from orchestra.core.status import Status
from orchestra.core.text import clip
from orchestra.fleet.payloads import Message
from orchestra.journal.journal import Journal
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.records.run_branch import patch_of
from orchestra.records.run_secrets import redactor_for
from orchestra.report.artifacts import write_artifacts
from orchestra.report.run_state import RunState
from orchestra.runs.messages import MAX_MESSAGE_LENGTH


@contextmanager
def writing(ownership: Ownership, home: OrchestraHome, status: Status) -> Iterator[Journal]:
    with Store(home) as store:
        yield Journal(store, ownership.run_id, store.take_epoch(ownership, status))


def deliver(messages: Iterable[Message], run_id: str, home: OrchestraHome) -> None:
    """Safe to repeat."""
    redact = redactor_for(home, run_id)
    with Store(home) as store:
        for each in messages:
            store.post(run_id, each.kind, clip(redact(each.text), MAX_MESSAGE_LENGTH), each.id)


def end(ownership: Ownership, home: OrchestraHome, status: Status, reason: str = "") -> None:
    """Stop a run where its last step left it. No sandbox starts, so its settings need no trust."""
    redact = redactor_for(home, ownership.run_id)
    with writing(ownership, home, Status.RUNNING) as journal:
        state = RunState.of(journal.events).state
        journal.note(RunEnded(status, redact(reason), state=state))
    write_artifacts(RunState.of(journal.events), journal.events, patch_of(journal.events, home), redact)
