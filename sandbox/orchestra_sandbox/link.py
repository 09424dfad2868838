"""The host's end of the stream. The guest may be hostile, so whatever it sends is bounded and checked."""

import asyncio
import itertools
from collections.abc import Callable, Coroutine

from orchestra_sandbox.errors import SandboxDied
from orchestra_sandbox.guest import frames

PING_SECONDS = 5.0
# Counted, not timed, so that a laptop's sleep does not look like a dead guest.
MAX_UNANSWERED_PINGS = 12
MAX_UNSENT_BYTES = 64 * 2**20


class BrokenProtocol(Exception):
    pass


class Channel:
    def __init__(self, link: "Link", number: int) -> None:
        self.number = number
        self.outcome: bytes | None = None
        """What the guest closed the channel with."""
        self._link = link
        self._received = bytearray()
        self._uncredited = 0
        self._ended = False
        self._credit = frames.WINDOW
        self._changed = asyncio.Event()

    async def read(self) -> bytes:
        """Return what has arrived, or nothing at the end."""
        await self._until(lambda: bool(self._received) or self._ended)
        data = bytes(self._received)
        self._received.clear()
        if self._uncredited >= frames.CHUNK:
            self._link.send(frames.CREDIT, self.number, frames.AMOUNT.pack(self._uncredited))
            self._uncredited = 0
        return data

    async def write(self, data: bytes) -> None:
        """Send data, or drop it if the guest has closed the channel."""
        sent = 0
        while sent < len(data):
            await self._until(lambda: self._credit > 0)
            if self.outcome is not None:
                return
            size = min(self._credit, frames.CHUNK, len(data) - sent)
            self._credit -= size
            self._link.send(frames.DATA, self.number, data[sent : sent + size])
            sent += size

    def end(self) -> None:
        self._link.send(frames.END, self.number)

    def close(self) -> None:
        if self._link.channels.pop(self.number, None):
            self._link.send(frames.CLOSE, self.number)

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == frames.DATA:
            self._uncredited += len(payload)
            self._received += payload
        elif kind == frames.CREDIT:
            self._credit += _amount(payload)
        elif kind == frames.END:
            self._ended = True
        else:
            self.outcome = payload
            del self._link.channels[self.number]
        if max(self._uncredited, self._credit) > frames.WINDOW:
            raise BrokenProtocol("it overran a channel's window")
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    async def _until(self, ready: Callable[[], bool]) -> None:
        while self.outcome is None and not ready():
            self._link.check()
            self._changed.clear()
            await self._changed.wait()


class Link:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        serve_tunnel: Callable[[Channel], Coroutine[None, None, None]],
    ) -> None:
        self.channels: dict[int, Channel] = {}
        self.death: str | None = None
        """Why the link is of no further use."""
        self._reader = reader
        self._writer = writer
        self._serve_tunnel = serve_tunnel
        self._numbers = itertools.count(1, 2)
        self._unanswered_pings = 0
        self._tunnels: dict[int, asyncio.Task[None]] = {}
        self._tasks = [asyncio.create_task(self._receive()), asyncio.create_task(self._watch())]

    def check(self) -> None:
        if self.death:
            raise SandboxDied(self.death)

    def open(self, request: bytes) -> Channel:
        self.check()
        channel = Channel(self, next(self._numbers))
        self.channels[channel.number] = channel
        self.send(frames.OPEN, channel.number, request)
        return channel

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        if self.death or self._writer.is_closing():
            return
        self._writer.write(frames.pack(kind, number, payload))
        if self._writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self.end("The sandbox stopped reading.")

    def end(self, reason: str) -> None:
        """Fail every call. The guest exits when it sees the stream end."""
        if self.death:
            return
        self.death = reason
        self._writer.transport.abort()
        for task in [*self._tasks, *self._tunnels.values()]:
            task.cancel()
        for channel in self.channels.values():
            channel.wake()

    async def wait_ended(self) -> None:
        await asyncio.wait([*self._tasks, *self._tunnels.values()])

    async def _watch(self) -> None:
        while self._unanswered_pings < MAX_UNANSWERED_PINGS:
            await asyncio.sleep(PING_SECONDS)
            self._unanswered_pings += 1
            self.send(frames.PING, 0)
        self.end("The sandbox stopped answering.")

    async def _receive(self) -> None:
        try:
            while not self.death:
                kind, number, length = frames.HEADER.unpack(
                    await self._reader.readexactly(frames.HEADER.size)
                )
                if not frames.OPEN <= kind <= frames.PING or length > frames.MAX_PAYLOAD:
                    raise BrokenProtocol("it sent something that is not a frame")
                self._dispatch(kind, number, await self._reader.readexactly(length))
        except BrokenProtocol as error:
            self.end(f"The sandbox broke the protocol: {error}.")
        except (asyncio.IncompleteReadError, OSError):
            self.end("The sandbox ended unexpectedly.")

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        self._unanswered_pings = 0
        if kind == frames.OPEN:
            self._accept(number)
        # Frames may still be under way for a channel that the host has closed.
        elif kind != frames.PING and (channel := self.channels.get(number)):
            channel.deliver(kind, payload)
            if kind == frames.CLOSE and (tunnel := self._tunnels.pop(number, None)):
                tunnel.cancel()

    def _accept(self, number: int) -> None:
        if number % 2 or number in self._tunnels or len(self._tunnels) >= frames.MAX_TUNNELS:
            raise BrokenProtocol("it opened a channel that it may not")
        channel = self.channels[number] = Channel(self, number)
        task = self._tunnels[number] = asyncio.create_task(self._serve_tunnel(channel))

        def finish(_: object) -> None:
            if self._tunnels.get(number) is task:
                del self._tunnels[number]
                channel.close()

        task.add_done_callback(finish)


def _amount(payload: bytes) -> int:
    if len(payload) != frames.AMOUNT.size:
        raise BrokenProtocol("it sent a malformed number")
    return int.from_bytes(payload)
