"""The guest's main thread: it hands out frames until the stream ends, and then ends everything."""

from __future__ import annotations

import os
import signal
import threading
from contextlib import suppress

from . import clone, commands, files, frames, jobs, lfs, limits, processes, tunnels
from .link import HostLink
from .operations import Call, Failure, answer, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

# Importing these registers their operations.
_OPERATION_MODULES = (clone, commands, files, jobs, lfs, limits, tunnels)


def main(stream: BinaryIO, paths: dict[str, str]) -> None:
    link = HostLink(os.fdopen(os.dup(1), "wb"), paths)
    # No child may inherit the stream.
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    _ignore_stop_signals()
    try:
        _serve(stream, link)
    finally:
        processes.kill_all()
        os._exit(0)


def _ignore_stop_signals() -> None:
    """Ignore stop signals and rename the process, since agents stop their servers by program name."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # Children would inherit SIG_IGN, but not a handler.
        signal.signal(number, lambda *_: None)
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("orchestra-guest")


def _serve(stream: BinaryIO, link: HostLink) -> None:
    while len(header := stream.read(frames.HEADER.size)) == frames.HEADER.size:
        kind, number, length = frames.HEADER.unpack(header)
        payload = stream.read(length)
        if kind == frames.PING:
            link.send(frames.PING, 0)
        elif kind == frames.OPEN:
            _start(Call(link, number), payload)
        elif channel := link.channels.get(number):
            channel.deliver(kind, payload)


def _start(call: Call, request: bytes) -> None:
    try:
        threading.Thread(target=answer, args=(call, request), daemon=True).start()
    except RuntimeError:
        call.close(describe(Failure("The sandbox has reached its limit on processes.", "EAGAIN")))
