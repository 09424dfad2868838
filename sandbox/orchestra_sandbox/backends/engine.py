"""The connection to a Docker engine. Everything here blocks."""

from collections.abc import Iterator
from contextlib import contextmanager

import docker
from docker.errors import APIError, DockerException

from orchestra_sandbox.errors import SandboxUnavailable

# Saving a large snapshot takes minutes, and the engine says nothing until it is done.
REQUEST_SECONDS = 900
GREETING_SECONDS = 15


def connect() -> docker.DockerClient:
    """A client for the engine that `docker` itself would use. Close it afterwards."""
    try:
        client = docker.from_env(timeout=GREETING_SECONDS)
    except (DockerException, OSError) as error:
        if "Permission denied" in str(error):
            raise SandboxUnavailable(
                "This user may not use the Docker engine: join the `docker` group, or use rootless Docker."
            ) from error
        raise SandboxUnavailable(
            "No Docker engine answers: start Docker, or point DOCKER_HOST at a running engine."
        ) from error
    client.api.timeout = REQUEST_SECONDS
    return client


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the SDK's failures into one sentence."""
    try:
        yield
    except (DockerException, OSError) as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise SandboxUnavailable(f"Docker could not {action}: {cause}") from error
