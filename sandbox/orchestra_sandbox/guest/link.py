"""The guest's end of the stream: channels that block the thread which uses them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from . import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO


class Closed(Exception):
    """The host closed the channel."""


class HostLink:
    def __init__(self, output: BinaryIO, paths: dict[str, str]) -> None:
        self.paths = paths
        self.channels: dict[int, HostChannel] = {}
        self._output = output
        self._lock = threading.Lock()

    def send(self, kind: int, channel: int, payload: bytes = b"") -> None:
        # A broken stream also ends the input, which is what stops the guest.
        with self._lock, suppress(OSError):
            self._output.write(frames.pack(kind, channel, payload))
            self._output.flush()


class HostChannel:
    """Bytes to and from the host. Iterating yields what the host sends, chunk by chunk."""

    def __init__(self, link: HostLink, number: int) -> None:
        self.link = link
        self.number = number
        self.closed = False
        self._chunks: deque[bytes] = deque()
        self._ended = False
        self._credit = frames.WINDOW
        self._consumed = 0
        self._changed = threading.Condition()
        link.channels[number] = self

    def deliver(self, kind: int, payload: bytes) -> None:
        with self._changed:
            if kind == frames.DATA:
                self._chunks.append(payload)
            elif kind == frames.CREDIT:
                self._credit += frames.AMOUNT.unpack(payload)[0]
            elif kind == frames.END:
                self._ended = True
            else:
                self.closed = True
            self._changed.notify_all()

    def read(self) -> bytes:
        """Return the next chunk, or nothing at the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._chunks or self._ended or self.closed)
            if not self._chunks:
                if self._ended:
                    return b""
                raise Closed
            chunk = self._chunks.popleft()
        self._consumed += len(chunk)
        if self._consumed >= frames.CHUNK:
            self.link.send(frames.CREDIT, self.number, frames.AMOUNT.pack(self._consumed))
            self._consumed = 0
        return chunk

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    def wait_until_closed(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.closed)

    def write(self, data: bytes) -> None:
        sent = 0
        while sent < len(data):
            with self._changed:
                self._changed.wait_for(lambda: self._credit or self.closed)
                if self.closed:
                    raise Closed
                size = min(self._credit, frames.CHUNK, len(data) - sent)
                self._credit -= size
            self.link.send(frames.DATA, self.number, data[sent : sent + size])
            sent += size

    def close(self, outcome: bytes = b"") -> None:
        self.link.channels.pop(self.number, None)
        self.deliver(frames.CLOSE, b"")
        self.link.send(frames.CLOSE, self.number, outcome)
