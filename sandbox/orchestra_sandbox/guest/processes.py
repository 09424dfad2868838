"""Starts and ends commands. Each leads its own session, so that it can be ended with all that it started."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_leaders: set[int] = set()
_lock = threading.Lock()
stopped: dict[int, str] = {}
"""Why sessions were ended for passing a limit, by their leader, until that has been reported."""


def leaders() -> list[int]:
    return list(_leaders)


def start(arguments: list[str], folder: str, env: dict[str, str], output: int) -> subprocess.Popen[bytes]:
    return start_session(
        arguments, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
    )


def start_session(arguments: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a program with these options of `Popen`. It ends with the sandbox, and counts towards its limits."""
    with _lock:
        process = subprocess.Popen(arguments, start_new_session=True, **options)
        _leaders.add(process.pid)
        stopped.pop(process.pid, None)
    return process


def kill(leader: int) -> None:
    with suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    # Job control and `timeout` make further groups in the session. Only /proc tells of them.
    with suppress(OSError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getsid(pid) == leader:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)


def kill_all() -> None:
    _lock.acquire()  # Kept, so that nothing starts afterwards.
    for leader in list(_leaders):
        kill(leader)


def release(leader: int, pipe: int | None) -> None:
    """Leave what a finished command started running. `pipe` is its output, if something still holds that."""
    if pipe is None and not _group_exists(leader):
        _leaders.discard(leader)
        return
    with suppress(RuntimeError):
        threading.Thread(target=_drain, args=(leader, pipe), daemon=True).start()


def _drain(leader: int, pipe: int | None) -> None:
    """Discard a background process's output so that it never blocks, and forget its id once it has ended."""
    while pipe is not None or leader in _leaders:
        time.sleep(0.05)
        if not _group_exists(leader):
            _leaders.discard(leader)
        with suppress(BlockingIOError):
            if pipe is not None and not os.read(pipe, 2**16):
                os.close(pipe)
                pipe = None


def _group_exists(leader: int) -> bool:
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True
