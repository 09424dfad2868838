"""Offers a sandbox's ports on the host's loopback. Each connection crosses the stream."""

import asyncio
import errno
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress

from orchestra_sandbox.errors import SandboxError
from orchestra_sandbox.guest import frames
from orchestra_sandbox.sandbox import Sandbox

_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL, errno.EPROTONOSUPPORT)
_RETRY_SECONDS = 0.1


def listen(port: int, stack: ExitStack) -> list[socket.socket]:
    """Listen on the host's loopback until `stack` closes. Raises `OSError` if the port cannot be had.

    `localhost` may mean either address, so another program must not hold one of them.
    """
    listeners = [stack.enter_context(socket.create_server(("127.0.0.1", port)))]
    try:
        listeners.append(stack.enter_context(socket.create_server(("::1", port), family=socket.AF_INET6)))
    except OSError as error:
        if error.errno not in _NO_IPV6:
            raise
    return listeners


@asynccontextmanager
async def forwarding(sandbox: Sandbox, routes: Sequence[tuple[socket.socket, int]]) -> AsyncIterator[None]:
    """Carry each listener's connections to a port in the sandbox, until the block ends."""
    loop = asyncio.get_running_loop()
    slots = asyncio.Semaphore(frames.MAX_TUNNELS)
    tasks: set[asyncio.Task[None]] = set()

    async def accept(listener: socket.socket, port: int) -> None:
        listener.setblocking(False)
        while True:
            async with slots:
                pass  # With every slot taken, further clients wait in the backlog.
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:
                await asyncio.sleep(_RETRY_SECONDS)  # Out of descriptors, for now.
                continue
            tasks.add(task := asyncio.create_task(carry(client, port)))
            task.add_done_callback(tasks.discard)
            await asyncio.sleep(0)

    async def carry(client: socket.socket, port: int) -> None:
        async def upload() -> AsyncIterator[bytes]:
            while chunk := await loop.sock_recv(client, frames.CHUNK):
                yield chunk

        async def download(chunk: bytes) -> None:
            await loop.sock_sendall(client, chunk)

        with client, suppress(OSError, SandboxError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            async with slots:
                await sandbox.call(
                    "ports.connect", {"port": port}, send=upload(), receive=download, limit=sys.maxsize
                )

    tasks.update(asyncio.create_task(accept(*route)) for route in routes)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
