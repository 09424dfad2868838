"""The commands that an ACP agent asks its client to run. They run in the sandbox, like the agent itself."""

import asyncio
import itertools
import shlex
from collections.abc import Mapping, Sequence

from acp import RequestError

from orchestra.agents.engines.acp.start import in_shell
from orchestra.core.errors import OrchestraError
from orchestra.core.programs import ProgramHost
from orchestra_sandbox.errors import SandboxError

MAX_TERMINALS = 32
MAX_OUTPUT_BYTES = 2**20
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class AgentTerminal:
    """One command, and the end of its output."""

    def __init__(self, sandbox: ProgramHost, line: str, env: Mapping[str, str], limit: int) -> None:
        self.truncated = False
        self.exit_code: int | None = None
        """None while it runs, and if it was killed."""
        self._output = bytearray()
        self._limit = limit
        self._running = asyncio.create_task(self._run(sandbox, line, env))

    @property
    def output(self) -> str:
        kept = self._output.lstrip(_CONTINUATION_BYTES) if self.truncated else self._output
        return kept.decode(errors="replace")

    @property
    def has_ended(self) -> bool:
        return self._running.done()

    async def wait(self) -> None:
        await asyncio.wait([self._running])

    async def kill(self) -> None:
        self._running.cancel()
        await self.wait()

    async def _run(self, sandbox: ProgramHost, line: str, env: Mapping[str, str]) -> None:
        try:
            async with sandbox.start(in_shell(line), {**sandbox.variables, **env}) as process:
                while chunk := await process.read():
                    self._keep(chunk)
                self.exit_code = (await process.wait()).code
        except (OrchestraError, SandboxError) as error:
            self._keep(str(error).encode())
            self.exit_code = 1

    def _keep(self, chunk: bytes) -> None:
        self._output += chunk
        if (excess := len(self._output) - self._limit) > 0:
            del self._output[:excess]
            self.truncated = True


class Terminals:
    """The terminals that an agent has created and not yet released."""

    def __init__(self, sandbox: ProgramHost) -> None:
        self._sandbox = sandbox
        self._open: dict[str, AgentTerminal] = {}
        self._numbers = itertools.count(1)

    def create(
        self,
        command: str,
        arguments: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        limit: int | None,
    ) -> str:
        """Start a command, and return its terminal's id. Without arguments, `command` is a shell line."""
        if len(self._open) >= MAX_TERMINALS:
            raise RequestError(-32603, f"{MAX_TERMINALS} terminals are open. Release one first.")
        steps = [
            "exec </dev/null 2>&1",
            f"cd -- {shlex.quote(cwd or '.')} || exit",
            shlex.join([command, *arguments]) if arguments else command,
        ]
        kept = MAX_OUTPUT_BYTES if limit is None else min(limit, MAX_OUTPUT_BYTES)
        name = f"terminal-{next(self._numbers)}"
        self._open[name] = AgentTerminal(self._sandbox, "\n".join(steps), env, kept)
        return name

    def find(self, name: str) -> AgentTerminal:
        if name not in self._open:
            raise RequestError.resource_not_found(name)
        return self._open[name]

    async def release(self, name: str) -> None:
        await self.find(name).kill()
        self._open.pop(name, None)

    async def close(self) -> None:
        """Kill every command that still runs."""
        await asyncio.gather(*(terminal.kill() for terminal in self._open.values()))
