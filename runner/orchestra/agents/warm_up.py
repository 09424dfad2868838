"""Starting a sandbox while the model thinks."""

import asyncio
from collections.abc import Awaitable, Callable


class WarmUp:
    """Starts the sandbox beside the first model call. No second call is paid for until its setup has worked."""

    def __init__(self, start: Callable[[], Awaitable[object]] | None) -> None:
        self._start = start
        self._starting: asyncio.Future[object] | None = None

    async def before_call(self) -> None:
        if self._starting:
            await self.finish()
        elif self._start:
            self._starting = asyncio.ensure_future(self._start())

    async def finish(self) -> None:
        if self._starting:
            await asyncio.shield(self._starting)

    async def abandon(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
