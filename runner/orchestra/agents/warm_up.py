"""Starts a sandbox while the first model call is under way."""

import asyncio
from collections.abc import Awaitable, Callable


class WarmUp:
    """Overlaps a sandbox's start with the first model call. No second call is paid for until setup has
    worked.
    """

    def __init__(self, start: Callable[[], Awaitable[object]] | None) -> None:
        self._start = start
        self._starting: asyncio.Future[object] | None = None

    async def before_call(self) -> None:
        """Start the sandbox on the first call, and wait for it on later ones."""
        if self._starting:
            await self.finish()
        elif self._start:
            self._starting = asyncio.ensure_future(self._start())

    async def finish(self) -> None:
        """Wait for the sandbox if it was started, and raise its error if it failed."""
        if self._starting:
            await asyncio.shield(self._starting)

    async def abandon(self) -> None:
        """Cancel the start if it is still under way."""
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
