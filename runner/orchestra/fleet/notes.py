"""Writes to a run's journal while no executor is running it. These calls block."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from orchestra.core.codec import from_data
from orchestra.core.home import OrchestraHome
from orchestra.core.media import Media
from orchestra.core.messages import MAX_MESSAGE_LENGTH
from orchestra.core.notes import RunEnded
from orchestra.core.status import Status
from orchestra.core.text import clip
from orchestra.fleet.payloads import Message
from orchestra.journal.journal import Journal
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.records import stored_files
from orchestra.records.run_branch import patch_of
from orchestra.records.run_secrets import redactor_for
from orchestra.records.save import checkpoints_by_id
from orchestra.repo.git import GitError
from orchestra.repo.remotes import Login
from orchestra.report.artifacts import write_artifacts
from orchestra.report.run_state import RunState


@contextmanager
def open_journal(ownership: Ownership, home: OrchestraHome, status: Status) -> Iterator[Journal]:
    """Yield the run's journal under a new epoch, and set the run's status."""
    with Store(home) as store:
        yield Journal(store, ownership.run_id, store.take_epoch(ownership, status))


def deliver(
    messages: Iterable[Message], run_id: str, home: OrchestraHome, remote: str, login: Login | None
) -> set[str]:
    """Put messages in the run's inbox, redacted, and return the commits of their files, which come from `remote`.

    Delivering one twice is harmless.
    """
    redact, commits = redactor_for(home, run_id), set[str]()
    with Store(home) as store:
        for message in messages:
            text, files = clip(redact(message.text), MAX_MESSAGE_LENGTH), list[Media]()
            if message.files:
                try:
                    files = from_data(list[Media], json.loads(message.files))
                    stored_files.fetch(checkpoints_by_id(run_id, home), run_id, files, remote, login)
                except (ValueError, RecursionError, GitError):
                    text, files = f"{text}\n\n[Runner] The files of this message could not be fetched.", []
            store.post(run_id, message.kind, text, message.id, files)
            commits.update(media.commit for media in files)
    return commits


def end_run(ownership: Ownership, home: OrchestraHome, status: Status, reason: str = "") -> None:
    """End a run where its last step left it. No sandbox starts, so its settings need no trust."""
    redact = redactor_for(home, ownership.run_id)
    with open_journal(ownership, home, Status.RUNNING) as journal:
        state = RunState.of(journal.events).state
        journal.note(RunEnded(status, redact(reason), state=state))
    write_artifacts(RunState.of(journal.events), journal.events, patch_of(journal.events, home), redact, home)
