"""Shell commands that cannot hang their caller."""

from __future__ import annotations

import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from . import processes
from .operations import Call, operation
from .output import Output

# Linux refuses a single argument of 128 KiB.
MAX_ARGUMENT_BYTES = 100_000
POLL_SECONDS = 0.02
PIPE_BYTES = 2**16
# A pipe can be enlarged to 1 MiB. Whatever comes after that much is from a background process.
MAX_LEFTOVER_READS = 16
KILLED = 137

_running: set[int] = set()

_BASHES = (os.path.join(folder, "bash") for folder in os.get_exec_path() if os.path.isabs(folder))
SHELL = next((path for path in _BASHES if os.access(path, os.X_OK)), "/bin/sh")


class Command:
    """A shell command that has been started."""

    def __init__(self, call: Call, text: str, env: dict[str, str], keep: int) -> None:
        self.text = text
        self._new_output = partial(Output, keep, _output_folder(call))
        self._output = self._new_output()
        self._output_lock = threading.Lock()
        self._status: int | None = None
        self._is_pipe_open = True
        with ExitStack() as cleanup:
            self._process, self._pipe = _start(call, _shell_arguments(call, text, cleanup), env)
            self._cleanup = cleanup.pop_all()
        _running.add(self._process.pid)

    def follow(self, may_go_on: Callable[[], bool]) -> bool:
        """Collect output until the shell ends, not until the pipe does. Return whether it has ended."""
        pause = 0.0001
        with selectors.DefaultSelector() as selector:
            selector.register(self._pipe, selectors.EVENT_READ)
            while self._process.poll() is None and may_go_on():
                if not self._is_pipe_open:
                    time.sleep(pause)
                    pause = min(2 * pause, POLL_SECONDS)
                elif selector.select(POLL_SECONDS):
                    self._read()
        return self._process.poll() is not None

    def finish(self) -> None:
        """Kill the command if it still runs, and collect the rest of its output."""
        leader, status = self._process.pid, self._process.poll()
        if status is None:
            processes.kill(leader)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
        self._cleanup.close()
        with suppress(BlockingIOError):
            for _ in range(MAX_LEFTOVER_READS):
                if self._is_pipe_open:
                    self._read()
        if not self._is_pipe_open:
            os.close(self._pipe)
        processes.release(leader, self._pipe if self._is_pipe_open else None)
        if note := _limit_note(leader, status):
            self._add(f"\n[{note}]\n".encode())
            status = status or KILLED
        self._status = 128 - status if status and status < 0 else status

    def report(self, call: Call) -> dict[str, object]:
        """Send the head and then the tail of the output since the last report, and return the result."""
        with self._output_lock:
            output, self._output = self._output, self._new_output()
        call.write(bytes(output.head + output.tail))
        omitted = output.total - len(output.head) - len(output.tail)
        return {"exit_code": self._status, "omitted": omitted, "path": output.path}

    def _read(self) -> None:
        chunk = os.read(self._pipe, PIPE_BYTES)
        self._is_pipe_open = bool(chunk)
        self._add(chunk)

    def _add(self, chunk: bytes) -> None:
        with self._output_lock:
            self._output.add(chunk)


@operation
def run(call: Call, command: str, timeout: float, env: dict[str, str], keep: int) -> dict[str, object]:
    """Run a shell command, and send the head and then the tail of its output."""
    started = Command(call, command, env, keep)
    deadline = time.monotonic() + timeout
    started.follow(lambda: not call.closed and time.monotonic() < deadline)
    started.finish()
    return started.report(call)


@operation
def search_path(call: Call) -> dict[str, object]:
    return {"path": os.pathsep.join(os.get_exec_path()), "python": sys.executable}


@operation
def forget_output(call: Call) -> None:
    with suppress(FileNotFoundError):
        for entry in os.scandir(_output_folder(call)):
            os.unlink(entry.path)


def _limit_note(leader: int, status: int | None) -> str:
    """Return a sentence about any process that was stopped for passing a limit.

    A server that was stopped is reported with the next command that fails, which may have needed it.
    """
    _running.discard(leader)
    if cause := processes.stopped.pop(leader, ""):
        return f"The command was stopped: {cause}"
    earlier = [pid for pid in list(processes.stopped) if pid not in _running] if status else []
    causes = [processes.stopped.pop(pid, "") for pid in earlier]
    return f"A background process was stopped: {causes[-1]}" if causes and causes[-1] else ""


def _output_folder(call: Call) -> str:
    return os.path.join(call.scratch, "output")


def _shell_arguments(call: Call, command: str, cleanup: ExitStack) -> list[str]:
    source = os.fsencode(command)
    if len(source) <= MAX_ARGUMENT_BYTES:
        return [SHELL, "-c", command]
    path = os.path.join(call.scratch, f"command-{call.number}.sh")
    with open(path, "wb") as script:
        script.write(source)
    cleanup.enter_context(suppress(FileNotFoundError))
    cleanup.callback(os.unlink, path)
    return [SHELL, path]


def _start(call: Call, arguments: list[str], env: dict[str, str]) -> tuple[subprocess.Popen[bytes], int]:
    if not os.path.isdir(call.workdir):
        os.makedirs(call.workdir, exist_ok=True)
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    try:
        return processes.start(arguments, call.workdir, {**os.environ, **env}, writing), reading
    except Exception:
        os.close(reading)
        raise
    finally:
        os.close(writing)
