"""Reads an untrusted record, checking its size, its format and the shape of its entries."""

import json
import math
from dataclasses import dataclass
from typing import NoReturn, TypeVar

from orchestra.core.codec import from_data, to_data
from orchestra.core.effects import InboxMessage
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.text import inert, one_line
from orchestra.journal.inbox_rows import messages_in
from orchestra.records.format import EVENTS_PER_FILE, FORMAT, RUN_ID, Header, event_file
from orchestra.repo.git import Git, lines

T = TypeVar("T")
MAX_BYTES = 256 * 2**20
"""The limit on the total size of a record's events and messages."""
MAX_EVENTS = 200_000
MAX_DEPTH = 100
_MAX_SMALL_BYTES = 2**18


class BadRecord(UsageError):
    """A record is malformed, too large or inconsistent."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The record cannot be accepted: {one_line(inert(cause), 400)}")


@dataclass(frozen=True)
class Record:
    """A record as it was read from its commit."""

    id: str
    commit: str
    events: list[Event]
    inbox: list[InboxMessage]


def read(git: Git, commit: str) -> Record:
    """Read the record in a commit, or raise `BadRecord`. What its events say is checked later, by `validate`."""
    header = _header(git, commit)
    firsts = range(1, header.events + 1, EVENTS_PER_FILE)
    blobs = [f"{commit}:{event_file(first)}" for first in firsts]
    _require_size(git, [*blobs, f"{commit}:inbox.jsonl"], MAX_BYTES)
    text = git("cat-file", "--batch=", stdin=lines(*blobs)).data
    # Git puts an empty line on each side of a file. Saving rewrites the last file alone, so the others must be full.
    if any(
        file.count(b"\n") != EVENTS_PER_FILE - 1 for file in text.strip().split(b"\n\n\n", len(blobs))[:-1]
    ):
        raise BadRecord(f"a file in events/ does not hold {EVENTS_PER_FILE} events.")
    events = [_entry(Event, line, f"event {number}") for number, line in enumerate(_lines(text), 1)]
    if [event.seq for event in events] != list(range(1, header.events + 1)) or events[-1].time != header.time:
        raise BadRecord(f"its events are not the {header.events} that it announces, in order.")
    rows = _lines(git("cat-file", "blob", f"{commit}:inbox.jsonl").data)
    try:
        inbox = messages_in(_entry(tuple[str, str, str], row, "a message") for row in rows)
    except (ValueError, RecursionError):
        raise BadRecord("the files of a message are malformed.") from None
    return Record(header.id, commit, events, inbox)


def _header(git: Git, commit: str) -> Header:
    _require_size(git, [f"{commit}:record.json"], _MAX_SMALL_BYTES)
    text = git("cat-file", "blob", f"{commit}:record.json").data
    version = _entry(dict[str, object], text, "record.json").get("format")
    if isinstance(version, int) and version > FORMAT:
        raise BadRecord(f"it has format {version}, and this Orchestra reads up to {FORMAT}. Upgrade it.")
    header = _entry(Header, text, "record.json")
    if header.format < 1 or header.events < 1 or not RUN_ID.fullmatch(header.id):
        raise BadRecord("record.json names no format, no run or no events.")
    if header.events > MAX_EVENTS:
        raise BadRecord(f"it has more than {MAX_EVENTS:,} events.")
    return header


def _require_size(git: Git, names: list[str], limit: int) -> None:
    listing = git("cat-file", "--batch-check=%(objecttype) %(objectsize)", stdin=lines(*names)).text
    rows = [line.split() for line in listing.splitlines()]
    if any(row[0] != "blob" for row in rows):
        raise BadRecord("it lacks record.json, inbox.jsonl or the files in events/.")
    if sum(int(row[1]) for row in rows) > limit:
        raise BadRecord(f"it is too large. The limit is {MAX_BYTES // 2**20} MB and {MAX_EVENTS:,} events.")


def _lines(text: bytes) -> list[bytes]:
    if text.count(b"\n") > 2 * MAX_EVENTS or len(found := [x for x in text.splitlines() if x]) > MAX_EVENTS:
        raise BadRecord(f"it has more than {MAX_EVENTS:,} events.")
    return found


def _entry(kind: type[T], text: bytes, name: str) -> T:
    try:
        value = json.loads(text, parse_constant=_refuse, parse_float=_finite)
        _require_shallow(value)
        entry = from_data(kind, value)
        if isinstance(entry, Event | tuple) and to_data(entry) != value:
            raise ValueError("its fields are not those of the format")
    except (ValueError, RecursionError) as error:
        raise BadRecord(f"{name} is malformed: {error}") from None
    return entry


def _require_shallow(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        nests = [
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        ]
        if not (level := [inner for nest in nests for inner in nest]):
            return
    raise ValueError(f"it is nested more than {MAX_DEPTH} deep")


def _finite(text: str) -> float:
    return float(text) if math.isfinite(float(text)) else _refuse(text)


def _refuse(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a number")
