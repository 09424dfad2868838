"""Shell commands that cannot hang their caller."""

from __future__ import annotations

import os
import selectors
import subprocess
import time
from contextlib import ExitStack, suppress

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


@operation
def run(call: Call, command: str, timeout: float, env: dict[str, str], keep: int) -> dict[str, object]:
    """Run a shell command, and send the head and then the tail of its output."""
    output = Output(keep, _output_folder(call))
    with ExitStack() as cleanup:
        process, pipe = _start(call, _shell_arguments(call, command, cleanup), env)
        _running.add(process.pid)
        deadline = time.monotonic() + timeout
        still_open = _follow(call, process, pipe, output, deadline)
        status = process.poll()
        if status is None:
            processes.kill(process.pid)
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
    if still_open and _read_leftovers(pipe, output):
        processes.release(process.pid, pipe)
    else:
        os.close(pipe)
        processes.release(process.pid, None)
    if note := _limit_note(process.pid, status):
        output.add(f"\n[{note}]\n".encode())
        status = status or KILLED
    call.write(bytes(output.head + output.tail))
    return {
        "exit_code": 128 - status if status and status < 0 else status,
        "omitted": output.total - len(output.head) - len(output.tail),
        "path": output.path,
    }


@operation
def search_path(call: Call) -> dict[str, object]:
    return {"path": os.pathsep.join(os.get_exec_path())}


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


def _follow(call: Call, process: subprocess.Popen[bytes], pipe: int, output: Output, deadline: float) -> bool:
    """Collect output until the shell ends, not until the pipe does. Return whether the pipe is still open."""
    still_open, pause = True, 0.0001
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while process.poll() is None and not call.closed and time.monotonic() < deadline:
            if not still_open:
                time.sleep(pause)
                pause = min(2 * pause, POLL_SECONDS)
            elif selector.select(POLL_SECONDS):
                chunk = os.read(pipe, PIPE_BYTES)
                output.add(chunk)
                still_open = bool(chunk)
    return still_open


def _read_leftovers(pipe: int, output: Output) -> bool:
    """Read what is left in the pipe, and return whether it is still open."""
    with suppress(BlockingIOError):
        for _ in range(MAX_LEFTOVER_READS):
            if not (chunk := os.read(pipe, PIPE_BYTES)):
                return False
            output.add(chunk)
    return True
