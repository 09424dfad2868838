"""Carries a connection from the host to a server in the sandbox. The host loads this on demand."""

from __future__ import annotations

import selectors
import socket
import threading
from contextlib import suppress

from . import frames
from .link import Closed
from .operations import Call, operation

POLL_SECONDS = 0.5


@operation
def connect(call: Call, port: int) -> None:
    with _dial(port) as server, selectors.DefaultSelector() as selector:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(server, selectors.EVENT_READ)
        threading.Thread(target=_upload, args=(call, server), daemon=True).start()
        try:
            while not call.closed:
                if selector.select(POLL_SECONDS):
                    if not (chunk := server.recv(frames.CHUNK)):
                        return
                    call.write(chunk)
        finally:
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)


def _dial(port: int) -> socket.socket:
    try:
        return socket.create_connection(("127.0.0.1", port))
    except ConnectionRefusedError:
        # A server that was told `localhost` may have taken only this address.
        return socket.create_connection(("::1", port))


def _upload(call: Call, server: socket.socket) -> None:
    with suppress(OSError, Closed):
        for chunk in call:
            server.sendall(chunk)
        server.shutdown(socket.SHUT_WR)
