"""A guest that is a child of this process, with its files in a temporary folder."""

import asyncio
import os
import shutil
import signal
import socket
import stat
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestra_sandbox.backends.machine import DIAGNOSTIC_BYTES
from orchestra_sandbox.errors import SandboxUnavailable
from orchestra_sandbox.owner import current_owner, is_dead
from orchestra_sandbox.spec import Paths

FOLDER_PREFIX = "orchestra-sandbox."
EXIT_SECONDS = 3
NOBODY = 65534


@dataclass
class LocalMachine:
    paths: Paths
    stream: socket.socket
    process: asyncio.subprocess.Process
    folder: Path
    errors: asyncio.Task[bytes]
    container_id: str | None = None

    async def stop(self) -> str:
        # A guest that a command stopped has yet to see its input end, and to end its commands.
        with suppress(ProcessLookupError):
            if self.process.returncode is None:
                os.kill(self.process.pid, signal.SIGCONT)
        try:
            await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                self.process.kill()
        await asyncio.to_thread(remove_folder, self.folder)
        with suppress(TimeoutError):
            return (await asyncio.wait_for(self.errors, EXIT_SECONDS)).decode(errors="replace").strip()
        return ""


def make_folder(*names: str) -> Path:
    try:
        folder = Path(tempfile.mkdtemp(prefix=f"{FOLDER_PREFIX}{current_owner()}.")).resolve()
        for name in names:
            (folder / name).mkdir()
    except OSError as error:
        raise SandboxUnavailable(f"Could not make the sandbox's folder: {error}. Check TMPDIR.") from error
    return folder


async def spawn(
    command: Sequence[str], folder: Path, paths: Paths, env: Mapping[str, str], **identity: Any
) -> LocalMachine:
    """Start the guest as a child process.

    Call this on the event loop's thread: bubblewrap dies with the thread that started it.
    """
    ours, theirs = socket.socketpair()
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=asyncio.subprocess.PIPE,
            cwd="/",
            env=env,
            start_new_session=True,  # Ctrl-C is for the runner, which needs the sandbox to save the work.
            **identity,
        )
    except OSError as error:
        ours.close()
        remove_folder(folder)
        raise SandboxUnavailable(f"Could not start {command[0]}: {error.strerror}.") from error
    finally:
        theirs.close()
    assert process.stderr
    return LocalMachine(paths, ours, process, folder, asyncio.create_task(_tail(process.stderr)))


def remove_folder(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # Some tools, Go's among them, leave folders that their owner may not write to.
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            with suppress(OSError):
                if not child.is_symlink():
                    child.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def sweep_folders() -> list[str]:
    users = {os.geteuid(), NOBODY} if os.geteuid() == 0 else {os.geteuid()}
    removed = []
    for folder in Path(tempfile.gettempdir()).glob(f"{FOLDER_PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            if stat.S_ISDIR(status.st_mode) and status.st_uid in users and is_dead(folder.name.split(".")[1]):
                remove_folder(folder)
                removed.append(str(folder))
    return removed


async def _tail(stream: asyncio.StreamReader) -> bytes:
    tail = b""
    while chunk := await stream.read(2**16):
        tail = (tail + chunk)[-DIAGNOSTIC_BYTES:]
    return tail
