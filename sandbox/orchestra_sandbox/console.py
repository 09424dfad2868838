"""A program in a sandbox whose input and output belong to a person or to the runner."""

import asyncio
import sys
from collections.abc import AsyncIterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from orchestra_sandbox.errors import SandboxDied, SandboxError
from orchestra_sandbox.sandbox import UNATTENDED, Sandbox, Sink


@dataclass(frozen=True)
class Terminal:
    """The terminal that a program is to believe it is on."""

    name: str
    """The value of TERM."""
    rows: int
    columns: int


@dataclass(frozen=True)
class Ended:
    exit_code: int
    """128 + N when signal N ended the program."""
    cause: str
    """The limit that it was stopped for passing, in the guest's words, or nothing."""


class Console:
    """One running program. It has no timeout, and its output is neither cut nor changed."""

    def __init__(self, sandbox: Sandbox, pid: object) -> None:
        self._sandbox = sandbox
        self._program = {"pid": pid}

    @classmethod
    async def start(
        cls,
        sandbox: Sandbox,
        command: str | None,
        *,
        terminal: Terminal | None = None,
        merged: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Self:
        """Start a shell command in `paths.workdir` or, without one, a shell.

        On a terminal, or with `merged`, its errors are part of its output.
        """
        variables = sandbox.env
        if terminal:
            variables = dict(variables.items() - UNATTENDED.items()) | {"TERM": terminal.name}
        size = terminal and [terminal.rows, terminal.columns]
        arguments = {"command": command, "env": {**(env or {}), **variables}, "size": size, "merged": merged}
        return cls(sandbox, (await sandbox.call("console.start", arguments)).get("pid"))

    @classmethod
    async def execute(cls, sandbox: Sandbox, arguments: Sequence[str], env: Mapping[str, str]) -> Self:
        """Start a program in `paths.workdir`, with no shell and with only the variables in `env`."""
        started = await sandbox.call("console.execute", {"arguments": list(arguments), "env": dict(env)})
        return cls(sandbox, started.get("pid"))

    async def attach(self, stdin: AsyncIterable[bytes], stdout: Sink, stderr: Sink) -> Ended:
        """Carry the program's streams until it ends."""
        call, program = self._sandbox.call, self._program
        try:
            async with asyncio.TaskGroup() as group:
                feeding = group.create_task(call("console.feed", program, send=stdin))
                for name, sink in (("stdout", stdout), ("stderr", stderr)):
                    stream = {**program, "stream": name}
                    group.create_task(call("console.drain", stream, receive=sink, limit=sys.maxsize))
                result = await call("console.wait", program)
                feeding.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        match result:
            case {"exit_code": int(code), "cause": str(cause)} if 0 <= code <= 255:
                return Ended(code, cause[:1000])
        raise SandboxDied("The sandbox broke the protocol: it sent a malformed result.")

    async def resize(self, rows: int, columns: int) -> None:
        await self._request("console.resize", size=[rows, columns])

    async def interrupt(self) -> None:
        """Do what Ctrl-C does, for a program that has no terminal."""
        await self._request("console.interrupt")

    async def stop(self) -> None:
        """End the program and all that it started."""
        await self._request("console.stop")

    async def _request(self, operation: str, **arguments: object) -> None:
        # The program or its sandbox may have just ended, which `attach` reports.
        with suppress(SandboxError):
            await self._sandbox.call(operation, self._program | arguments)
