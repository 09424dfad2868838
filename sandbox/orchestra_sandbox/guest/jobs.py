"""Commands that outlasted their timeout, and go on so that the host can wait for them again."""

from __future__ import annotations

import itertools
import threading
import time

from .commands import POLL_SECONDS, Command
from .operations import Call, Failure, operation

MAX_JOBS = 8
MAX_SECONDS = 3600

_jobs: dict[int, _Job] = {}
_numbers = itertools.count(1)


class _Job:
    def __init__(self, command: Command) -> None:
        self.command = command
        self.deadline = time.monotonic() + MAX_SECONDS
        self.done = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self.deadline = 0
        self.done.wait()

    def _follow(self) -> None:
        try:
            self.command.follow(lambda: time.monotonic() < self.deadline)
            self.command.finish()
        finally:
            self.done.set()


@operation
def run(call: Call, command: str, timeout: float, env: dict[str, str], keep: int) -> dict[str, object]:
    """Do as `commands.run`, but at the timeout leave the command running, and return its number as `job`."""
    # An earlier try would compete with this one for ports and locks.
    stop(call, [number for number, job in list(_jobs.items()) if job.command.text == command])
    started = Command(call, command, env, keep)
    deadline = time.monotonic() + timeout
    if started.follow(lambda: not call.closed and time.monotonic() < deadline) or call.closed:
        started.finish()
        return started.report(call)
    stop(call, sorted(_jobs, key=lambda number: _jobs[number].done.is_set())[MAX_JOBS - 1 :][-1:])
    result, number = started.report(call), next(_numbers)
    _jobs[number] = _Job(started)
    return {**result, "job": number}


@operation
def wait(call: Call, job: int, timeout: float, kill: bool) -> dict[str, object]:
    """Wait for a job, or kill it, and send what it has printed since the last call."""
    if not (found := _jobs.get(job)):
        raise Failure(f"There is no job {job}: it was reported or stopped, or the sandbox was replaced.")
    if kill:
        found.stop()
    deadline = time.monotonic() + timeout
    while not found.done.wait(POLL_SECONDS):
        if call.closed or time.monotonic() >= deadline:
            return {**found.command.report(call), "exit_code": None, "job": job}
    _jobs.pop(job, None)
    return found.command.report(call)


@operation
def stop(call: Call, jobs: list[int] | None = None) -> None:
    """Kill and forget these jobs, or all."""
    for number in list(_jobs) if jobs is None else jobs:
        if job := _jobs.pop(number, None):
            job.stop()
