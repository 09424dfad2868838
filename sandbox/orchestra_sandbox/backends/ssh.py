"""A local socket that leads to a daemon on another machine, through the user's own `ssh`.

The SDK's transport for this gives no real socket to attach to, and hides what `ssh` says.
"""

import atexit
import functools
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from orchestra_sandbox.backends.machine import DIAGNOSTIC_BYTES
from orchestra_sandbox.errors import SandboxUnavailable

CONNECT_SECONDS = 10


class Relay:
    """A socket that passes each connection to an `ssh` process of its own, which ends when this process does."""

    def __init__(self, command: list[str]) -> None:
        self._command = command
        self._last_error = ""
        self._latest: threading.Thread | None = None
        folder = tempfile.mkdtemp(prefix="orchestra-ssh.")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        self.address = f"unix://{folder}/daemon"
        self._listener = socket.create_server(f"{folder}/daemon", family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def last_error(self) -> str:
        """Return the error output of the `ssh` that ended last."""
        if self._latest:
            self._latest.join(2)
        return self._last_error

    def _accept(self) -> None:
        while True:
            with suppress(OSError):
                client, _ = self._listener.accept()
                thread = threading.Thread(target=self._carry, args=(client,), daemon=True)
                thread.start()
                self._latest = thread

    def _carry(self, client: socket.socket) -> None:
        with client, tempfile.TemporaryFile() as errors:
            try:
                # Ctrl-C is for the runner, which needs the sandbox to save the work.
                stream = client.fileno()
                subprocess.run(
                    self._command, stdin=stream, stdout=stream, stderr=errors, start_new_session=True
                )
            except OSError as error:
                errors.write(f"could not run ssh: {error.strerror}".encode())
            errors.seek(0)
            self._last_error = " ".join(errors.read()[-DIAGNOSTIC_BYTES:].decode(errors="replace").split())


@functools.cache
def relay_to(address: str) -> Relay:
    """Return the relay for `ssh://[user@]host[:port][/socket]`, the form that `docker` takes."""
    try:
        url = urlsplit(address)
        if not url.hostname or url.password:
            raise ValueError
        port = ["-p", str(url.port)] if url.port else []
    except ValueError:
        raise SandboxUnavailable("Write the Docker daemon's address as ssh://USER@HOST:PORT.") from None
    user = ["-l", unquote(url.username)] if url.username else []
    daemon = [f"--host=unix://{url.path}"] if url.path.strip("/") else []
    remote = shlex.join(["docker", *daemon, "system", "dial-stdio"])
    return Relay(
        ["ssh", "-T", "-o", f"ConnectTimeout={CONNECT_SECONDS}", *user, *port, "--", url.hostname, remote]
    )
