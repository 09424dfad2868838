"""Which process drives a run. A file lock says so: it ends with its process, and outlasts a sleep."""

import fcntl
import os
import time
from pathlib import Path

from orchestra.core.errors import UsageError


class Ownership:
    def __init__(self, run_id: str, descriptor: int) -> None:
        """`descriptor` holds the lock. A child process that inherits it owns the run with no gap."""
        self.run_id = run_id
        self.descriptor = descriptor

    @classmethod
    def take(cls, home: Path, run_id: str) -> "Ownership":
        path = _lock_path(home, run_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        # Whoever asks whether the run is alive holds the lock for a moment, as does an owner that is ending.
        for _ in range(100):
            if _try_lock(descriptor, fcntl.LOCK_EX):
                return cls(run_id, descriptor)
            time.sleep(0.01)
        os.close(descriptor)
        raise UsageError(
            f"Run {run_id} is already running in another process. Follow it with `orchestra logs -f {run_id}`."
        )

    def __enter__(self) -> "Ownership":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)


def is_owned(home: Path, run_id: str) -> bool:
    try:
        with _lock_path(home, run_id).open("rb") as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _lock_path(home: Path, run_id: str) -> Path:
    return home / "runs" / run_id / "owner.lock"


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
