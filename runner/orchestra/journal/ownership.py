"""Decides which process owns a run, by a file lock: it ends with its process, and survives a sleep."""

import fcntl
import os
import time
import weakref
from pathlib import Path

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.home import OrchestraHome


class Ownership:
    """The lock on one run. Only its holder may write the run's events."""

    def __init__(self, run_id: str, descriptor: int) -> None:
        """Wrap a `descriptor` that holds the lock. A child process that inherits it owns the run with no gap."""
        self.run_id = run_id
        self.descriptor = descriptor
        # A caller that is cancelled while a thread takes the lock for it never gets to release it.
        self._close = weakref.finalize(self, os.close, descriptor)

    @classmethod
    def take(cls, home: OrchestraHome, run_id: str) -> "Ownership":
        """Lock the run, waiting up to a second. Raise `UsageError` if another process keeps it."""
        # Whoever asks whether the run is alive holds the lock for a moment, as does an owner that is ending.
        for _ in range(100):
            if ownership := cls.if_free(home, run_id):
                return ownership
            time.sleep(0.01)
        raise UsageError(
            f"Run {run_id} is already running in another process. Follow it with `orchestra logs -f {run_id}`."
        )

    @classmethod
    def if_free(cls, home: OrchestraHome, run_id: str) -> "Ownership | None":
        """Lock the run, or return None at once if it is locked."""
        path = _lock_path(home, run_id)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        except OSError as error:
            raise RunFailed(f"Cannot write {path}: {error.strerror}.") from error
        if _try_lock(descriptor, fcntl.LOCK_EX):
            return cls(run_id, descriptor)
        os.close(descriptor)
        return None

    def release(self) -> None:
        self._close()

    def __enter__(self) -> "Ownership":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def is_owned(home: OrchestraHome, run_id: str) -> bool:
    """Return whether any process holds the run's lock."""
    try:
        with _lock_path(home, run_id).open("rb") as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def fleet_note(home: OrchestraHome, run_id: str) -> Path:
    """Return the path of the file that marks a run as being on a fleet. The store then holds only a copy."""
    return home.run_folder(run_id) / "fleet.json"


def _lock_path(home: OrchestraHome, run_id: str) -> Path:
    return home.run_folder(run_id) / "owner.lock"


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
