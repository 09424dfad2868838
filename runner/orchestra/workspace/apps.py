"""Starts and stops the project's app in a sandbox."""

import asyncio
import shlex
import time

from orchestra.core.browsing import App, AppDidNotStart, PortTaken
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert, one_line
from orchestra_sandbox.sandbox import Completed, Sandbox

START_SECONDS = 180.0
_STOP_SECONDS = 2.0
_BACKGROUND_SECONDS = 15.0
"""How long to wait after a command has succeeded, since it may have left its server in the background."""
_LIFETIME = 30 * 86400
_LOG_END = 2000


class Apps:
    """The servers that were started in one sandbox, by port."""

    def __init__(self, sandbox: Sandbox, redact: Redactor) -> None:
        self._sandbox = sandbox
        self._redact = redact
        self._running: dict[int, asyncio.Task[Completed]] = {}

    async def is_listening(self, port: int) -> bool:
        return (await self._sandbox.call("web.is_listening", {"port": port})).get("listening") is True

    async def start(self, app: App) -> None:
        """Start the app afresh, and wait until its port is open. Raises `ToolError`."""
        await self._stop(app.port)
        if await self.is_listening(app.port):
            raise PortTaken(f"Another program already listens on port {app.port}.")
        log = shlex.quote(f"{self._sandbox.paths.scratch}/app-{app.port}.log")
        # Waiting keeps what the command put in the background within reach of a stop.
        script = f"exec >{log} 2>&1\n{app.command}\nstatus=$?; wait; exit $status"
        running = self._running[app.port] = asyncio.create_task(
            self._sandbox.run(script, timeout=_LIFETIME, env={"PORT": str(app.port)})
        )
        deadline = time.monotonic() + START_SECONDS
        while not await self.is_listening(app.port):
            status = running.result().exit_code if running.done() else None
            if status == 0:
                deadline = min(deadline, time.monotonic() + _BACKGROUND_SECONDS)
            if status or time.monotonic() > deadline:
                await self._stop(app.port)
                how = f"exited with {status}" if status is not None else f"ran for {START_SECONDS:g} s"
                said = await self._sandbox.run(f"tail -c {_LOG_END + self._redact.longest} {log}", timeout=10)
                end = self._redact((said.head + said.tail).decode(errors="replace"))[-_LOG_END:]
                raise AppDidNotStart(
                    f"`{one_line(self._redact(app.command), 200)}` {how}, and nothing listens on port {app.port}."
                    + (f" The end of its log:\n{inert(end).strip()}" if end.strip() else "")
                )
            await asyncio.sleep(0.1)

    async def stop_all(self) -> None:
        for port in list(self._running):
            await self._stop(port)

    async def _stop(self, port: int) -> None:
        if running := self._running.pop(port, None):
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            deadline = time.monotonic() + _STOP_SECONDS
            while self._sandbox.alive and time.monotonic() < deadline and await self.is_listening(port):
                await asyncio.sleep(0.02)
