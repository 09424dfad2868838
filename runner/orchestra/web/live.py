"""Server-sent events. Each only says that something changed, and the page then fetches itself again."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable

from starlette.responses import Response, StreamingResponse

from orchestra.web.app_state import AppState

_POLL_SECONDS = 0.25


def stamp_of(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def changes(site: AppState, look: Callable[[], str]) -> Response:
    """Sends what `look` returns, at once and whenever it differs."""

    async def events() -> AsyncIterator[str]:
        last = None
        while not site.is_stopping():
            site.fleet.nudge()
            if (stamp := await asyncio.to_thread(look)) != last:
                yield f"data: {stamp}\n\n"
                last = stamp
            await asyncio.sleep(_POLL_SECONDS)

    return StreamingResponse(events(), media_type="text/event-stream")
