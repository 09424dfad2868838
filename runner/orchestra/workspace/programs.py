"""Runs programs that the runner talks to, such as engines, in a live sandbox."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from orchestra.core.concurrency import background
from orchestra.core.engines import EngineInfo
from orchestra.core.errors import ToolError
from orchestra.core.programs import Digest, Exit, FileGrowth, Process, is_below
from orchestra.core.secrets import Redactor
from orchestra.environment.engines.installed import program_path
from orchestra.workspace.builder import Builder
from orchestra.workspace.live_sandbox import LiveSandbox
from orchestra_sandbox.console import Console
from orchestra_sandbox.errors import OperationFailed

MAX_COPIED_BYTES = 256 * 2**20
_AWAIT_SECONDS = 5
_STOP_SECONDS = 10
_ERROR_BYTES = 2000
_UNREAD_CHUNKS = 16
_MALFORMED = "The sandbox sent a malformed result."


class SandboxPrograms:
    """A `ProgramHost` for one live sandbox."""

    def __init__(self, live: LiveSandbox, builder: Builder, workspace: str, variables: Mapping[str, str]):
        paths = live.sandbox.paths
        self.workdir, self.home, self.scratch = paths.workdir, paths.home, paths.scratch
        self.variables = variables
        self._live = live
        self._sandbox = live.sandbox
        self._builder = builder
        self._workspace = workspace

    @classmethod
    async def of(cls, live: LiveSandbox, builder: Builder, workspace: str) -> Self:
        own = await live.sandbox.call("console.variables")
        variables = {name: str(value) for name, value in own.items()} | live.sandbox.env
        return cls(live, builder, workspace, variables)

    @property
    def alive(self) -> bool:
        return self._sandbox.alive

    def program(self, engine: EngineInfo) -> str:
        return program_path(engine, self._sandbox.kind)

    @asynccontextmanager
    async def start(self, arguments: Sequence[str], env: Mapping[str, str]) -> AsyncIterator[Process]:
        console = await Console.execute(self._sandbox, arguments, env)
        process = _Process(console, self._builder.redact)
        try:
            yield process
        finally:
            process.attached.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(console.stop(), _STOP_SECONDS)
            await asyncio.gather(process.attached, return_exceptions=True)

    @asynccontextmanager
    async def forward(self, connect: Callable[[], socket.socket]) -> AsyncIterator[int]:
        name, forwarded = f"{secrets.token_hex(8)}.invalid", self._sandbox.network.forwarded
        port: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()

        async def receive(data: bytes) -> None:
            if not port.done():
                port.set_result(data)

        forwarded[name] = connect
        try:
            async with background() as start:
                call = start(self._sandbox.call("tunnels.forward", {"name": name}, receive=receive, limit=5))
                either: list[asyncio.Future[Any]] = [call, port]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if call.done() or not port.result().isdigit():
                    raise (call.done() and call.exception()) or ToolError(_MALFORMED)
                yield int(port.result())
        finally:
            del forwarded[name]

    async def read(self, path: str) -> bytes:
        try:
            return await self._sandbox.read(path)
        except OperationFailed as error:
            raise ToolError(self._builder.redact(str(error))) from None

    async def write(self, path: str, data: bytes) -> None:
        await self._sandbox.write(path, data)

    async def empty(self, folder: str) -> None:
        await self._sandbox.call("copies.empty", {"folder": folder})

    async def changes(
        self, folder: str, patterns: Sequence[str], known: Mapping[str, Digest], awaited: Sequence[str]
    ) -> dict[str, FileGrowth]:
        arguments = {"folder": folder, "patterns": list(patterns), "known": dict(known)}
        limits = {"awaited": list(awaited), "seconds": _AWAIT_SECONDS, "limit": MAX_COPIED_BYTES}
        result, data = await self._sandbox.collect(
            "copies.changes", arguments | limits, limit=MAX_COPIED_BYTES
        )
        files, changes, start = result.get("files"), {}, 0
        for entry in files if isinstance(files, list) else [None]:
            match entry:
                case [str(path), bool(continues), int(sent), int(size), int(checksum)] if is_below(path):
                    changes[path] = FileGrowth(data[start : start + sent], continues, (size, checksum))
                    start += sent
                case _:
                    raise ToolError(_MALFORMED)
        return changes

    def refusals(self) -> list[str]:
        return self._builder.refusal_notices(self._live, self._workspace)


class _Process:
    def __init__(self, console: Console, redact: Redactor) -> None:
        self._redact = redact
        self._input: asyncio.Queue[bytes] = asyncio.Queue()
        self._output: asyncio.Queue[bytes] = asyncio.Queue(_UNREAD_CHUNKS)
        self._errors = b""
        self._has_room = asyncio.Event()
        self.attached = asyncio.create_task(console.attach(self._feed(), self._output.put, self._keep_errors))
        self.attached.add_done_callback(lambda _: self._has_room.set())

    async def write(self, data: bytes) -> None:
        # It waits while the program is not reading, so that unsent input cannot fill the host's memory.
        while self._input.qsize() >= _UNREAD_CHUNKS and not self.attached.done():
            self._has_room.clear()
            await self._has_room.wait()
        if data and not self.attached.done():
            self._input.put_nowait(data)

    def close_input(self) -> None:
        self._input.put_nowait(b"")

    async def read(self) -> bytes:
        while self._output.empty() and not self.attached.done():
            getting = asyncio.create_task(self._output.get())
            try:
                await asyncio.wait([getting, self.attached], return_when=asyncio.FIRST_COMPLETED)
            finally:
                getting.cancel()
            if getting.done():
                return getting.result()
        return b"" if self._output.empty() else self._output.get_nowait()

    async def wait(self) -> Exit:
        while await self.read():
            pass
        ended = await self.attached
        errors = self._redact(self._errors.decode(errors="replace"))[-_ERROR_BYTES:]
        return Exit(ended.exit_code, f"{errors}\n{ended.cause}".strip())

    async def _feed(self) -> AsyncIterator[bytes]:
        while data := await self._input.get():
            self._has_room.set()
            yield data

    async def _keep_errors(self, data: bytes) -> None:
        # More is kept than is shown, so that a secret which the cut would split is still found.
        self._errors = (self._errors + data)[-4 * _ERROR_BYTES - self._redact.longest :]
