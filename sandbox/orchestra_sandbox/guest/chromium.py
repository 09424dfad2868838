"""Runs Chromium, and carries its debugging pipe to the host."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress

from . import processes
from .link import Closed
from .operations import Call, operation

# Chromium reads descriptor 3 and writes descriptor 4. Its log goes to the file that is named first.
_REDIRECT = 'log=$1; shift; exec "$@" 3<&1 4>&1 >"$log" 2>&1'
_LOG_END = 1000


@operation
def pipe(call: Call, program: str, arguments: list[str]) -> dict[str, object]:
    """Run Chromium until it ends or the host closes the channel, and return the end of its log."""
    with ExitStack() as cleanup:
        folder = tempfile.mkdtemp(prefix="chromium-", dir=call.scratch)
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        log = os.path.join(folder, "log")
        ours, theirs = socket.socketpair()
        cleanup.enter_context(ours)
        command = ["/bin/sh", "-c", _REDIRECT, "sh", log, program, f"--user-data-dir={folder}", *arguments]
        env = {**os.environ, "XDG_CONFIG_HOME": folder, "XDG_CACHE_HOME": folder}
        with theirs:
            process = processes.start(command, folder, env, theirs.fileno())
        cleanup.callback(_end, process)
        threading.Thread(target=_forward, args=(call, ours), daemon=True).start()
        with suppress(OSError):
            for chunk in iter(lambda: ours.recv(2**16), b""):
                call.write(chunk)
        with open(log, errors="replace") as file:
            return {"log": file.read()[-_LOG_END:]}


def _forward(call: Call, pipe: socket.socket) -> None:
    with suppress(Closed, OSError):
        for chunk in call:
            pipe.sendall(chunk)
    with suppress(OSError):
        pipe.shutdown(socket.SHUT_RDWR)


def _end(process: subprocess.Popen[bytes]) -> None:
    processes.kill(process.pid)
    process.wait()
    processes.release(process.pid, None)
