"""Screens a pack from a sandbox, before Git spends any memory on it."""

import hashlib
import struct
import zlib

from orchestra.core.errors import RunFailed

MAX_BYTES = 512 * 2**20
"""For one checkpoint, both packed and unpacked."""
MAX_OBJECTS = 500_000

_HEADER = struct.Struct(">4sII")
_COMMIT, _TREE, _BLOB = 1, 2, 3
_CHUNK = 2**14


class BadPack(RunFailed):
    def __init__(self, reason: str) -> None:
        super().__init__(f"The sandbox sent a checkpoint that cannot be accepted: {reason}")


def with_commit(pack: bytes, commit: bytes, algorithm: str) -> bytes:
    """Put our own commit in front of the sandbox's trees and files, so that it cannot choose the parents."""
    body = memoryview(pack)[_HEADER.size : -hashlib.new(algorithm).digest_size]
    count = _screen(pack, body)
    whole = _HEADER.pack(b"PACK", 2, count + 1) + _object_header(len(commit)) + zlib.compress(commit) + body
    return whole + hashlib.new(algorithm, whole).digest()


def _screen(pack: bytes, body: memoryview) -> int:
    try:
        signature, version, count = _HEADER.unpack_from(pack)
        if (signature, version) != (b"PACK", 2):
            raise BadPack("it is not a pack.")
        if count > MAX_OBJECTS:
            raise BadPack(f"it holds more than {MAX_OBJECTS:,} files and folders.")
        position = total = 0
        for _ in range(count):
            size, position = _read_header(body, position)
            total += size
            if max(total, len(pack)) > MAX_BYTES:
                raise BadPack(f"it is larger than {MAX_BYTES // 2**20} MB.")
            position = _skip_data(body, position, size)
    except (struct.error, zlib.error, IndexError):
        raise BadPack("it is corrupt.") from None
    if position != len(body):
        raise BadPack("it is corrupt.")
    return int(count)


def _read_header(body: memoryview, position: int) -> tuple[int, int]:
    byte = body[position]
    # A delta of a few bytes can unpack to any size.
    if byte >> 4 & 7 not in (_TREE, _BLOB):
        raise BadPack("it holds something other than whole files and folders.")
    size, shift = byte & 15, 4
    while byte & 128 and shift < 64:
        position += 1
        byte = body[position]
        size |= (byte & 127) << shift
        shift += 7
    return size, position + 1


def _skip_data(body: memoryview, position: int, size: int) -> int:
    inflater = zlib.decompressobj()
    while not inflater.eof:
        chunk = body[position : position + _CHUNK]
        size -= len(inflater.decompress(chunk))
        if not chunk or size < 0:
            raise BadPack("it is corrupt.")
        position += len(chunk) - len(inflater.unused_data)
    return position


def _object_header(size: int) -> bytes:
    header = bytearray([_COMMIT << 4 | size & 15])
    size >>= 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)
