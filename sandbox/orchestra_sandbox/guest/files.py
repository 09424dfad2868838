"""Regular files, read and written as the user that commands run as."""

from __future__ import annotations

import os
import stat
import zlib

from . import frames
from .operations import Call, Failure, operation

originals: dict[str, tuple[int, int] | None] = {}
"""The digest of each written file before its first write, by its real path."""


@operation
def read(call: Call, path: str, limit: int) -> None:
    with open(_open_regular(call, path, os.O_RDONLY), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise Failure(f"{path} has {size:,} bytes, over the limit of {limit:,}.", "EFBIG")
        while chunk := file.read(frames.CHUNK):
            call.write(chunk)


@operation
def write(call: Call, path: str) -> None:
    """Write a file in place, which keeps its mode and its links."""
    chunks = list(call)  # First, so that a cancelled call leaves the file as it was.
    if (real := os.path.realpath(call.path(path))) not in originals:
        originals[real] = digest(real)
    folder = os.path.dirname(call.path(path))
    if not os.path.lexists(folder):
        os.makedirs(folder, exist_ok=True)
    with open(_open_regular(call, path, os.O_WRONLY | os.O_CREAT), "wb") as file:
        file.writelines(chunks)
        file.truncate()


def digest(path: str) -> tuple[int, int] | None:
    """Return a file's size and checksum, or None if there is no regular file to read."""
    size = checksum = 0
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            while chunk := file.read(frames.CHUNK):
                size, checksum = size + len(chunk), zlib.crc32(chunk, checksum)
    except OSError:
        return None
    return size, checksum


def _open_regular(call: Call, path: str, flags: int) -> int:
    try:
        # Opening a named pipe would otherwise wait for its other end.
        descriptor = os.open(call.path(path), flags | os.O_NONBLOCK, 0o666)
    except OSError as error:
        error.filename = path
        raise
    mode = os.fstat(descriptor).st_mode
    if stat.S_ISREG(mode):
        return descriptor
    os.close(descriptor)
    if stat.S_ISDIR(mode):
        raise Failure(f"{path}: Is a directory", "EISDIR")
    raise Failure(f"{path}: Not a regular file", "EINVAL")
