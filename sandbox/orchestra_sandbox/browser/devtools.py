"""A connection to Chromium in the DevTools protocol, over the sandbox's stream."""

import asyncio
import itertools
import json
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from orchestra_sandbox.errors import SandboxError
from orchestra_sandbox.sandbox import Sandbox

ANSWER_SECONDS = 30.0
START_SECONDS = 90.0
MAX_MESSAGE_BYTES = 48 * 2**20
_ENDLESS = 2**62
Message = dict[str, Any]


class BrowserError(Exception):
    """A step could not be taken. The text says why."""


class BrowserLost(BrowserError):
    """Chromium ended or stopped answering, and its page is gone."""


class DevTools:
    """One Chromium process. `listener` is given each event's method and parameters."""

    def __init__(
        self,
        sandbox: Sandbox,
        program: str,
        arguments: Sequence[str],
        listener: Callable[[str, Message], None],
    ) -> None:
        self.session: str | None = None
        """The page that commands go to, once there is one."""
        self._listener = listener
        self._numbers = itertools.count(1)
        self._outgoing: asyncio.Queue[bytes] = asyncio.Queue()
        self._incoming = bytearray()
        self._waiting: dict[int, asyncio.Future[Message]] = {}
        self._running = asyncio.create_task(self._run(sandbox, program, arguments))

    def post(self, method: str, **parameters: object) -> int:
        """Send a command without waiting for its answer, and return its number."""
        number = next(self._numbers)
        session = {"sessionId": self.session} if self.session else {}
        message = {"id": number, "method": method, "params": parameters, **session}
        self._outgoing.put_nowait(json.dumps(message).encode() + b"\0")
        return number

    async def ask(self, method: str, **parameters: object) -> Message:
        """Send a command, and return its result."""
        seconds = ANSWER_SECONDS if self.session else START_SECONDS
        number = self.post(method, **parameters)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            either: list[asyncio.Future[Any]] = [answer, self._running]
            await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[number]
        if not answer.done():
            if self._running.done() and not self._running.cancelled():
                raise BrowserLost(f"Chromium ended. {self._running.result()}")
            raise BrowserLost(
                f"The page did not answer for {seconds:g} s, so it was closed."
                " Its server may hang, or its script may be in an endless loop."
            )
        match answer.result():
            case {"result": dict(result)}:
                return result
            case {"error": {"message": str(text)}}:
                raise BrowserError(f"{text[:300]}.")
        raise BrowserLost("Chromium sent a malformed answer.")

    async def close(self) -> None:
        self._running.cancel()
        await asyncio.wait([self._running])

    async def _run(self, sandbox: Sandbox, program: str, arguments: Sequence[str]) -> str:
        """Carry messages until Chromium ends, and return why it did."""
        request = {"program": program, "arguments": [*arguments, "--remote-debugging-pipe"]}
        try:
            result = await sandbox.call(
                "chromium.pipe", request, send=self._commands(), receive=self._receive, limit=_ENDLESS
            )
        except (SandboxError, BrowserError) as error:
            return str(error)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return "It sent a malformed message."
        return f"The end of its log:\n{str(result.get('log'))[-1000:]}"

    async def _commands(self) -> AsyncIterator[bytes]:
        while True:
            yield await self._outgoing.get()

    async def _receive(self, chunk: bytes) -> None:
        *endings, rest = chunk.split(b"\0")
        for ending in endings:
            message = json.loads(self._incoming + ending)
            self._incoming.clear()
            if "id" not in message:
                self._listener(message["method"], message.get("params", {}))
            elif (answer := self._waiting.get(message["id"])) and not answer.done():
                answer.set_result(message)
        self._incoming += rest
        if len(self._incoming) > MAX_MESSAGE_BYTES:
            raise BrowserError(
                f"The page is too large: it took over {MAX_MESSAGE_BYTES // 2**20} MB to describe."
            )
