"""Answers a sandbox's proxy requests under its policy, and records what it reached and was refused."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

import h11

from orchestra_sandbox.errors import SandboxDied
from orchestra_sandbox.guest.frames import CHUNK
from orchestra_sandbox.link import Channel
from orchestra_sandbox.network import dial
from orchestra_sandbox.network.policy import NetworkPolicy, Refusal, is_plainly_private, is_public
from orchestra_sandbox.network.request import ProxyRequest, ProxyTarget

CONNECT_SECONDS = 60
# How long a server may stay silent once its client has nothing more to send.
LINGER_SECONDS = 15
MAX_RECORDS = 1000


def proxy_variables(port: object) -> dict[str, str]:
    address = f"http://127.0.0.1:{port}"
    variables = {"http_proxy": address, "https_proxy": address, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"}
    # Yarn 2 and later ignore the usual variables. So do Node's own client, and with it Corepack, unless told.
    for_node = {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": address, "YARN_HTTPS_PROXY": address}
    return variables | {name.upper(): value for name, value in variables.items()} | for_node


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(str(refusal))
        self.refusal = refusal


class Network:
    """One sandbox's HTTP proxy."""

    def __init__(self, policy: NetworkPolicy) -> None:
        self.used: set[str] = set()
        """The hosts that were connected to."""
        self.refusals: list[Refusal] = []
        """Oldest first, without repeats."""
        self.forwarded: dict[str, Callable[[], socket.socket]] = {}
        """The host's services that have a port in the sandbox, by name. The policy does not apply to them."""
        self._policy = policy
        self._open: dict[asyncio.Task[None], ProxyTarget] = {}

    @property
    def policy(self) -> NetworkPolicy:
        """Setting it also cuts the open connections that the new policy might not allow."""
        return self._policy

    @policy.setter
    def policy(self, policy: NetworkPolicy) -> None:
        for task, target in self._open.items():
            place = (target.host, target.port)
            if not policy.allows(*place) or self._policy.allows_private(*place) > policy.allows_private(
                *place
            ):
                task.cancel()
        self._policy = policy

    async def serve(self, channel: Channel) -> None:
        with suppress(SandboxDied):
            request = ProxyRequest(channel)
            try:
                target = await asyncio.wait_for(request.read_target(), CONNECT_SECONDS)
            except (ValueError, TimeoutError, h11.ProtocolError):
                return await _reply(channel, 400, "This proxy takes CONNECT and http:// requests.")
            if connect := self.forwarded.get(target.host):
                return await _forward(channel, request, connect())
            task = asyncio.current_task()
            assert task
            self._open[task] = target
            try:
                await self._carry(channel, request, target)
            finally:
                del self._open[task]

    async def _carry(self, channel: Channel, request: ProxyRequest, target: ProxyTarget) -> None:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                (reader, writer), upstream = await self._connect(target)
        except Refused as error:
            if error.refusal not in self.refusals and len(self.refusals) < MAX_RECORDS:
                self.refusals.append(error.refusal)
            return await _reply(channel, 403, str(error))
        except OSError as error:
            return await _reply(channel, 502, f"Could not reach {target.host}: {str(error) or 'timed out'}.")
        try:
            if len(self.used) < MAX_RECORDS:
                self.used.add(target.host)
            if target.path is None:
                await channel.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                outgoing = request.tunnelled()
            else:
                outgoing = request.forwarded(target, proxy_headers=upstream.headers if upstream else None)
            await _relay(outgoing, channel, reader, writer)
        finally:
            writer.transport.abort()

    async def _connect(self, target: ProxyTarget) -> tuple[dial.Streams, dial.Upstream | None]:
        host, port, policy = target.host, target.port, self._policy
        if host in policy.served:
            return await asyncio.open_connection(sock=policy.served[host]()), None
        private_allowed = policy.allows_private(host, port)
        if is_plainly_private(host) and not private_allowed:
            raise Refused(Refusal(host, port, "allow_private"))
        # Before resolving, because a look-up alone would carry a name out.
        if not policy.allows(host, port):
            raise Refused(Refusal(host, port, "network"))
        addresses = await dial.resolve(host)
        if not private_allowed and not all(map(is_public, addresses)):
            raise Refused(Refusal(host, port, "allow_private"))
        scheme = "https" if target.path is None else "http"
        upstream = await asyncio.to_thread(dial.find_upstream, scheme, host, port)
        if upstream is None:
            return await dial.connect(addresses, port), None
        return await (upstream.tunnel(host, port) if target.path is None else upstream.connect()), upstream


async def _forward(channel: Channel, request: ProxyRequest, service: socket.socket) -> None:
    """Join a connection to a service. Its client knows of no proxy, so the guest's request gets no answer."""
    reader, writer = await asyncio.open_connection(sock=service)
    try:
        await _relay(request.tunnelled(), channel, reader, writer)
    finally:
        writer.transport.abort()


async def _relay(
    outgoing: AsyncIterator[bytes],
    channel: Channel,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    """Copy data both ways until the server ends the connection, or stays silent after the client has finished."""
    upload = asyncio.create_task(_upload(outgoing, writer))
    try:
        while True:
            lingering = upload.done()
            try:
                async with asyncio.timeout(LINGER_SECONDS):
                    chunk = await reader.read(CHUNK)
            except OSError as error:
                if isinstance(error, TimeoutError) and not lingering and not reader.exception():
                    continue
                return
            if not chunk:
                return
            await channel.write(chunk)
    finally:
        upload.cancel()


async def _upload(outgoing: AsyncIterator[bytes], writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, SandboxDied):
        with suppress(h11.ProtocolError):
            async for chunk in outgoing:
                writer.write(chunk)
                await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()


async def _reply(channel: Channel, status: int, message: str) -> None:
    # Of a failed CONNECT most programs show only the status line, so the message goes there too.
    text = " ".join(message.split()).encode("ascii", "replace")
    await channel.write(
        b"HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s\n"
        % (status, text, len(text) + 1, text)
    )
