"""The format of a record: one commit, whose tree holds a run's events and whose ancestors hold its checkpoints."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from orchestra.core.effects import (
    Checked,
    Checkpointed,
    Committed,
    EngineSaved,
    Heard,
    Kept,
    Landed,
    Merged,
    ModelCalled,
    Previewed,
    Published,
    TaskGiven,
    ToolUsed,
    Verified,
)
from orchestra.core.events import Event
from orchestra.core.media import Media
from orchestra.core.notes import FileStored, Publishing
from orchestra.core.spec import RunSpec
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import lines
from orchestra.repo.repository import Repository

FORMAT = 1
REFS = "refs/orchestra/runs/"
RUN_ID = re.compile("[0-9a-f]{10}")
COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
# A full file never changes again, so a record that is saved at every step still grows linearly.
EVENTS_PER_FILE = 100


@dataclass(frozen=True)
class Header:
    """The content of `record.json`."""

    format: int
    id: str
    events: int
    time: float
    """The time of the last event, which tells two continuations of one run apart."""


def header_of(repository: Repository, commit: str) -> Header:
    """Return the header of a record that this machine wrote or has already validated."""
    fields = json.loads(read_file(repository, commit, "record.json"))
    return Header(*(fields[name] for name in Header.__annotations__))


def read_file(repository: Repository, commit: str, name: str) -> bytes:
    """Return the content of one file in a record."""
    return repository.git("cat-file", "blob", f"{commit}:{name}").data


def event_file(first: int) -> str:
    """Return the path of the file whose first event has this number."""
    return f"events/{first:07}.jsonl"


def portable(event: Event) -> Event:
    """Return the event without the paths of the repository and the artifacts, which differ between machines."""
    return replace(event, data=event.data | {"repository": "", "artifacts": ""}) if event.seq == 1 else event


def commits_of(events: Iterable[Event]) -> set[str]:
    """Return every commit that the events name."""
    return {commit for event in events for commit in _named_commits(event) if commit is not None}


def media_of(event: Event) -> Iterator[Media]:
    """Yield the stored files that an event names."""
    match event.payload:
        case RunSpec(attachments=attachments):
            yield from attachments
        case ToolUsed(result=result):
            yield from result.media
        case Previewed(comparisons=comparisons):
            for comparison in comparisons:
                yield from filter(None, (comparison.before, comparison.after, comparison.difference))
        case Heard(messages=messages):
            yield from (media for message in messages for media in message.media)
        case ModelCalled(messages=messages, attached=attached):
            yield from (*attached, *(media for message in messages for media in message.media))


def _named_commits(event: Event) -> Iterator[str | None]:
    yield event.checkpoint
    yield from (media.commit for media in media_of(event))
    match event.payload:
        case (
            Checkpointed()
            | Committed()
            | FileStored()
            | Kept()
            | Landed()
            | Merged()
            | Previewed()
            | Published()
            | Publishing() as payload
        ):
            yield payload.commit
        case EngineSaved(conversation=conversation):
            yield conversation
        case TaskGiven(head=head):
            yield head
        case Checked(proof=proof) | Verified(proof=proof):
            yield proof.commit
        case RunSpec(base=base, start=start):
            yield base
            yield from (start.commit, *start.parents) if start else ()


def tips_of(checkpoints: CheckpointRepo, commits: Iterable[str], known: str) -> list[str]:
    """Return the fewest commits that, together with `known`, have all of `commits` in their history."""
    listing = checkpoints.git("rev-list", "--parents", "--stdin", stdin=lines(*sorted(commits), f"^{known}"))
    rows = [line.split() for line in listing.text.splitlines()]
    parents = {parent for row in rows for parent in row[1:]}
    return [row[0] for row in rows if row[0] not in parents]
