"""Gives an ACP agent one task: starts it, opens or continues its session, and reads how the task ended."""

import asyncio
import logging
import re
from contextlib import suppress
from typing import Any, cast

import acp
from acp import RequestError, schema
from pydantic import BaseModel, ValidationError

from orchestra.agents.engines.acp.client import CAPABILITIES, Client
from orchestra.agents.engines.acp.start import SESSION_FILE, prepare
from orchestra.agents.engines.acp.transport import LineTransport
from orchestra.agents.engines.engine import EngineFailed, Launch
from orchestra.core.concurrency import background
from orchestra.core.programs import Process
from orchestra.core.text import inert, one_line

START_SECONDS = 120.0
EXIT_SECONDS = 3.0
CANCEL_SECONDS = 1.0
_AUTHENTICATION_REQUIRED = -32000
_NOT_FOUND = 127
_BY_KEY = re.compile(r"api[\W_]?key", re.I)
_UNFINISHED = {
    "max_tokens": "reached its limit on tokens",
    "max_turn_requests": "reached its own limit on model calls",
    "refusal": "refused to go on",
    "cancelled": "cancelled the task itself",
}

# The SDK logs a traceback for each malformed message, which Python would otherwise print.
logging.getLogger("acp").addHandler(logging.NullHandler())


class _Saved(BaseModel):
    """What is kept beside the agent's own state."""

    session: str
    is_working: bool
    """Whether it was saved within a task, when the agent's own files may lack the latest steps."""


class _Stopped(Exception):
    """The task cannot go on. The text says what the agent did, and follows the word "It"."""


async def run_task(launch: Launch) -> str | None:
    """Run the agent on `launch.prompt`, and return its last message. Raises `EngineFailed`."""
    assert launch.agent.acp
    async with launch.sandbox.start(*await prepare(launch, launch.agent.acp)) as process:
        return await _Task(launch, process).run()


class _Task:
    def __init__(self, launch: Launch, process: Process) -> None:
        self._launch = launch
        self._process = process
        self._stopped: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._client = Client(launch, self._stop)
        self._transport = LineTransport(process.read, process.write)
        # The client has only the methods that it announces, which the SDK allows.
        self._agent = acp.connect_to_agent(cast(acp.Client, self._client), self._transport)

    async def run(self) -> str | None:
        try:
            await self._work_or_cancel()
        except (_Stopped, RequestError, ValidationError, ConnectionError) as error:
            raise EngineFailed(await self._explain(error)) from None
        else:
            # Some agents write their state only as they exit.
            self._process.close_input()
            await self._agent.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
            return self._client.said.strip() or None
        finally:
            await self._agent.close()
            await self._client.terminals.close()

    def _stop(self, cause: str) -> None:
        if not self._stopped.done():
            self._stopped.set_result(cause)

    async def _work_or_cancel(self) -> None:
        async with background() as start:
            working = start(self._work())
            either: list[asyncio.Future[Any]] = [working, self._stopped]
            try:
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                # Only the agent can end the commands that it started in sessions of their own.
                if not working.done() and self._client.session:
                    start(self._agent.cancel(session_id=self._client.session))
                    await asyncio.wait([working], timeout=CANCEL_SECONDS)
            if self._stopped.done():
                raise _Stopped(self._stopped.result())
            working.result()

    async def _work(self) -> None:
        try:
            async with asyncio.timeout(START_SECONDS):
                session, context = await self._open()
        except TimeoutError:
            raise _Stopped(
                f"opened no session in {START_SECONDS:g} s. Check that `acp.command` starts it in its ACP mode"
            ) from None
        await self._save(_Saved(session=session, is_working=True))
        text = "\n\n".join(filter(None, [*context, self._launch.prompt]))
        self._client.session = session
        # An agent would take a leading slash for one of its own commands.
        text = f"Message: {text}" if text.lstrip().startswith("/") else text
        block = schema.TextContentBlock(type="text", text=text)
        reason = (await self._agent.prompt(session_id=session, prompt=[block])).stop_reason
        if reason in _UNFINISHED:
            raise _Stopped(_UNFINISHED[reason])
        await self._save(_Saved(session=session, is_working=False))

    async def _open(self) -> tuple[str, list[str]]:
        """Return a session's id, and what it has to be told before the task."""
        about = await self._agent.initialize(
            protocol_version=acp.PROTOCOL_VERSION, client_capabilities=CAPABILITIES
        )
        if about.protocol_version != acp.PROTOCOL_VERSION:
            versions = f"version {about.protocol_version} of the protocol, and Orchestra speaks version"
            raise _Stopped(f"speaks {versions} {acp.PROTOCOL_VERSION}")
        try:
            return await self._session(about)
        except RequestError as error:
            # Any other method would wait for a person, or sign in to a subscription. One with a type needs a terminal.
            by_key = [
                method.id
                for method in about.auth_methods or ()
                if "type" not in method.model_fields_set and _BY_KEY.search(f"{method.id} {method.name}")
            ]
            if error.code != _AUTHENTICATION_REQUIRED or not by_key:
                raise
        for method in by_key:
            with suppress(RequestError):
                await self._agent.authenticate(method_id=method)
                break
        return await self._session(about)

    async def _session(self, about: schema.InitializeResponse) -> tuple[str, list[str]]:
        launch, offered = self._launch, about.agent_capabilities or schema.AgentCapabilities()
        can_resume = offered.session_capabilities and offered.session_capabilities.resume
        if (offered.load_session or can_resume) and (saved := await self._saved()):
            reopen = self._agent.load_session if offered.load_session else self._agent.resume_session
            try:
                await reopen(cwd=launch.sandbox.workdir, session_id=saved.session, mcp_servers=[])
                return saved.session, [launch.recap] if saved.is_working else []
            except RequestError as error:
                if error.code == _AUTHENTICATION_REQUIRED:
                    raise
        opened = await self._agent.new_session(cwd=launch.sandbox.workdir, mcp_servers=[])
        return opened.session_id, [launch.instructions, launch.recap]

    async def _saved(self) -> _Saved | None:
        # Alone, it means that `state` names nothing which the agent wrote.
        if SESSION_FILE in self._launch.saved and len(self._launch.saved) > 1:
            with suppress(ValidationError):
                data = await self._launch.sandbox.read(f"{self._launch.folder}/{SESSION_FILE}")
                return _Saved.model_validate_json(data)
        return None

    async def _save(self, saved: _Saved) -> None:
        data = saved.model_dump_json().encode()
        await self._launch.sandbox.write(f"{self._launch.folder}/{SESSION_FILE}", data)

    async def _explain(self, error: Exception) -> str:
        """Return why the task failed, followed by the end of what the agent said and printed."""
        errors = ""
        match error:
            case RequestError(code=code) if code == _AUTHENTICATION_REQUIRED:
                cause = (
                    f"asks for a login ({one_line(str(error), 200)}), which Orchestra never gives."
                    " Pass it $GATEWAY_URL and $GATEWAY_KEY with `acp.env` or `acp.files`"
                )
            case RequestError():
                cause = "answered with an error: " + one_line(f"{error} {error.data or ''}", 1000)
            case ValidationError():
                fault = error.errors()[0]
                place = ".".join(map(str, fault["loc"])) or error.title
                cause = f"sent an answer that the protocol does not allow ({place}: {fault['msg']})"
            case ConnectionError() if not self._transport.problem:
                cause, errors = await self._ending()
            case _:
                cause = self._transport.problem or str(error)
        noise = self._transport.noise.decode(errors="replace")
        said = [text.strip() for text in (self._client.said[-1000:], noise, errors)]
        return inert("\n".join([f"It {cause.rstrip('.')}.", *filter(None, said)]))

    async def _ending(self) -> tuple[str, str]:
        """Return how an agent whose output has ended stopped, and the end of its error output."""
        try:
            ended = await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
        except TimeoutError:
            return "closed its output before the task was done", ""
        if ended.code == _NOT_FOUND:
            return (
                "could not be started. Check `acp.command`, and install it with `acp.install`",
                ended.errors,
            )
        return f"exited with {ended.code} before the task was done", ended.errors
