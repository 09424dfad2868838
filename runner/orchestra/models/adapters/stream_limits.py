"""Ends a reply that stays without content for too long, or grows too large."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any, cast

import httpx2

from orchestra.core.model import Fault

MAX_REPLY_SIZE = 4_000_000
# Where the APIs put what a model writes. An event with none of these only keeps the connection open.
_CONTENT_KEYS = frozenset(
    {"content", "text", "delta", "refusal", "name", "arguments", "args", "input", "partial_json"}
    | {"thinking", "reasoning", "reasoning_content", "signature", "encrypted_content", "data", "summary"}
)
_ARGUMENT_KEYS = ("arguments", "args", "input")


class Silent(Exception):
    """No content came in time."""

    fault = Fault.TRANSIENT


class TooLarge(Exception):
    """The reply is larger than any that a model can write."""

    fault = Fault.REJECTED


class Meter:
    """Measures one reply."""

    def __init__(self, timer: asyncio.Timeout, seconds: float) -> None:
        self._timer, self._seconds = timer, seconds
        self._content = 0
        self._unparsed = 0

    @property
    def is_over(self) -> bool:
        return max(self._content, self._unparsed) > MAX_REPLY_SIZE

    def count_event(self, event: object) -> None:
        self._unparsed = 0
        size = _content_size(event)
        self._content += max(size, 1)
        if self.is_over:
            raise TooLarge
        if size and not self._timer.expired():
            self._timer.reschedule(asyncio.get_running_loop().time() + self._seconds)

    def count_bytes(self, size: int) -> None:
        """Count bytes as they arrive, since an SDK gathers a whole event or error body before it hands any over."""
        self._unparsed += size
        if self.is_over:
            raise TooLarge


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


@asynccontextmanager
async def limited(silence_seconds: float) -> AsyncIterator[Meter]:
    """Hold the reply that is read in this block to the limits. Raises `Silent` or `TooLarge`."""
    timer = asyncio.timeout(silence_seconds)
    meter = Meter(timer, silence_seconds)
    token = _meter.set(meter)
    try:
        async with timer:
            yield meter
    except Exception as error:
        # An SDK may have wrapped our exception in one of its own.
        if meter.is_over:
            limit = f"{MAX_REPLY_SIZE // 1_000_000} MB"
            raise TooLarge(
                f"the reply is over the limit of {limit}. Check the server and its address"
            ) from error
        if timer.expired():
            raise Silent(f"Timeout: no content came for {silence_seconds:g} seconds") from error
        raise
    finally:
        _meter.reset(token)


def hooks() -> dict[str, list[Callable[..., Any]]]:
    """Return the `event_hooks` with which an HTTP client counts the bytes of its responses."""
    return {"response": [_count_body]}


async def _count_body(response: httpx2.Response) -> None:
    if meter := _meter.get():
        response.stream = _CountedBody(cast(httpx2.AsyncByteStream, response.stream), meter)


class _CountedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream, meter: Meter) -> None:
        self._body, self._chunks, self._meter = body, aiter(body), meter

    def __aiter__(self) -> "_CountedBody":
        return self

    async def __anext__(self) -> bytes:
        chunk = await anext(self._chunks)
        self._meter.count_bytes(len(chunk))
        return chunk

    async def aclose(self) -> None:
        if isinstance(self._chunks, AsyncGenerator):
            await self._chunks.aclose()
        await self._body.aclose()


def _content_size(value: object, key: str = "") -> int:
    if isinstance(value, str):
        return len(value) if key in _CONTENT_KEYS else 0
    if isinstance(value, dict):
        if key in _ARGUMENT_KEYS and value:
            return len(str(value))
        return sum(_content_size(item, name) for name, item in value.items())
    return sum(_content_size(item, key) for item in value) if isinstance(value, list) else 0
