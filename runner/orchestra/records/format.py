"""A run as one commit: its events are the tree, and its checkpoints are among the ancestors."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from orchestra.core.effects import (
    Checked,
    Checkpointed,
    Committed,
    Kept,
    Landed,
    Merged,
    Published,
    TaskGiven,
    Verified,
)
from orchestra.core.events import Event
from orchestra.core.notes import Publishing
from orchestra.core.spec import RunSpec
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import lines
from orchestra.repo.repository import Repository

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


def header_of(repository: Repository, commit: str) -> Header:
    """For a record that this machine wrote, or has checked."""
    fields = json.loads(read_file(repository, commit, "record.json"))
    return Header(*(fields[name] for name in Header.__annotations__))


def read_file(repository: Repository, commit: str, name: str) -> bytes:
    return repository.git("cat-file", "blob", f"{commit}:{name}").data


def event_file(first: int) -> str:
    return f"events/{first:07}.jsonl"


def portable(event: Event) -> Event:
    """Where the repository and the artifacts are is each machine's own business."""
    return replace(event, data=event.data | {"repository": "", "artifacts": ""}) if event.seq == 1 else event


def commits_of(events: Iterable[Event]) -> set[str]:
    return {commit for event in events for commit in _named_commits(event) if commit is not None}


def _named_commits(event: Event) -> Iterator[str | None]:
    yield event.checkpoint
    match event.payload:
        case (
            Checkpointed()
            | Committed()
            | Kept()
            | Landed()
            | Merged()
            | Published()
            | Publishing() as payload
        ):
            yield payload.commit
        case TaskGiven(head=head):
            yield head
        case Checked(proof=proof) | Verified(proof=proof):
            yield proof.commit
        case RunSpec(base=base, start=start):
            yield base
            yield from (start.commit, *start.parents) if start else ()


def tips_of(history: CheckpointRepo, commits: Iterable[str], known: str) -> list[str]:
    """The fewest commits that, with `known`, reach them all."""
    listing = history.git("rev-list", "--parents", "--stdin", stdin=lines(*sorted(commits), f"^{known}"))
    rows = [line.split() for line in listing.text.splitlines()]
    parents = {parent for row in rows for parent in row[1:]}
    return [row[0] for row in rows if row[0] not in parents]
