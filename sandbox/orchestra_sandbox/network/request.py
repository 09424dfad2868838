"""The one request that a tunnel carries to the proxy."""

import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

import h11

from orchestra_sandbox.link import Channel
from orchestra_sandbox.network.policy import authority

MAX_HEAD_BYTES = 64 * 2**10
_HOST = re.compile(r"[a-z0-9_][a-z0-9_.-]{0,252}|[0-9a-f:.]{2,45}")
_NOT_FORWARDED = (
    b"host",
    b"connection",
    b"keep-alive",
    b"upgrade",
    b"proxy-connection",
    b"proxy-authorization",
)


@dataclass(frozen=True)
class ProxyTarget:
    host: str
    port: int
    path: str | None
    """None for CONNECT."""


def parse_target(method: bytes, target: bytes) -> ProxyTarget:
    """Return the target of `CONNECT host:port` or of a request for `http://host/path`.

    Else raise ValueError.
    """
    tunnel = method == b"CONNECT"
    url = urlsplit(("//" if tunnel else "") + target.decode("ascii"))
    host = (url.hostname or "").removesuffix(".")
    port = 80 if url.port is None and not tunnel else url.port
    if not port or not _HOST.fullmatch(host) or (not tunnel and url.scheme != "http"):
        raise ValueError("not a proxy request")
    return ProxyTarget(host, port, None if tunnel else (url.path or "/") + (url.query and f"?{url.query}"))


class ProxyRequest:
    """Reads one request from a channel. Bad HTTP raises `h11.ProtocolError`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._parser = h11.Connection(h11.SERVER, MAX_HEAD_BYTES)

    async def read_target(self) -> ProxyTarget:
        head = await self._next_event()
        if not isinstance(head, h11.Request):
            raise ValueError("no request")
        self._head = head
        return parse_target(head.method, head.target)

    async def tunnelled(self) -> AsyncIterator[bytes]:
        yield self._parser.trailing_data[0]
        while chunk := await self._channel.read():
            yield chunk

    async def forwarded(
        self, target: ProxyTarget, *, proxy_headers: Iterable[tuple[str, str]] | None
    ) -> AsyncIterator[bytes]:
        """Yield the request, rewritten for a server or, given its headers, for a further proxy.

        Nothing after it is passed on: a second request could name another host.
        """
        host = authority(target.host, target.port).removesuffix(":80")
        headers = [
            (name, value)
            for name, value in self._head.headers.raw_items()
            if name.lower() not in _NOT_FORWARDED
        ]
        if any(name.lower() == b"transfer-encoding" for name, _ in headers):
            # Told both, the next server might find the body's end elsewhere than we do.
            headers = [(name, value) for name, value in headers if name.lower() != b"content-length"]
        ours = [("Host", host), ("Connection", "close"), *(proxy_headers or ())]
        head = h11.Request(
            method=self._head.method,
            target=f"{'' if proxy_headers is None else f'http://{host}'}{target.path}",
            headers=[*((name.encode(), value.encode()) for name, value in ours), *headers],
        )
        sender = h11.Connection(h11.CLIENT)
        yield sender.send(head)
        while isinstance(event := await self._next_event(), h11.Data):
            yield sender.send(event)
        yield sender.send(h11.EndOfMessage())
        await self._channel.read()  # The client is done once it closes, or starts another request.

    async def _next_event(self) -> object:
        while (event := self._parser.next_event()) is h11.NEED_DATA:
            self._parser.receive_data(await self._channel.read())
        return event
