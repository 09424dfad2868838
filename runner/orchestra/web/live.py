"""Server-sent events that tell a page to reload its content. They carry no content themselves."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Callable

from starlette.responses import Response, StreamingResponse

from orchestra.web.app_state import AppState

_POLL_SECONDS = 0.25


def stamp_of(*facts: object) -> str:
    """Return a short hash that changes when any of the values does."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def changes(state: AppState, current_stamp: Callable[[], str]) -> Response:
    """Return an event stream that sends the current stamp at once, and again whenever it changes."""

    async def events() -> AsyncIterator[str]:
        last = None
        while not state.is_stopping():
            state.fleet.refresh_soon()
            if (stamp := await asyncio.to_thread(current_stamp)) != last:
                yield f"data: {stamp}\n\n"
                last = stamp
            await asyncio.sleep(_POLL_SECONDS)

    return StreamingResponse(events(), media_type="text/event-stream")
