"""Connects to an MCP server. Importing this module loads the SDK, which takes a second or two."""

import asyncio
import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from importlib.metadata import version
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from orchestra.core.errors import RunFailed, ToolError
from orchestra.core.ollama_host import is_local
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert, one_line
from orchestra.tools.mcp_settings import ServerSettings

MAX_PAGES = 100
# The SDK's own limit is 1 MiB, which one screenshot passes.
MAX_EVENT_BYTES = 32 * 2**20
# A launcher such as npx or uvx may have to download the server first.
MIN_START_SECONDS = 120.0
_SHOWN_LOG_LENGTH = 1_500
_CLOSE_SECONDS = 10
# The SDK ends a server's process group only if the server is slow to exit. This ends the
# group in every case, and with it any child that would hold a dead server's output open.
_LAUNCH = '"$@"; echo "[exit code $?]" >&2; kill -s KILL -- -$$'

# Without a handler, Python prints the SDK's tracebacks across the progress display.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class Connection:
    """One connection to an MCP server.

    The SDK's client must be entered and left by the same task, so a separate task holds it open.
    """

    def __init__(self, settings: ServerSettings, redact: Redactor) -> None:
        self._settings = settings
        self._redact = redact
        self._log: TextIO = tempfile.TemporaryFile("w")  # noqa: SIM115
        self._refusal = ""
        self._may_be_sse = False
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._ending = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._failure = ""
        self._holder = asyncio.create_task(self._hold())

    @property
    def ended(self) -> bool:
        return self._ending.is_set()

    async def list_tools(self) -> list[types.Tool]:
        client = await self._opened()
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            try:
                page = await client.list_tools(cursor=cursor)
            except Exception as error:
                raise RunFailed(self._report(f"did not list its tools: {_cause(error)}")) from error
            tools += page.tools
            if not (cursor := page.next_cursor):
                return tools
        raise RunFailed(self._report(f"lists its tools on more than {MAX_PAGES} pages."))

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        """Call a tool. A call is never retried, since the server may have acted on it."""
        client = await self._opened()
        self._refusal = ""
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await client.call_tool(tool, dict(arguments))
        except (TimeoutError, RequestTimeoutError):
            late = f"did not answer within {self._settings.timeout:g} s. The call may still take effect."
            raise ToolError(f"The MCP server `{self._settings.name}` {late}") from None
        except (ConnectionClosedError, SessionNotFoundError):
            self._end()
            lost = "stopped, perhaps after acting on this call. The next call connects to it afresh."
            raise ToolError(self._report(lost)) from None
        except Exception as error:
            cause = f"{_cause(error)} {self._refusal}".strip()
            raise ToolError(f"The MCP server `{self._settings.name}` failed this call: {cause}") from error

    async def close(self) -> None:
        self._end()
        await asyncio.wait([self._holder])
        self._log.close()

    def _end(self) -> None:
        self._ending.set()
        self._scope.deadline = anyio.current_time() + (_CLOSE_SECONDS if self._client else 0)

    async def _opened(self) -> Client:
        await self._settled.wait()
        if not self._client:
            raise RunFailed(self._failure)
        return self._client

    async def _hold(self) -> None:
        seconds = max(MIN_START_SECONDS, self._settings.timeout)
        cause = f"no answer within {seconds:g} s."
        try:
            # Only anyio's own cancellation lets the SDK finish stopping the server.
            with self._scope:
                self._scope.deadline = min(self._scope.deadline, anyio.current_time() + seconds)
                async with AsyncExitStack() as stack:
                    self._client = await self._connect(stack, seconds)
                    self._scope.deadline = float("inf")
                    self._settled.set()
                    await self._ending.wait()
        except Exception as error:
            cause = _cause(error)
        finally:
            verb = (
                f"did not start in {self._settings.folder}" if self._settings.command else "cannot be reached"
            )
            self._failure = self._report(f"{verb}: {cause}")
            self._ending.set()
            self._settled.set()

    async def _connect(self, stack: AsyncExitStack, seconds: float) -> Client:
        server = self._settings
        if server.command:
            arguments = ["-c", _LAUNCH, "sh", *server.command]
            program = StdioServerParameters(
                command="/bin/sh", args=arguments, env=server.env, cwd=server.folder
            )
            return await stack.enter_async_context(_client(stdio_client(program, errlog=self._log), seconds))
        http = await stack.enter_async_context(self._http())
        transport = streamable_http_client(server.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES)
        try:
            return await stack.enter_async_context(_client(transport, seconds))
        except Exception:
            if self._may_be_sse:
                # The specification's way to reach a server of the older HTTP+SSE transport. If that fails
                # too, the first refusal is the one to report.
                older = sse_client(
                    server.url, httpx_client_factory=self._http, max_sse_event_size=MAX_EVENT_BYTES
                )
                with suppress(Exception):
                    return await stack.enter_async_context(_client(older, seconds))
            raise

    def _http(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        """Return an HTTP client. It ignores the SSE transport's defaults, whose timeout would end an idle
        stream.
        """
        return httpx2.AsyncClient(
            headers=self._settings.headers,
            timeout=httpx2.Timeout(30, read=None),
            trust_env=not is_local(self._settings.url),
            event_hooks={"response": [self._note_refusal]},
        )

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """Remember an HTTP error's status, because the SDK reports them all in the same words."""
        if response.request.method == "POST":
            self._may_be_sse = response.status_code in (400, 404, 405)
            remedy = "Check its `headers`." if response.status_code in (401, 403) else "Check its `url`."
            self._refusal = f"(HTTP {response.status_code}). {remedy}" if response.is_error else ""

    def _report(self, what: str) -> str:
        """Return an error message about the server, with the end of its error output."""
        length = _SHOWN_LOG_LENGTH + self._redact.longest
        start = max(0, os.fstat(self._log.fileno()).st_size - length)
        log = os.pread(self._log.fileno(), length, start).decode(errors="replace")
        # A first line that the cut went through may hold the rest of a secret.
        log = inert(self._redact(log).partition("\n")[2] if start else self._redact(log)).strip()
        text = self._redact(f"The MCP server `{self._settings.name}` {what} {self._refusal}".strip())
        return f"{text}\nThe end of its error output:\n{log}" if log else text


def _client(transport: Any, seconds: float) -> Client:
    about = types.Implementation(name="orchestra", version=version("orchestra-run"))
    # A result that departs from the server's own output schema is still of use to a model.
    return Client(transport, read_timeout_seconds=seconds, client_info=about, validate_tool_results=False)


def _cause(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, MCPError) and error.__cause__:
        return _cause(error.__cause__)
    return one_line(str(error) or type(error).__name__, 2_000)
