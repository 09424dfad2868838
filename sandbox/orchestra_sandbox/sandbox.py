"""A running sandbox, whatever its backend."""

import asyncio
import json
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from orchestra_sandbox.backends.machine import Machine
from orchestra_sandbox.errors import OperationFailed, SandboxDied, SandboxError
from orchestra_sandbox.guest import frames
from orchestra_sandbox.link import Channel, Link
from orchestra_sandbox.network.proxy import Network

# How long after a command's timeout the guest has to say so.
GRACE_SECONDS = 30.0
UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    # Otherwise a timeout loses what Python had printed.
    "PYTHONUNBUFFERED": "1",
}

Payload = bytes | AsyncIterable[bytes]
Sink = Callable[[bytes], Awaitable[object]]


@dataclass(frozen=True)
class Completed:
    """A finished command, with both output streams in order.

    With nothing omitted, `head + tail` is all of it.
    """

    exit_code: int | None
    """None when the command was killed at its timeout; 128 + N when signal N ended it."""
    head: bytes
    tail: bytes
    omitted: int
    """How many bytes lay between the two."""
    seconds: float
    output_path: str | None
    """A file in the sandbox with the first 16 MiB, if there was more output than fits in `head`."""
    job: int | None = None
    """The number to `wait` for, if the command is still running."""


class Sandbox:
    """A running sandbox. Calls may run side by side, and each raises `SandboxDied` once it is gone."""

    def __init__(self, kind: str, machine: Machine, link: Link, network: Network) -> None:
        self.kind = kind
        self.paths = machine.paths
        self.container_id = machine.container_id
        self.network = network
        self.env = dict(UNATTENDED)
        """Sent with every command, on top of the image's own variables. A snapshot holds none of them."""
        self.search_path = ""
        """The PATH that commands get unless they are given another."""
        self.python = "python3"
        """The interpreter that runs the guest, whichever the project's own is."""
        self.jobs: dict[int, int] = {}
        """The `keep` of each command that has outlasted its timeout, by its job's number."""
        self._machine = machine
        self._link = link
        self._stopping: asyncio.Task[str] | None = None

    @property
    def alive(self) -> bool:
        return self._link.death is None

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        keep: int = 32_000,
        as_job: bool = False,
    ) -> Completed:
        """Run a shell command in `paths.workdir`, keeping `keep` bytes from each end of its output.

        Cancelling kills all that the command started. So does the timeout, unless `as_job` is set.
        """
        arguments = {"command": command, "timeout": timeout, "env": {**self.env, **(env or {})}, "keep": keep}
        done = await self._follow("jobs.run" if as_job else "commands.run", arguments, timeout, keep)
        if done.job:
            self.jobs[done.job] = keep
        return done

    async def wait(self, job: int, *, timeout: float, kill: bool = False) -> Completed:
        """Wait for a command that outlasted its timeout, or kill it. The output is what is new."""
        arguments = {"job": job, "timeout": timeout, "kill": kill}
        return await self._follow("jobs.wait", arguments, timeout, self.jobs.get(job, 0))

    async def _follow(
        self, operation: str, arguments: Mapping[str, object], timeout: float, keep: int
    ) -> Completed:
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout + GRACE_SECONDS):
                result, output = await self.collect(operation, arguments, limit=2 * keep)
        except TimeoutError:
            raise self._protocol_error("it did not end a command at its timeout") from None
        match {"job": None} | result:
            case {
                "exit_code": int() | None as code,
                "omitted": int(omitted),
                "path": str() | None as path,
                "job": int() | None as job,
            }:
                seconds = time.monotonic() - started
                return Completed(code, output[:keep], output[keep:], omitted, seconds, path, job)
        raise self._protocol_error("it sent a malformed result")

    async def read(self, path: str, *, limit: int = 16 * 2**20) -> bytes:
        """Return a regular file's bytes. A relative path starts at `paths.workdir`."""
        _, data = await self.collect("files.read", {"path": path, "limit": limit}, limit=limit)
        return data

    async def write(self, path: str, data: Payload) -> None:
        """Write a file, creating missing folders and keeping an existing file's mode."""
        await self.call("files.write", {"path": path}, send=data)

    async def collect(
        self, operation: str, arguments: Mapping[str, object], *, send: Payload = b"", limit: int
    ) -> tuple[dict[str, Any], bytes]:
        """Make a `call`, and return its result with its whole payload."""
        data = bytearray()

        async def gather(chunk: bytes) -> None:
            data.extend(chunk)

        return await self.call(operation, arguments, send=send, receive=gather, limit=limit), bytes(data)

    async def call(
        self,
        operation: str,
        arguments: Mapping[str, object] | None = None,
        *,
        send: Payload = b"",
        receive: Sink | None = None,
        limit: int = 0,
    ) -> dict[str, Any]:
        """Run one of the guest's operations, streaming `send` to it and at most `limit` bytes to `receive`.

        The result is the guest's word: check its shape before use.
        """
        request = json.dumps([operation, arguments or {}]).encode()
        if len(request) > frames.MAX_PAYLOAD:
            raise OperationFailed(f"The request is over the limit of {frames.MAX_PAYLOAD:,} bytes.", "EFBIG")
        channel = self._link.open(request)
        try:
            if send:
                await _exchange(channel, send, receive, limit)
            else:
                channel.end()
                await _download(channel, receive, limit)
        finally:
            channel.close()
        return self._result(channel.outcome or b"")

    async def commit(self, name: str, labels: Mapping[str, str] | None = None) -> str:
        """Save a Docker sandbox's files as the image `name`, and return the image's id."""
        if not self.container_id:
            raise SandboxError(f"A {self.kind} sandbox cannot be saved as an image.")
        from orchestra_sandbox.backends.docker import commit

        await self.call("commands.forget_output")
        return await asyncio.to_thread(commit, self.container_id, name, labels or {})

    async def close(self) -> str:
        """End every process, remove the files, and return the end of the guest's own error output.

        Call it on a dead sandbox too. It is safe to call again, and finishes even if it is cancelled.
        """
        self._link.end("The sandbox was closed.")
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        return await asyncio.shield(self._stopping)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _stop(self) -> str:
        await self._link.wait_ended()
        return await self._machine.stop()

    def _result(self, outcome: bytes) -> dict[str, Any]:
        try:
            reply = json.loads(outcome)
        except (ValueError, RecursionError):
            reply = None
        match reply:
            case {"result": dict(result)}:
                return result
            case {"error": str(message), "code": str(code)}:
                raise OperationFailed(message[:10_000], code)
        raise self._protocol_error("it sent a malformed result")

    def _protocol_error(self, cause: str) -> SandboxDied:
        reason = f"The sandbox broke the protocol: {cause}."
        self._link.end(reason)
        return SandboxDied(reason)


async def _exchange(channel: Channel, send: Payload, receive: Sink | None, limit: int) -> None:
    """Send and receive at once. The guest may finish without reading everything."""
    try:
        async with asyncio.TaskGroup() as group:
            upload = group.create_task(_upload(channel, send))
            await _download(channel, receive, limit)
            upload.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _upload(channel: Channel, payload: Payload) -> None:
    if isinstance(payload, AsyncIterable):
        async for chunk in payload:
            if channel.outcome is not None:
                break
            await channel.write(chunk)
    else:
        await channel.write(payload)
    channel.end()


async def _download(channel: Channel, receive: Sink | None, limit: int) -> None:
    total = 0
    while chunk := await channel.read():
        total += len(chunk)
        if receive is None or total > limit:
            raise OperationFailed(f"The sandbox sent more than the limit of {limit:,} bytes.", "EFBIG")
        await receive(chunk)
