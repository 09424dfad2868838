"""The data that passes through Temporal: ids, addresses and users' messages.

Field names are a stored format.
"""

import hashlib
from dataclasses import dataclass
from typing import Literal

from orchestra.repo.remotes import host_of

RUN_WORKFLOW = "orchestra-run"
GOAL_WORKFLOW = "orchestra-goal"
DRIVE = "orchestra-drive"
BEGIN = "orchestra-begin"
MESSAGE = "message"


@dataclass(frozen=True)
class RepositoryAddress:
    """A repository, by addresses that every worker can reach."""

    code: str
    """What workers clone, and open pull requests on."""
    records: str
    """Where runs' records are pushed."""

    @property
    def prefix(self) -> str:
        """The start of the id of each of its workflows."""
        return f"orchestra-{address_key(self.records)}-"


@dataclass(frozen=True)
class RunPayload:
    """The input of a run's workflow."""

    run_id: str
    place: RepositoryAddress
    takeover_after: float

    @property
    def workflow_id(self) -> str:
        return self.place.prefix + self.run_id


@dataclass(frozen=True)
class SchedulePayload:
    """The input of a schedule's workflow."""

    commit: str
    """Holds the goal and its options."""
    place: RepositoryAddress
    takeover_after: float


@dataclass(frozen=True)
class Message:
    """A user's message to a run, or a request to cancel it."""

    id: str
    kind: Literal["message", "cancel"]
    text: str = ""
    files: str = ""
    """The references to its attachments, as JSON. The files themselves go through the Git remote."""


def address_key(url: str) -> str:
    """Return a hash that is the same for a repository's SSH and HTTPS addresses, with or without `.git`."""
    host = host_of(url) or ""
    path = url.partition("://")[2].partition("/")[2] if "://" in url else url.partition(":")[2]
    name = f"{host}/{path.strip('/').removesuffix('.git')}"
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
