"""The connection to a Docker daemon. Everything here blocks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
from docker.errors import APIError, DockerException

from orchestra_sandbox.backends.logins import tolerate_helpers
from orchestra_sandbox.backends.ssh import Relay, relay_to
from orchestra_sandbox.errors import SandboxUnavailable

# Saving a large snapshot takes minutes, and the daemon says nothing until it is done.
REQUEST_SECONDS = 900
GREETING_SECONDS = 15


def connect() -> docker.DockerClient:
    """Return a client for the daemon that `docker` itself would use. Close it afterwards."""
    address, relay = "", None
    try:
        address = os.environ.get("DOCKER_HOST") or _address_in_context()
        relay = relay_to(address) if address.startswith("ssh://") else None
        environment = {"DOCKER_HOST": relay.address} if relay else None
        client = docker.from_env(timeout=GREETING_SECONDS, environment=environment)
    except (DockerException, OSError, ValueError) as error:
        raise SandboxUnavailable(_diagnosis(error, address, relay)) from error
    tolerate_helpers(client.api)
    client.api.timeout = REQUEST_SECONDS
    return client


def _address_in_context() -> str:
    contexts: Any = docker.ContextAPI
    return str(contexts.kwargs_from_context(environment=os.environ).get("base_url") or "")


def _diagnosis(error: BaseException, address: str, relay: Relay | None) -> str:
    denied = "Permission denied" in str(error)
    while earlier := error.__cause__ or error.__context__:
        error = earlier
    if relay:
        return (
            f"No Docker daemon answers at {address} ({relay.last_error() or error}). "
            "`docker version` must work there without asking for a password or about the host's key."
        )
    if denied:
        return "This user may not use the Docker daemon: join the `docker` group, or use rootless Docker."
    where = f" at {address}" if address else ""
    return (
        f"No Docker daemon answers{where} ({error}): start Docker, or point DOCKER_HOST at a running daemon."
    )


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the SDK's failures into one sentence."""
    try:
        yield
    except (DockerException, OSError) as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise SandboxUnavailable(f"Docker could not {action}: {cause}") from error
