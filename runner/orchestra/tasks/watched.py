"""What the watcher last saw of each task, for lists of tasks. It is only a copy: the forge is the truth."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.core.home import OrchestraHome

TaskState = Literal["queued", "blocked", "working", "needs_you", "in_review", "merged", "closed"]


@dataclass(frozen=True)
class WatchedTask:
    """One task. It may have no run yet, or runs that this machine's store lacks."""

    title: str
    state: TaskState
    seen: float
    """When it was last in another state, or first seen, in seconds since 1970."""
    reason: str = ""
    """Why it is queued, is blocked or needs a person."""
    issue: int | None = None
    issue_url: str = ""
    branch: str = ""
    pr_url: str | None = None
    runs: tuple[str, ...] = ()
    cost_usd: float = 0.0
    """Of all its runs, as the forge has it."""
    verified: bool | None = None


def load_watched(home: OrchestraHome, root: str) -> list[WatchedTask]:
    """Return the watched tasks of the repository at `root`."""
    try:
        return from_data(list[WatchedTask], json.loads(_path(home, root).read_bytes()))
    except (OSError, ValueError):
        return []


def save_watched(home: OrchestraHome, root: str, tasks: Iterable[WatchedTask]) -> None:
    with suppress(OSError):
        write_atomically(_path(home, root), to_json(list(tasks)).encode(), private=True)


def _path(home: OrchestraHome, root: str) -> Path:
    return home.watch / f"{hashlib.sha256(root.encode(errors='replace')).hexdigest()[:24]}.tasks.json"
