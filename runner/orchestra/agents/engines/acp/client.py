"""Answers what an ACP agent asks of its client, without a person and inside the sandbox."""

import asyncio
import io
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from acp import RequestError, schema

from orchestra.agents.engines.acp.terminals import Terminals
from orchestra.agents.engines.engine import Launch
from orchestra.core.errors import ToolError
from orchestra.core.text import encodable
from orchestra_sandbox.errors import SandboxError

CAPABILITIES = schema.ClientCapabilities(
    fs=schema.FileSystemCapabilities(read_text_file=True, write_text_file=True), terminal=True
)
MAX_ANSWER_LENGTH = 100_000
MAX_FILE_TEXT_LENGTH = 4_000_000
# Agents also report their own start-up as tool calls, but not as these kinds.
_ACTIONS = ("edit", "delete", "move", "execute")


class Client:
    """The SDK's `Client` for one run of an agent. `stop` ends that run, with what the agent did wrong."""

    def __init__(self, launch: Launch, stop: Callable[[str], None]) -> None:
        self.said = ""
        """The end of what the agent has said since its last tool call."""
        self.session: str | None = None
        """The session that has been given the task. Updates before that only repeat its history."""
        self.terminals = Terminals(launch.sandbox)
        self._launch = launch
        self._stop = stop
        self._reading = asyncio.Lock()

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        if session_id != self.session:
            return
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self.said = (self.said + encodable(text))[-MAX_ANSWER_LENGTH:]
            case schema.ToolCallStart(kind=kind):
                self.said = ""
                self._may_act(kind)

    async def request_permission(
        self, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        """Allow it, since the sandbox is the boundary. "Always" comes second: agents save that in the clone."""
        kinds = ("allow_once", "allow_always") if self._may_act(tool_call.kind) else ()
        for option in (option for kind in kinds for option in options if option.kind == kind):
            chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
            return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def read_text_file(
        self, path: str, line: int | None, limit: int | None, **_: Any
    ) -> schema.ReadTextFileResponse:
        # One at a time, so that many open requests do not each hold a whole file.
        async with self._reading:
            with _as_request_error(path):
                data = await self._launch.sandbox.read(path)
        try:
            lines = io.StringIO(data.decode(), newline="\n")
        except UnicodeDecodeError:
            # With replacement characters, an agent that wrote the text back would damage the file.
            raise RequestError(-32603, f"{path} is not UTF-8 text.") from None
        first = min(max((line or 1) - 1, 0), len(data))
        last = None if limit is None else first + min(limit, len(data))
        content = "".join(itertools.islice(lines, first, last))
        if len(content) > MAX_FILE_TEXT_LENGTH:
            raise RequestError(
                -32603, f"That is over {MAX_FILE_TEXT_LENGTH:,} characters. Ask for fewer lines."
            )
        return schema.ReadTextFileResponse(content=content)

    async def write_text_file(self, path: str, content: str, **_: Any) -> schema.WriteTextFileResponse:
        if not self._may_act("edit"):
            raise RequestError.request_cancelled()
        with _as_request_error(path):
            await self._launch.sandbox.write(path, encodable(content).encode())
        return schema.WriteTextFileResponse()

    async def create_terminal(
        self,
        command: str,
        args: list[str] | None,
        env: list[schema.EnvVariable] | None,
        cwd: str | None,
        output_byte_limit: int | None,
        **_: Any,
    ) -> schema.CreateTerminalResponse:
        variables = {variable.name: variable.value for variable in env or ()}
        name = self.terminals.create(command, args or (), variables, cwd, output_byte_limit)
        return schema.CreateTerminalResponse(terminal_id=name)

    async def terminal_output(self, terminal_id: str, **_: Any) -> schema.TerminalOutputResponse:
        terminal = self.terminals.find(terminal_id)
        status = schema.TerminalExitStatus(**_status(terminal.exit_code)) if terminal.has_ended else None
        return schema.TerminalOutputResponse(
            output=terminal.output, truncated=terminal.truncated, exit_status=status
        )

    async def wait_for_terminal_exit(self, terminal_id: str, **_: Any) -> schema.WaitForTerminalExitResponse:
        terminal = self.terminals.find(terminal_id)
        await terminal.wait()
        return schema.WaitForTerminalExitResponse(**_status(terminal.exit_code))

    async def kill_terminal(self, terminal_id: str, **_: Any) -> None:
        await self.terminals.find(terminal_id).kill()

    async def release_terminal(self, terminal_id: str, **_: Any) -> None:
        await self.terminals.release(terminal_id)

    def _may_act(self, kind: str | None) -> bool:
        """Return whether a tool call can be the work of the gateway's model. If not, stop the agent."""
        if kind not in _ACTIONS or self._launch.calls():
            return True
        self._stop(
            "began to work without calling the gateway, so its model would be outside the budget."
            " Point it at $GATEWAY_URL with `acp.env` or `acp.files`"
        )
        return False


def _status(exit_code: int | None) -> dict[str, Any]:
    return {"signal": "SIGKILL"} if exit_code is None else {"exit_code": exit_code}


@contextmanager
def _as_request_error(path: str) -> Iterator[None]:
    try:
        yield
    except (ToolError, SandboxError) as error:
        # Agents tell a new file from a failure by this code.
        if "No such file" in str(error):
            raise RequestError.resource_not_found(path) from None
        raise RequestError(-32603, str(error)) from None
