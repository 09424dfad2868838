"""Programs that a person or the runner talks to, on a pseudo-terminal or through pipes. It is loaded on demand."""

from __future__ import annotations

import fcntl
import os
import selectors
import signal
import struct
import subprocess
import termios
from contextlib import suppress

from . import processes
from .commands import SHELL
from .operations import Call, operation

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

POLL_SECONDS = 0.05
READ_BYTES = 2**16
# A pipe can be enlarged to 1 MiB. Whatever comes after that much is from a background process.
MAX_LEFTOVER_BYTES = 2**20
HANG_UP_SECONDS = 1
USUAL_TERMINAL = "xterm-256color"
_TERMINFO = ("/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo")

_programs: dict[int, tuple[subprocess.Popen[bytes], dict[str, IO[bytes] | None]]] = {}
"""Each program by its process id, with our ends of its streams."""


@operation
def start(
    call: Call, command: str | None, env: dict[str, str], size: list[int] | None, merged: bool
) -> dict[str, object]:
    """Start a shell command, or a shell. With `size`, its rows and columns, it gets a terminal."""
    env = {"SHELL": SHELL, **os.environ, **env}
    # Start-up files would replace the prompt, and may replace PATH.
    plain = ["--norc"] if SHELL.endswith("bash") else []
    arguments = [SHELL, *plain] if command is None else [SHELL, "-c", command]
    if size:
        process, terminal = _on_terminal(arguments, call.workdir, env, size)
        _programs[process.pid] = process, {"stdin": terminal, "stdout": terminal}
    else:
        process = _on_pipes(arguments, call.workdir, env, merged)
    return {"pid": process.pid}


@operation
def execute(call: Call, arguments: list[str], env: dict[str, str]) -> dict[str, object]:
    """Start a program on pipes, with no shell and with only these variables."""
    return {"pid": _on_pipes(arguments, call.workdir, env, merged=False).pid}


@operation
def variables(call: Call) -> dict[str, object]:
    return dict(os.environ)


@operation
def feed(call: Call, pid: int) -> None:
    """Pass what the host sends to the program's input."""
    process, streams = _programs[pid]
    assert streams["stdin"]
    # The program may end, or close its input, without reading everything.
    with suppress(OSError):
        for chunk in call:
            while chunk:
                chunk = chunk[os.write(streams["stdin"].fileno(), chunk) :]
    if process.stdin:
        process.stdin.close()


@operation
def drain(call: Call, pid: int, stream: str) -> None:
    """Send one output stream until the program ends, even if something that it started still holds the stream."""
    process, streams = _programs[pid]
    if not (source := streams.get(stream)):
        return
    room = MAX_LEFTOVER_BYTES
    # Linux reports the end of a terminal's output as an error.
    with selectors.DefaultSelector() as selector, suppress(OSError):
        selector.register(source, selectors.EVENT_READ)
        while room > 0 and not call.closed:
            has_ended = process.poll() is not None
            if selector.select(0 if has_ended else POLL_SECONDS):
                if not (chunk := os.read(source.fileno(), READ_BYTES)):
                    return
                call.write(chunk)
                room -= len(chunk) if has_ended else 0
            elif has_ended:
                return


@operation
def wait(call: Call, pid: int) -> dict[str, object]:
    status = _programs[pid][0].wait()
    return {"exit_code": 128 - status if status < 0 else status, "cause": processes.stopped.pop(pid, "")}


@operation
def resize(call: Call, pid: int, size: list[int]) -> None:
    if terminal := _programs[pid][1]["stdout"]:
        _set_size(terminal.fileno(), size)


@operation
def interrupt(call: Call, pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGINT)


@operation
def stop(call: Call, pid: int) -> None:
    """End the program and its session. It first gets the signal of a closed terminal."""
    process, _ = _programs.pop(pid)
    with suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(pid, signal.SIGHUP)
        process.wait(HANG_UP_SECONDS)
    processes.kill(pid)
    processes.release(pid, None)


def _on_pipes(
    arguments: list[str], folder: str, env: dict[str, str], merged: bool
) -> subprocess.Popen[bytes]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    errors = subprocess.STDOUT if merged else subprocess.PIPE
    process = processes.start_session(arguments, cwd=folder, env=env, stderr=errors, **pipes)
    streams = {"stdin": process.stdin, "stdout": process.stdout, "stderr": process.stderr}
    _programs[process.pid] = process, streams
    return process


def _on_terminal(
    arguments: list[str], folder: str, env: dict[str, str], size: list[int]
) -> tuple[subprocess.Popen[bytes], IO[bytes]]:
    if not _is_known(env.get("TERM", "")):
        env["TERM"] = USUAL_TERMINAL
    # Without a locale, the shell's line editor garbles all but ASCII.
    if not env.keys() & {"LANG", "LC_ALL", "LC_CTYPE"}:
        env["LC_CTYPE"] = "C.UTF-8"
    ours, theirs = os.openpty()
    try:
        _set_size(ours, size)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        process = processes.start_session(
            arguments, cwd=folder, env=env, preexec_fn=_take_terminal, **streams
        )
    except Exception:
        os.close(ours)
        raise
    finally:
        os.close(theirs)
    return process, os.fdopen(ours, "r+b", buffering=0)


def _take_terminal() -> None:
    """Make the input the new session's controlling terminal, which job control and Ctrl-C need."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _set_size(terminal: int, size: list[int]) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))


def _is_known(name: str) -> bool:
    """Return whether the sandbox has a description of this kind of terminal. macOS files them in hexadecimal."""
    initials = (name[0], f"{ord(name[0]):x}") if name else ()
    return any(os.path.isfile(f"{folder}/{initial}/{name}") for folder in _TERMINFO for initial in initials)
