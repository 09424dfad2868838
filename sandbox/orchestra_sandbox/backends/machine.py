"""The interface of what a backend starts."""

import socket
from typing import Protocol

from orchestra_sandbox.spec import Paths

DIAGNOSTIC_BYTES = 2000


class Machine(Protocol):
    """A started Python that waits for the guest's code."""

    paths: Paths
    stream: socket.socket
    """Its standard input and output."""
    container_id: str | None

    async def stop(self) -> str:
        """End it, remove all that it left, and return the end of its standard error."""
