"""Servers that run beside a Docker sandbox, on its own loopback. Everything here blocks."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig

from orchestra_sandbox.backends.daemon import connect, explained
from orchestra_sandbox.errors import SandboxUnavailable
from orchestra_sandbox.images import Progress, describe, obtain
from orchestra_sandbox.owner import OWNER_LABEL, current_owner

READY_SECONDS = 120
_LOG_BYTES = 2000
# What the official database images need to prepare their folders as root, and then to stop being root.
_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"]
# Runs in the sandbox. PostgreSQL listens a moment before it lets anyone in, and says so with code 57P03.
_AWAIT_PORT = r"""
import socket, sys, time
port, deadline = int(sys.argv[1]), time.monotonic() + 1
while time.monotonic() < deadline:
    try:
        with socket.create_connection(("127.0.0.1", port), 1) as peer:
            if port != 5432:
                sys.exit(0)
            peer.sendall(b"\0\0\0\x17\0\3\0\0user\0postgres\0\0")
            if b"C57P03" not in peer.recv(999):
                sys.exit(0)
    except OSError:
        pass
    time.sleep(0.02)
sys.exit(1)
"""


@dataclass(frozen=True)
class Sidecar:
    name: str
    image: str
    env: Mapping[str, str]
    command: Sequence[str]
    port: int | None
    """None waits for the port that the image exposes, if there is just one."""


class _Log(threading.Thread):
    """The end of a container's output. The thread ends when the container does."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        super().__init__(daemon=True)
        self._chunks, self._tail = chunks, b""

    def run(self) -> None:
        with suppress(DockerException, OSError):
            for chunk in self._chunks:
                self._tail = (self._tail + chunk)[-_LOG_BYTES:]

    def __str__(self) -> str:
        return self._tail.decode(errors="replace").strip()


class Sidecars:
    """One sandbox's services. They share its process namespace, so the kernel ends them when it ends."""

    def __init__(self, sandbox_id: str) -> None:
        self._api = connect().api
        self._sandbox_id = sandbox_id
        self.container_ids: list[str] = []

    def start(self, sidecars: Sequence[Sidecar], progress: Progress) -> None:
        """Start the services, and return once every port answers."""
        started = []
        for sidecar in sidecars:
            image = obtain(self._api, sidecar.image, progress)
            progress(f"Starting {sidecar.name} ({sidecar.image})")
            with explained(f"start the service {sidecar.name}"):
                started.append((sidecar, sidecar.port or self._only_port(image), self._run(sidecar, image)))
        for sidecar, port, log in started:
            if port:
                with explained(f"wait for the service {sidecar.name}"):
                    self._await(sidecar, port, log)

    def close(self) -> None:
        """Remove the services. One that cannot be removed now ends with its sandbox, or is swept up later."""
        while self.container_ids:
            container = self.container_ids.pop()
            with suppress(DockerException, OSError), suppress(NotFound):
                try:
                    self._api.remove_container(container, force=True, v=True)
                except APIError:
                    self._api.wait(container, timeout=60, condition="removed")
        self._api.close()

    def _only_port(self, image: str) -> int | None:
        exposed = (describe(self._api, image).get("Config") or {}).get("ExposedPorts") or {}
        ports = [int(port.removesuffix("/tcp")) for port in exposed if port.endswith("/tcp")]
        return ports[0] if len(ports) == 1 else None

    def _run(self, sidecar: Sidecar, image: str) -> _Log:
        containment = self._api.create_host_config(
            auto_remove=True,
            network_mode=f"container:{self._sandbox_id}",
            pid_mode=f"container:{self._sandbox_id}",
            cap_drop=["ALL"],
            cap_add=_CAPABILITIES,
            security_opt=["no-new-privileges"],
            mem_limit="2g",
            memswap_limit="2g",
            cpu_shares=512,
            pids_limit=1024,
            shm_size="256m",
            log_config=LogConfig(type="none"),
        )
        container = self._api.create_container(
            image,
            command=list(sidecar.command) or None,
            environment=dict(sidecar.env),
            labels={OWNER_LABEL: current_owner()},
            healthcheck={"test": ["NONE"]},
            use_config_proxy=False,
            host_config=containment,
        )["Id"]
        self.container_ids.append(container)
        log = _Log(self._api.attach(container, stream=True))
        log.start()
        self._api.start(container)
        return log

    def _await(self, sidecar: Sidecar, port: int, log: _Log) -> None:
        deadline = time.monotonic() + READY_SECONDS
        while not self._answers(port):
            if not log.is_alive():
                cause = f"ended before it listened on port {port}"
            elif time.monotonic() > deadline:
                cause = f"did not listen on port {port} within {READY_SECONDS} seconds"
            else:
                continue
            raise SandboxUnavailable(
                f"The service {sidecar.name} {cause}. Check its `port`, `env` and `command`. It said:\n{log}"
            )

    def _answers(self, port: int) -> bool:
        command = ["python3", "-I", "-S", "-c", _AWAIT_PORT, str(port)]
        attempt = self._api.exec_create(self._sandbox_id, command)["Id"]
        self._api.exec_start(attempt)
        return bool(self._api.exec_inspect(attempt)["ExitCode"] == 0)
