"""A command's output in bounded memory, with more of it in a file of bounded size."""

from __future__ import annotations

import os
from contextlib import suppress

MAX_FILE_BYTES = 16 * 2**20
MAX_FILES = 32


class Output:
    def __init__(self, keep: int, folder: str) -> None:
        self.head = bytearray()
        self.tail = bytearray()
        self.total = 0
        self.path: str | None = None
        self._keep = keep
        self._folder = folder

    def add(self, chunk: bytes) -> None:
        if self.total + len(chunk) > self._keep and self.total < MAX_FILE_BYTES:
            # A full disk must not cost the command its result.
            with suppress(OSError):
                self._save(chunk)
        room = self._keep - len(self.head)
        self.head += chunk[:room]
        self.tail += chunk[room:]
        del self.tail[: max(0, len(self.tail) - self._keep)]
        self.total += len(chunk)

    def _save(self, chunk: bytes) -> None:
        chunk = chunk[: MAX_FILE_BYTES - self.total]
        if self.total <= self._keep:
            self.path = self._new_path()
            chunk = bytes(self.head) + chunk
        if self.path:
            with open(self.path, "ab") as file:
                file.write(chunk)

    def _new_path(self) -> str:
        os.makedirs(self._folder, exist_ok=True)
        with suppress(FileNotFoundError):
            newest_first = sorted(os.scandir(self._folder), key=lambda entry: -entry.stat().st_mtime)
            for entry in newest_first[MAX_FILES - 1 :]:
                os.unlink(entry.path)
        return os.path.join(self._folder, f"{os.urandom(4).hex()}.log")
