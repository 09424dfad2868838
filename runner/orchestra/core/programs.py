"""The interface of a sandbox in which the runner starts a program and talks to it."""

import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from orchestra.core.engines import EngineInfo

Digest = tuple[int, int]
"""A file's size and CRC-32."""


@dataclass(frozen=True)
class Exit:
    """How a program ended."""

    code: int
    """128 + N when signal N ended it."""
    errors: str
    """The end of its error output, redacted, and the limit that it was stopped for passing, if any."""


@dataclass(frozen=True)
class FileGrowth:
    """What a file has gained since it had a known digest."""

    data: bytes
    continues: bool
    """Whether `data` follows the known content. Otherwise it is the whole file."""
    digest: Digest


def is_below(path: str) -> bool:
    """Return whether a path stays inside the folder that it is joined to."""
    return bool(path) and not path.startswith("/") and ".." not in path.split("/")


class Process(Protocol):
    """A running program."""

    async def write(self, data: bytes) -> None:
        """Send to its input."""

    def close_input(self) -> None: ...

    async def read(self) -> bytes:
        """Return the next part of its output, not redacted, or nothing once it has ended."""

    async def wait(self) -> Exit:
        """Wait for its end, and drop the output that is not read yet."""


class ProgramHost(Protocol):
    """One sandbox. Unlike a workspace, it is not replaced: once it has died, every call raises."""

    workdir: str
    home: str
    scratch: str
    variables: Mapping[str, str]
    """The variables that commands get: the image's, the project's and the proxy's."""

    @property
    def alive(self) -> bool: ...

    def program(self, engine: EngineInfo) -> str:
        """Return the path of the engine's installed program."""

    def start(self, arguments: Sequence[str], env: Mapping[str, str]) -> AbstractAsyncContextManager[Process]:
        """Start a program in `workdir`, with only the variables in `env`. Leaving the block kills it."""

    def forward(self, connect: Callable[[], socket.socket]) -> AbstractAsyncContextManager[int]:
        """Open a port on the sandbox's loopback, and join each connection to a socket from `connect`."""

    async def read(self, path: str) -> bytes: ...

    async def write(self, path: str, data: bytes) -> None: ...

    async def empty(self, folder: str) -> None:
        """Make a folder that holds nothing."""

    async def changes(
        self, folder: str, patterns: Sequence[str], known: Mapping[str, Digest], awaited: Sequence[str]
    ) -> dict[str, FileGrowth]:
        """Return every file in `folder` that matches a pattern or is in a folder that does, by relative path.

        It first waits, briefly, until each text in `awaited` is in one of them.
        """

    def refusals(self) -> list[str]:
        """Record the connections that were refused since the last call, and return what to tell the agent."""
