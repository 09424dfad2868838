"""Which folders have seen a change, by Linux's inotify. Where there is none, any folder may have."""

from __future__ import annotations

import fcntl
import os
import struct
import termios
from collections.abc import Iterator
from contextlib import suppress

from .store import split

# Watches are counted for each user of the host, whose editor needs some too.
MAX_FOLDERS = 20_000
# Modify, attrib, close_write, moved_from, moved_to, create, delete, delete_self and move_self.
_CHANGES = 0xFCE
_OVERFLOW, _OF_A_FOLDER = 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


class FileWatcher:
    def __init__(self, root: str) -> None:
        self._root = root
        self._folders: dict[int, str] = {}
        self._quiet: set[str] = set()
        self._queue = -1
        with suppress(ImportError, AttributeError, OSError):
            import ctypes

            self._libc = ctypes.CDLL(None)
            self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def is_quiet(self, folder: str) -> bool:
        """Return whether nothing in or under a folder has changed since `watch`, as of the last `catch_up`."""
        return folder in self._quiet

    def watch(self, folder: str) -> None:
        """Start watching a folder. Call this just before reading it."""
        if self._queue < 0:
            return
        number = self._libc.inotify_add_watch(self._queue, os.fsencode(self._root + folder), _CHANGES)
        if number >= 0 and len(self._folders) < MAX_FOLDERS:
            self._folders[number] = folder
            self._quiet.add(folder)
        elif os.access(self._root + folder, os.R_OK):
            os.close(self._queue)
            self._queue = -1
            self.mark_all_dirty()

    def catch_up(self) -> None:
        for number, mask, name in self._events():
            if mask & (_OVERFLOW | _OF_A_FOLDER) or name in (b"", b".gitignore"):
                self.mark_all_dirty()
            elif number in self._folders:
                self.mark_dirty(self._folders[number])

    def mark_dirty(self, folder: str) -> None:
        self._quiet.discard(folder)
        while folder:
            folder = split(folder[:-1])[0]
            self._quiet.discard(folder)

    def mark_all_dirty(self) -> None:
        self._quiet.clear()
        self._folders.clear()

    def _events(self) -> Iterator[tuple[int, int, bytes]]:
        data = b""
        if self._queue >= 0:
            # One read, so that a process which never stops writing cannot hold a checkpoint up.
            (waiting,) = struct.unpack("i", fcntl.ioctl(self._queue, termios.FIONREAD, bytes(4)))
            data = os.read(self._queue, waiting) if waiting else b""
        position = 0
        while position < len(data):
            number, mask, _, length = _EVENT.unpack_from(data, position)
            position += _EVENT.size + length
            yield number, mask, data[position - length : position].rstrip(b"\0")
