"""Git's objects, written directly: a checkpoint is too frequent to start a process for."""

from __future__ import annotations

import hashlib
import os
import struct
import zlib
from collections.abc import Iterator

from .store import FOLDER, split

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .store import Entry

_TYPES = {b"tree": 2, b"blob": 3}


def object_id(algorithm: str, kind: bytes, data: bytes) -> str:
    digest = hashlib.new(algorithm, b"%b %d\0" % (kind, len(data)))
    digest.update(data)
    return digest.hexdigest()


class GitPack:
    def __init__(self, algorithm: str) -> None:
        self.algorithm = algorithm
        self.unpacked_size = 0
        self._objects: dict[str, bytes] = {}

    def add(self, kind: bytes, data: bytes) -> str:
        name = object_id(self.algorithm, kind, data)
        if name not in self._objects:
            header, size = bytearray([_TYPES[kind] << 4 | len(data) & 15]), len(data) >> 4
            while size:
                header[-1] |= 128
                header.append(size & 127)
                size >>= 7
            self._objects[name] = bytes(header) + zlib.compress(data, 1)
            self.unpacked_size += len(data)
        return name

    def chunks(self) -> Iterator[bytes]:
        digest = hashlib.new(self.algorithm)
        for chunk in (struct.pack(">4sII", b"PACK", 2, len(self._objects)), *self._objects.values()):
            digest.update(chunk)
            yield chunk
        yield digest.digest()


def edit_trees(folders: dict[str, dict[str, Entry]], edits: dict[str, Entry | None], pack: GitPack) -> str:
    """Apply the edits to `folders`, add each tree that changes to the pack, and return the root's id."""
    touched = {""}
    for path, entry in edits.items():
        folder, name = split(path)
        if entry:
            folders.setdefault(folder, {})[name] = entry
        else:
            del folders[folder][name]
        while folder not in touched:
            touched.add(folder)
            folder = split(folder[:-1])[0]
    for folder in sorted(touched - {""}, reverse=True):
        parent, name = split(folder[:-1])
        siblings = folders.setdefault(parent, {})
        if folders[folder]:
            siblings[name] = (FOLDER, pack.add(b"tree", _tree(folders[folder])))
            continue
        del folders[folder]
        # A file may have taken the folder's place.
        if siblings[name][0] == FOLDER:
            del siblings[name]
    return pack.add(b"tree", _tree(folders[""]))


def _tree(entries: dict[str, Entry]) -> bytes:
    rows = []
    for name, (mode, target) in entries.items():
        raw = os.fsencode(name)
        row = b"%b %b\0%b" % (mode.encode(), raw, bytes.fromhex(target))
        rows.append((raw + b"/" if mode == FOLDER else raw, row))
    return b"".join(row for _, row in sorted(rows))
