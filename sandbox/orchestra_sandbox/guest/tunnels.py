"""Listens on the loopback and carries each connection to the host, which decides what becomes of it."""

from __future__ import annotations

import itertools
import socket
import threading
import time
from contextlib import suppress

from . import frames
from .link import Closed, HostChannel, HostLink
from .operations import Call, operation

_numbers = itertools.count(2, 2)
_slots = threading.Semaphore(frames.MAX_TUNNELS)


@operation
def listen(call: Call, port: int) -> dict[str, object]:
    """Start listening, and return the port that was bound. Port 0 asks for any."""
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    threading.Thread(target=_accept, args=(call.link, listener), daemon=True).start()
    return {"port": listener.getsockname()[1]}


def _accept(link: HostLink, listener: socket.socket) -> None:
    while True:
        try:
            client, _ = listener.accept()
            threading.Thread(target=_carry, args=(link, client), daemon=True).start()
        except (OSError, RuntimeError):
            time.sleep(0.1)  # Out of descriptors or threads, for now.
        with _slots:
            pass  # With every slot taken, further clients wait in the backlog.


def _carry(link: HostLink, client: socket.socket) -> None:
    with _slots, client:
        channel = HostChannel(link, next(_numbers))
        link.send(frames.OPEN, channel.number)
        with suppress(OSError, RuntimeError, Closed):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upload = threading.Thread(target=_upload, args=(client, channel), daemon=True)
            upload.start()
            try:
                for chunk in channel:
                    client.sendall(chunk)
            finally:
                channel.deliver(frames.CLOSE, b"")
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
                upload.join()
        channel.close()


def _upload(client: socket.socket, channel: HostChannel) -> None:
    with suppress(OSError, Closed):
        while chunk := client.recv(frames.CHUNK):
            channel.write(chunk)
    channel.link.send(frames.END, channel.number)
