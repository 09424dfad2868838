"""Keeps this machine's copies of a fleet's runs fresh, for as long as a page is open."""

import asyncio

from orchestra.runs.fleet import Fleet

_REST_SECONDS = 1
_NEWEST = 50


class FleetWatch:
    def __init__(self, fleet: Fleet | None, repository: str | None) -> None:
        self._fleet = fleet
        self._repository = repository
        self._asking: asyncio.Task[None] | None = None

    def nudge(self) -> None:
        """Never waits, so a fleet that is down holds no page up."""
        if self._fleet and (self._asking is None or self._asking.done()):
            self._asking = asyncio.create_task(self._ask(self._fleet))

    async def _ask(self, fleet: Fleet) -> None:
        await fleet.discover(self._repository, limit=_NEWEST)
        await asyncio.sleep(_REST_SECONDS)
