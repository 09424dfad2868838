"""Stops commands that use too much memory, disk or processes, where the kernel cannot be asked to."""

from __future__ import annotations

import os
import re
import resource
import signal
import threading
import time
from contextlib import suppress

from . import processes, usage
from .operations import Call, operation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

SAMPLE_SECONDS = 0.25
RECOUNT_SECONDS = 30
# What a sandbox that is over its limit may still write, so that it can clean up.
SLACK_BYTES = 16 * 2**20
RESERVE_BYTES = 2**30


@operation
def watch(call: Call, kind: str, memory: int, tasks: int, disk: int) -> None:
    # Before Linux 5.14 this limit would count the user's processes outside the sandbox too.
    if kind == "bubblewrap" and [int(n) for n in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]:
        with suppress(ValueError):  # The machine's own limit is lower.
            resource.setrlimit(resource.RLIMIT_NPROC, (tasks, tasks))
    if kind != "docker":
        _repeat(lambda: _check_processes(kind, memory, tasks))
    folders = {
        "docker": ["/"],
        "bubblewrap": [call.workdir, call.home, call.scratch, "/tmp", "/dev/shm"],
        "host": [os.path.dirname(call.home)],
    }
    _repeat(Disk(kind, folders[kind], disk).check)


def _repeat(check: Callable[[], None]) -> None:
    def loop() -> None:
        while True:
            time.sleep(SAMPLE_SECONDS)
            with suppress(OSError, MemoryError):
                check()

    threading.Thread(target=loop, daemon=True).start()


def _check_processes(kind: str, memory: int, tasks: int) -> None:
    sessions = usage.sessions(kind)
    threads = {leader: sum(map(usage.threads, pids)) for leader, pids in sessions.items()}
    if sum(threads.values()) > tasks:
        leader = max(threads, key=threads.__getitem__)
        cause = f"the sandbox ran over {tasks:,} processes and threads. The `pids` setting raises that limit."
        _stop({leader: sessions[leader]}, cause)
    # The quick figure counts a page once for each process that shares it.
    elif sum(usage.resident(pid) for pids in sessions.values() for pid in pids) > memory:
        used = {leader: sum(map(usage.proportional, pids)) for leader, pids in sessions.items()}
        if sum(used.values()) > memory:
            leader = max(used, key=used.__getitem__)
            cause = (
                f"the sandbox used over {_size(memory)} of memory. The `memory` setting raises that limit."
            )
            _stop({leader: sessions[leader]}, cause)


class Disk:
    """Stops the commands when the sandbox's files pass its disk limit.

    Adding up files is slow, so it is done seldom, and when the disk has filled by enough to pass the limit.
    """

    def __init__(self, kind: str, folders: list[str], limit: int) -> None:
        self._kind, self._folders, self._limit = kind, folders, limit
        self._free = usage.space(folders[0])[0]
        self._measured = 0
        self._growth = 0
        self._accepted = 0
        self._due = time.monotonic() + RECOUNT_SECONDS

    def check(self) -> None:
        free, total = usage.space(self._folders[0])
        self._growth += max(0, self._free - free)
        self._free = free
        nearly_full = free < min(RESERVE_BYTES, total // 20)
        suspect = self._growth > SLACK_BYTES and (nearly_full or self._measured + self._growth > self._limit)
        # What other programs delete can hide the growth.
        if not suspect and not (time.monotonic() > self._due and processes.leaders()):
            return
        self._measure()
        if self._measured <= self._accepted or not (nearly_full or self._measured > self._limit):
            self._accepted = self._measured
        elif self._measured > self._accepted + SLACK_BYTES:
            cause = (
                f"the sandbox's files take over {_size(self._limit)}. "
                "Delete some; the `disk` setting raises that limit."
                if self._measured > self._limit
                else f"the machine's disk has only {_size(free)} left. Delete some files."
            )
            _stop(usage.sessions(self._kind), cause)
            self._measure()
            self._accepted = self._measured

    def _measure(self) -> None:
        pids = [pid for session in usage.sessions(self._kind).values() for pid in session]
        self._growth, started = 0, time.thread_time()
        self._measured = usage.stored(self._folders) + usage.deleted_but_open(pids)
        self._due = time.monotonic() + max(RECOUNT_SECONDS, 100 * (time.thread_time() - started))


def _stop(sessions: dict[int, list[int]], cause: str) -> None:
    for leader, pids in sessions.items():
        processes.stopped[leader] = cause
        processes.kill(leader)
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def _size(count: int) -> str:
    return f"{count / 2**30:.4g} GiB" if count >= 2**30 else f"{count // 2**20} MiB"
