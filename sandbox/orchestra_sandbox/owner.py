"""Names the process that a container or folder belongs to, so that strays can be told from those in use."""

import functools
import hashlib
import os
import re
import socket
from contextlib import suppress
from pathlib import Path

OWNER_LABEL = "orchestra.owner"


def current_owner() -> str:
    return f"{_process_table()}-{os.getpid()}"


def is_dead(owner: str) -> bool:
    """Return whether the owner has surely ended. Another machine's process or a reused id counts as alive."""
    if not (match := re.fullmatch(rf"{_process_table()}-([0-9]{{1,9}})", owner)):
        return False
    try:
        os.kill(int(match[1]), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


@functools.cache
def _process_table() -> str:
    """Return a value that two processes share only if a process id means the same to both."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid")]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
