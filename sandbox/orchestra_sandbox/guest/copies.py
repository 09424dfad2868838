"""Lets the host keep a copy of files that mostly grow, by sending only what is new. It is loaded on demand."""

from __future__ import annotations

import glob
import os
import shutil
import time
import zlib
from contextlib import suppress

from .operations import Call, Failure, operation

POLL_SECONDS = 0.01


@operation
def changes(
    call: Call,
    folder: str,
    patterns: list[str],
    known: dict[str, list[int]],
    awaited: list[str],
    seconds: float,
    limit: int,
) -> dict[str, object]:
    """Send what the matching files have gained, once they hold every text in `awaited` or `seconds` have passed.

    `known` has the size and checksum of the host's copies. The result lists each file as its path, whether
    what is sent continues the host's copy, the size of what is sent, and the file's size and checksum.
    """
    deadline = time.monotonic() + seconds
    while True:
        files = _read(folder, patterns, limit)
        is_current = all(any(text.encode() in data for data in files.values()) for text in awaited)
        if is_current or call.closed or time.monotonic() >= deadline:
            break
        time.sleep(POLL_SECONDS)
    listing = []
    for path, data in files.items():
        size, checksum = known.get(path, (0, -1))
        continues = zlib.crc32(data[:size]) == checksum and size <= len(data)
        new = data[size:] if continues else data
        call.write(new)
        listing.append([path, continues, len(new), len(data), zlib.crc32(new, checksum if continues else 0)])
    return {"files": listing}


@operation
def empty(call: Call, folder: str) -> None:
    """Make a folder that holds nothing."""
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder, exist_ok=True)


def _read(folder: str, patterns: list[str], limit: int) -> dict[str, bytes]:
    files = {}
    for pattern in patterns:
        for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern), recursive=True)):
            for found in _files_in(path):
                with suppress(OSError), open(found, "rb") as file:
                    data = file.read(limit + 1)
                    if (limit := limit - len(data)) < 0:
                        raise Failure("The files are over the limit on their size.", "EFBIG")
                    # A line that is half written could not be read back.
                    whole = data[: data.rfind(b"\n") + 1] if found.endswith(".jsonl") else data
                    files[os.path.relpath(found, folder)] = whole
    return files


def _files_in(path: str) -> list[str]:
    below = [os.path.join(parent, name) for parent, _, names in os.walk(path) for name in sorted(names)]
    return [found for found in (path, *below) if os.path.isfile(found) and not os.path.islink(found)]
