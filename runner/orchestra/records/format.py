"""A run as one commit: its events are the tree, and its checkpoints are among the ancestors."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestra.core.codec import to_json
from orchestra.core.errors import RunFailed
from orchestra.core.events import Event
from orchestra.journal.store import Store
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import lines
from orchestra.repo.locks import locked
from orchestra.repo.repository import FALLBACK_EMAIL, FALLBACK_NAME, Repository

FORMAT = 1
REFS = "refs/orchestra/runs/"
RUN_ID = re.compile("[0-9a-f]{10}")
# A full file never changes again, so a record that is saved at every step still grows linearly.
EVENTS_PER_FILE = 100


@dataclass(frozen=True)
class Header:
    """`record.json`."""

    format: int
    id: str
    events: int
    time: float
    """That of the last event, which tells two continuations of one run apart."""


def save(
    history: CheckpointRepo, store: Store, run_id: str, results: Callable[[int], Mapping[str, bytes]]
) -> str:
    """Brings the run's ref up to date with the store, by a child of its last record. Returns the commit.

    `results` gives the files that go with that many events.
    """
    repository, ref = history.repository, REFS + run_id
    with locked(history.folder / "record.lock"):
        previous = repository.find(ref)
        header = header_of(repository, previous) if previous else None
        saved = header.events if header else 0
        events = store.events(run_id, after=max(saved - 1, 0) // EVENTS_PER_FILE * EVENTS_PER_FILE)
        if header and not any((each.seq, each.time) == (saved, header.time) for each in events):
            raise RunFailed(
                f"{ref} holds steps that this machine's run lacks. Use `orchestra fetch {run_id} --force`."
            )
        # Read after the events, so that it has every message which they name.
        inbox = _json_lines(each for each in store.inbox(run_id) if each[1] != "cancel")
        if previous and events[-1].seq == saved and inbox == _file(repository, previous, "inbox.jsonl"):
            return previous

        first = previous or history.base
        tips = tips_of(history, commits_of(each for each in events if each.seq > saved), first)
        if tips:
            history.send(tips, [history.base, first])
        files = {
            "record.json": _json_lines([Header(FORMAT, run_id, events[-1].seq, events[-1].time)]),
            "inbox.jsonl": inbox,
            **_event_files([portable(event) for event in events]),
            **{f"results/{name}": data for name, data in results(events[-1].seq).items()},
        }
        script = _commit_script(
            ref, f"Record run {run_id}", previous, tips if previous else [first, *tips], files
        )
        return repository.git("fast-import", "--quiet", "--done", stdin=b"".join(script)).text


def header_of(repository: Repository, commit: str) -> Header:
    """For a record that this machine wrote, or has checked."""
    fields = json.loads(_file(repository, commit, "record.json"))
    return Header(*(fields[name] for name in Header.__annotations__))


def _file(repository: Repository, commit: str, name: str) -> bytes:
    return repository.git("cat-file", "blob", f"{commit}:{name}").data


def event_file(first: int) -> str:
    return f"events/{first:07}.jsonl"


def portable(event: Event) -> Event:
    """Where the repository and the artifacts are is each machine's own business."""
    return replace(event, data=event.data | {"repository": "", "artifacts": ""}) if event.seq == 1 else event


def commits_of(events: Iterable[Event]) -> set[str]:
    return {commit for event in events for commit in _named_commits(event) if commit is not None}


def _named_commits(event: Event) -> Iterator[str | None]:
    data = event.data
    yield from (
        event.checkpoint,
        data.get("commit"),
        data.get("head"),
        (data.get("proof") or {}).get("commit"),
    )
    if event.kind == "run_created":
        yield data["base"]
        if start := data.get("start"):
            yield from (start["commit"], *start["parents"])


def tips_of(history: CheckpointRepo, commits: Iterable[str], known: str) -> list[str]:
    """The fewest commits that, with `known`, reach them all."""
    listing = history.git("rev-list", "--parents", "--stdin", stdin=lines(*sorted(commits), f"^{known}"))
    rows = [line.split() for line in listing.text.splitlines()]
    parents = {parent for row in rows for parent in row[1:]}
    return [row[0] for row in rows if row[0] not in parents]


def _event_files(events: Sequence[Event]) -> dict[str, bytes]:
    batches = (events[start : start + EVENTS_PER_FILE] for start in range(0, len(events), EVENTS_PER_FILE))
    return {event_file(batch[0].seq): _json_lines(batch) for batch in batches}


def _json_lines(values: Iterable[object]) -> bytes:
    return "".join(f"{to_json(value)}\n" for value in values).encode()


def _commit_script(
    ref: str, message: str, previous: str | None, others: Sequence[str], files: Mapping[str, bytes]
) -> Iterator[bytes]:
    """Without `from`, the commit starts with no files, whatever its parents hold."""
    committer = f"committer {FALLBACK_NAME} <{FALLBACK_EMAIL}> {int(time.time())} +0000"
    yield lines(f"commit {ref}", "mark :1", committer, f"data {len(message) + 1}", message)
    yield lines(
        *([f"from {previous}"] if previous else []), *(f"merge {each}" for each in others), "D results"
    )
    for name, data in files.items():
        yield f"M 100644 inline {name}\ndata {len(data)}\n".encode() + data + b"\n"
    yield lines("", "get-mark :1", "done")
