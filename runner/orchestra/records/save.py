"""Writes a run's record into its repository. These functions block."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from orchestra.core.codec import to_json
from orchestra.core.errors import RunFailed
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.core.notes import RunEnded, RunStarted
from orchestra.core.spec import RunSpec
from orchestra.journal.inbox_rows import messages_in
from orchestra.journal.store import Store
from orchestra.records.format import (
    EVENTS_PER_FILE,
    FORMAT,
    REFS,
    Header,
    commits_of,
    event_file,
    header_of,
    portable,
    read_file,
    tips_of,
)
from orchestra.records.run_branch import open_checkpoints
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import lines
from orchestra.repo.repository import FALLBACK_EMAIL, FALLBACK_NAME
from orchestra.report.artifacts import result_files
from orchestra.report.run_state import RunState


def checkpoints_by_id(run_id: str, home: OrchestraHome) -> CheckpointRepo:
    """Open the checkpoints of the stored run with this id or unique prefix."""
    with Store(home) as store:
        created = store.events(store.find(run_id).id, kinds=[RunSpec.kind])
    return open_checkpoints(RunSpec.of(created[0]), home)


def save(checkpoints: CheckpointRepo, run_id: str, home: OrchestraHome) -> str:
    """Update the run's record to match the store, and return its commit.

    The new commit is a child of the last one, so saving a run that is under way costs only its new steps.
    """
    repository, ref = checkpoints.repository, REFS + run_id
    with Store(home) as store, locked(checkpoints.folder / "record.lock"):
        previous = repository.find(ref)
        header = header_of(repository, previous) if previous else None
        saved = header.events if header else 0
        events = store.events(run_id, after=max(saved - 1, 0) // EVENTS_PER_FILE * EVENTS_PER_FILE)
        if header and not any((event.seq, event.time) == (saved, header.time) for event in events):
            raise RunFailed(
                f"{ref} holds steps that this machine's run lacks. Use `orchestra fetch {run_id} --force`."
            )
        # Read after the events, so that it has every message which they name.
        rows = [row for row in store.inbox(run_id) if row[1] != "cancel"]
        inbox = _json_lines(rows)
        if previous and events[-1].seq == saved and inbox == read_file(repository, previous, "inbox.jsonl"):
            return previous

        first = previous or checkpoints.base
        commits = commits_of(event for event in events if event.seq > saved)
        commits |= {media.commit for message in messages_in(rows) for media in message.media}
        tips = tips_of(checkpoints, commits, first)
        if tips:
            checkpoints.send(tips, [checkpoints.base, first])
        files = {
            "record.json": _json_lines([Header(FORMAT, run_id, events[-1].seq, events[-1].time)]),
            "inbox.jsonl": inbox,
            **_event_files([portable(event) for event in events]),
            **{f"results/{name}": data for name, data in _results(store, run_id, events[-1].seq).items()},
        }
        script = _commit_script(
            ref, f"Record run {run_id}", previous, tips if previous else [first, *tips], files
        )
        return repository.git("fast-import", "--quiet", "--done", stdin=b"".join(script)).text


def _results(store: Store, run_id: str, length: int) -> dict[str, bytes]:
    """Return the result files for the run's first `length` events. A run that is under way has none.

    Later events are ignored, since the run may end, or start again, while it is being saved.
    """
    starts_and_ends = store.events(run_id, kinds=[RunSpec.kind, RunStarted.kind, RunEnded.kind])
    last = [event for event in starts_and_ends if event.seq <= length][-1]
    if not isinstance(last.payload, RunEnded):
        return {}
    run_state = RunState.of([portable(event) for event in store.events(run_id)[:length]])
    return {name: text.encode(errors="replace") for name, text in result_files(run_state).items()}


def _event_files(events: Sequence[Event]) -> dict[str, bytes]:
    batches = (events[start : start + EVENTS_PER_FILE] for start in range(0, len(events), EVENTS_PER_FILE))
    return {event_file(batch[0].seq): _json_lines(batch) for batch in batches}


def _json_lines(values: Iterable[object]) -> bytes:
    return "".join(f"{to_json(value)}\n" for value in values).encode()


def _commit_script(
    ref: str, message: str, previous: str | None, others: Sequence[str], files: Mapping[str, bytes]
) -> Iterator[bytes]:
    """Yield the input for `git fast-import`. Without `from`, the commit starts empty, whatever its parents hold."""
    committer = f"committer {FALLBACK_NAME} <{FALLBACK_EMAIL}> {int(time.time())} +0000"
    yield lines(f"commit {ref}", "mark :1", committer, f"data {len(message) + 1}", message)
    yield lines(
        *([f"from {previous}"] if previous else []), *(f"merge {parent}" for parent in others), "D results"
    )
    for name, data in files.items():
        yield f"M 100644 inline {name}\ndata {len(data)}\n".encode() + data + b"\n"
    yield lines("", "get-mark :1", "done")
