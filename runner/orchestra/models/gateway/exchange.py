"""One HTTP request and its response, on a connection from a sandbox."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus

import h11

from orchestra.models.gateway.api import HttpResponse

MAX_HEAD_BYTES = 64 * 2**10
_CHUNK = 256 * 2**10


@dataclass(frozen=True)
class RequestHead:
    method: str
    path: str
    """Without the query."""
    headers: dict[str, str]
    """By their names in lower case. Repeated ones are joined with commas."""


class Exchange:
    """Reads one request and writes one response. Bad HTTP raises `h11.ProtocolError`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._parser = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)

    async def head(self) -> RequestHead:
        event = await self._next_event()
        if not isinstance(event, h11.Request):
            raise ConnectionResetError
        headers: dict[str, str] = {}
        for name, value in ((name.decode(), value.decode("latin-1")) for name, value in event.headers):
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        return RequestHead(event.method.decode(), event.target.decode("latin-1").partition("?")[0], headers)

    async def body(self) -> AsyncIterator[bytes]:
        if self._parser.they_are_waiting_for_100_continue:
            self._writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while isinstance(event := await self._next_event(), h11.Data):
            yield event.data

    async def hung_up(self) -> None:
        """Return once the client has closed its end. Whatever else it sends is dropped."""
        with suppress(OSError):
            while await self._reader.read(_CHUNK):
                await asyncio.sleep(0)

    async def respond(self, answer: HttpResponse) -> None:
        """Send the response, then wait for the client to close, so that one still sending can read it."""
        lines = [
            f"HTTP/1.1 {answer.status} {HTTPStatus(answer.status).phrase}",
            f"Content-Type: {answer.content_type}",
            f"Content-Length: {len(answer.content)}",
            "Connection: close",
            "X-Should-Retry: false",
        ]
        self._writer.write("\r\n".join([*lines, "", ""]).encode() + answer.content)
        self._writer.write_eof()
        await self.hung_up()
        self._writer.close()
        await self._writer.wait_closed()

    async def _next_event(self) -> object:
        while (event := self._parser.next_event()) is h11.NEED_DATA:
            self._parser.receive_data(await self._reader.read(_CHUNK))
        return event
