"""Carries JSON-RPC messages over an agent's standard streams, and bounds what the agent sends.

The SDK's own transport buffers a line of any length, and starts a task for any number of requests.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

MAX_MESSAGE_BYTES = 8 * 2**20
MAX_TOTAL_BYTES = 2**30
MAX_NOISE_BYTES = 2**20
MAX_OPEN_REQUESTS = 64
_KEPT_NOISE_BYTES = 1000

Message = dict[str, Any]


class LineTransport:
    """One message on each line, as the SDK's `Transport`. Any other line is noise, and is skipped."""

    def __init__(
        self, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[object]]
    ) -> None:
        self.problem = ""
        """The limit that the agent passed, after which nothing more is read."""
        self.noise = b""
        """The end of what was skipped."""
        self._read = read
        self._write = write
        self._writing = asyncio.Lock()
        self._buffer = bytearray()
        self._total_bytes = 0
        self._noise_bytes = 0
        self._open_requests = 0

    async def send(self, message: Message) -> None:
        async with self._writing:
            await self._write(json.dumps(message).encode() + b"\n")
        if "method" not in message:
            self._open_requests -= 1

    async def receive(self) -> Message | None:
        """Return the next message, or None once the agent's output has ended or passed a limit."""
        while not self.problem and (line := await self._read_line()):
            # The previous message is handled first, so a flood neither piles up nor stalls the run.
            await asyncio.sleep(0)
            if (message := _parse(line)) is None:
                self._skip(line)
                continue
            self._open_requests += "method" in message and "id" in message
            if self._open_requests <= MAX_OPEN_REQUESTS:
                return message
            self.problem = f"had more than {MAX_OPEN_REQUESTS} requests open at once"
        return None

    async def close(self) -> None:
        """Do nothing: whoever started the process ends it."""

    async def _read_line(self) -> bytes:
        searched = 0
        while not (end := self._buffer.find(b"\n", searched) + 1):
            searched = len(self._buffer)
            if searched > MAX_MESSAGE_BYTES or not (chunk := await self._read()):
                end = searched
                break
            self._buffer += chunk
        self._total_bytes += end
        if end > MAX_MESSAGE_BYTES:
            self.problem = f"sent a message of more than {MAX_MESSAGE_BYTES // 2**20} MiB"
        elif self._total_bytes > MAX_TOTAL_BYTES:
            self.problem = f"sent more than {MAX_TOTAL_BYTES // 2**20:,} MiB in one task"
        line = b"" if self.problem else bytes(self._buffer[:end])
        del self._buffer[:end]
        return line

    def _skip(self, line: bytes) -> None:
        self.noise = (self.noise + line)[-_KEPT_NOISE_BYTES:]
        self._noise_bytes += len(line)
        if self._noise_bytes > MAX_NOISE_BYTES:
            self.problem = f"printed more than {MAX_NOISE_BYTES // 2**20} MiB that is not the protocol"


def _parse(line: bytes) -> Message | None:
    # A prompt or an escape sequence has no newline, so a message may follow one on its line.
    text = line[max(0, line.find(b"{")) :].decode(errors="replace")
    try:
        message = json.loads(text)
    except (ValueError, RecursionError):
        return None
    match message:
        case {"jsonrpc": "2.0", "method": str()}:
            return dict(message)
        case {"jsonrpc": "2.0", "method": _}:
            return None
        case {"jsonrpc": "2.0", "id": _, "result": _} | {"jsonrpc": "2.0", "id": _, "error": dict()}:
            return dict(message)
    return None
