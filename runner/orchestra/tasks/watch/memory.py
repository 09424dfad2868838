"""What the watcher remembers between passes. If it is lost, all of it is read from the forge again."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.forges.forge import Thread
from orchestra.forges.progress import ThreadUsage
from orchestra.tasks.watched import TaskState

LOOKBACK_SECONDS = 3 * 86_400
"""How far back a new watcher looks for comments that nobody has answered."""


@dataclass
class Tracked:
    """One issue or pull request, as it was when it was last read."""

    thread: Thread
    title: str = ""
    url: str = ""
    updated_at: str = ""
    changed: float = 0.0
    """When this `updated_at` was first seen."""
    read: float = 0.0
    """When the thread was last read. 0 makes the next pass read it."""
    state: TaskState | None = None
    """None for a thread that is no task."""
    reason: str = ""
    since: float = 0.0
    """When it came into this state."""
    tally: ThreadUsage = field(default_factory=ThreadUsage)
    refused: list[str] = field(default_factory=list)
    """The keys of events that the guards turned down."""
    retry_at: float = 0.0
    """When to try again after this machine could not start its run."""
    resumes: int = 0
    is_labelled: bool = False
    depends_on: list[int] = field(default_factory=list)
    recurring: str = ""
    """The key of the recurring goal that opened this issue."""

    issue: int | None = None
    """The issue itself, or the one that the pull request closes."""
    branch: str = ""
    """Set for a pull request of Orchestra's own, as are the fields below."""
    base: str = ""
    commits: str = ""
    """The head and the base commit that were last looked at, with a space between."""
    ci: str = ""
    """The state of its CI at that head."""
    may_merge: bool = False
    """Whether it is approved and verified, and so waits only for CI and its turn."""
    after: int | None = None
    runs: tuple[str, ...] = ()
    cost_usd: float | None = None
    verified: bool | None = None

    @property
    def is_open(self) -> bool:
        return self.state not in ("merged", "closed")

    def enter(self, state: TaskState | None, reason: str = "") -> None:
        if state != self.state:
            self.since = time.time()
        self.state, self.reason = state, reason


@dataclass
class Memory:
    """One repository's tracked threads, and how far its changes have been read."""

    horizon: float = field(default_factory=lambda: time.time() - LOOKBACK_SECONDS)
    """Older comments and reviews are left alone."""
    cursor: str = ""
    """Every change before this time, by the forge's clock, has been read."""
    newest: int = 0
    newest_seen: float = 0.0
    """The latest change that the cursor has yet to pass, and when it was first seen."""
    label: str = ""
    """The label whose open issues have all been listed."""
    threads: dict[str, Tracked] = field(default_factory=dict)
    periods: dict[str, int] = field(default_factory=dict)
    """For each recurring goal, the last period that has been dealt with."""

    def track(self, thread: Thread) -> Tracked:
        return self.threads.setdefault(key_of(thread), Tracked(thread))

    def pull(self, number: int | None) -> Tracked | None:
        return self.threads.get(key_of(Thread(number, is_pull_request=True))) if number else None

    @classmethod
    def load(cls, path: Path) -> "Memory":
        try:
            return from_data(cls, json.loads(path.read_bytes()))
        except (OSError, ValueError):
            return cls()

    def save(self, path: Path) -> None:
        with suppress(OSError):
            write_atomically(path, to_json(self).encode(), private=True)


def key_of(thread: Thread) -> str:
    return f"{'!' if thread.is_pull_request else '#'}{thread.number}"
