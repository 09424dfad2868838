"""The interface of a workspace: a clone of the repository in a sandbox."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from orchestra.core.browsing import Browser, Download
from orchestra.core.programs import ProgramHost


@dataclass(frozen=True)
class CommandResult:
    """How a command in a workspace ended, and what it printed."""

    exit_code: int | None
    """None when the command was killed at its timeout, or is still running."""
    output: str
    """Both streams, in order, with secrets redacted. Past the limit, the middle is replaced by a marker."""
    seconds: float = 0.0
    full_output_path: str | None = None
    """Where the output was cut: a file in the sandbox, outside the clone, that holds more of it."""
    job: int | None = None
    """The number to `wait` for, if the command is still running."""


class Workspace(Protocol):
    """A clone of the repository in a sandbox, in which tools and checks run.

    The sandbox starts on first use. If it dies, a new one is started from the last checkpoint.

    Paths are relative to the clone's root, or absolute in the sandbox. A missing file, a folder, a file over
    the limit or a sandbox that died during the call is a `ToolError`; a failed start or setup is `RunFailed`.
    """

    @property
    def name(self) -> str: ...

    @property
    def head(self) -> str:
        """The last checkpoint, or the commit that the workspace was opened at."""

    async def start(self) -> None:
        """Start the sandbox and run the setup now. It is safe to call repeatedly and concurrently."""

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        output_limit: int = 30_000,
        as_job: bool = False,
    ) -> CommandResult:
        """Run a shell command in the clone's root. At the timeout it is killed or, with `as_job`, left running."""

    async def wait(
        self, job: int, *, timeout: float, kill: bool = False, output_limit: int = 30_000
    ) -> CommandResult:
        """Wait for a command that was left running, or kill it. The output is what is new."""

    async def stop_jobs(self) -> None:
        """Kill every command that was left running."""

    async def run_check(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        output_limit: int = 30_000,
    ) -> CommandResult:
        """Run a command like `run`, but keep whatever it creates or modifies out of the checkpoints."""

    async def by_products(self) -> list[str]:
        """Return the untracked, unignored files that commands have created in a workspace for checks."""

    async def read(self, path: str, *, limit: int = 16 * 2**20) -> bytes:
        """Return the file's exact bytes, not redacted."""

    async def write(self, path: str, data: bytes) -> None:
        """Write a file, creating missing folders. An existing file keeps its mode."""

    def browser(self, user: str) -> AbstractAsyncContextManager[Browser]:
        """Lend `user` their own browser on the sandbox's network. Its page lasts as long as the sandbox."""

    def programs(self) -> AbstractAsyncContextManager[ProgramHost]:
        """Lend the current sandbox, in which to run a program that the runner talks to."""

    async def close_browsers(self) -> None:
        """End the browsers, and the apps that were started through them."""

    async def download(self, url: str) -> Download:
        """Fetch an address from inside the sandbox, and so under its network policy."""

    async def checkpoint(self, *, thorough: bool = False) -> str | None:
        """Commit the files, and return the commit once it is safe on the host. None if nothing changed.

        `thorough` ignores cached file times, and is for the last checkpoint of a run.
        """

    async def restore(self, commit: str) -> None:
        """Reset the files and `head` to a commit that the host holds."""

    def left_out(self) -> Mapping[str, str]:
        """Return the agent's files that are in the sandbox but not in the last checkpoint, each with the cause."""

    def take_notices(self) -> list[str]:
        """Return and clear what the agent has yet to be told, such as a refused connection."""

    async def close(self) -> None:
        """Free the sandbox. Using the workspace again starts a new one, from `head`."""


class Workspaces(Protocol):
    """Opens a run's workspaces."""

    @property
    def setup_failures(self) -> Mapping[str, str]:
        """The error of each setup command that has failed on the base, where that did not stop the run."""

    def open(self, name: str, commit: str, *, for_checks: bool = False) -> Workspace:
        """Return a workspace with the files of `commit`, in a sandbox of its own. Nothing starts yet.

        With `for_checks`, dependencies are installed as `commit` declares them, and a setup that fails there
        raises `SetupFailed`.
        """
