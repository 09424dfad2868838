"""A container's standard streams as one plain socket, whatever transport reaches the daemon."""

import socket
import threading
from contextlib import suppress
from typing import Any

from docker import APIClient
from docker.utils.socket import STDOUT, frames_iter

from orchestra_sandbox.backends.machine import DIAGNOSTIC_BYTES
from orchestra_sandbox.guest.frames import WINDOW


class AttachedStream:
    def __init__(self, api: APIClient, container_id: str) -> None:
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._attached: Any = api.attach_socket(container_id, streams)
        # For a local daemon the SDK returns a read-only file around the socket.
        self._daemon = getattr(self._attached, "_sock", self._attached)
        self._daemon.settimeout(None)
        self.stream, self._relay = socket.socketpair()
        self._errors = b""
        self._threads = [threading.Thread(target=pump, daemon=True) for pump in (self._send, self._receive)]
        for thread in self._threads:
            thread.start()

    def close(self) -> str:
        """Close the streams, and return the end of the container's standard error."""
        for connection in (self._daemon, self._relay):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()
        self._attached._response.close()
        self._daemon.close()
        self._relay.close()
        return self._errors.decode(errors="replace").strip()

    def _send(self) -> None:
        with suppress(OSError):
            while chunk := self._relay.recv(WINDOW):
                self._daemon.sendall(chunk)
        with suppress(OSError):
            self._daemon.shutdown(socket.SHUT_WR)

    def _receive(self) -> None:
        with suppress(OSError):
            for source, chunk in frames_iter(self._attached, tty=False):  # type: ignore[no-untyped-call]
                if source == STDOUT:
                    self._relay.sendall(chunk)
                else:
                    self._errors = (self._errors + chunk)[-DIAGNOSTIC_BYTES:]
        with suppress(OSError):
            self._relay.shutdown(socket.SHUT_WR)
