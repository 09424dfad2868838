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


@operation
def forward(call: Call, name: str) -> None:
    """Send a new port's number, and carry its connections to the host's service `name` until the call is closed."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        greeting = f"CONNECT {name}:1 HTTP/1.1\r\nHost: {name}\r\n\r\n".encode()
        threading.Thread(target=_accept, args=(call.link, listener, greeting), daemon=True).start()
        call.write(b"%d" % listener.getsockname()[1])
        call.wait_until_closed()
        # On Linux, closing alone would leave the port open while another thread waits on it.
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


def _accept(link: HostLink, listener: socket.socket, greeting: bytes = b"") -> None:
    while listener.fileno() >= 0:
        try:
            client, _ = listener.accept()
            threading.Thread(target=_carry, args=(link, client, greeting), daemon=True).start()
        except (OSError, RuntimeError):
            time.sleep(0.1)  # Out of descriptors or threads, for now.
        with _slots:
            pass  # With every slot taken, further clients wait in the backlog.


def _carry(link: HostLink, client: socket.socket, greeting: bytes) -> None:
    with _slots, client:
        channel = HostChannel(link, next(_numbers))
        link.send(frames.OPEN, channel.number)
        with suppress(OSError, RuntimeError, Closed):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            channel.write(greeting)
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
