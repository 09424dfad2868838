"""The API for code that is not async. It has a loop of its own, so it also works inside a notebook's."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Iterator
from functools import cache
from typing import Any, TypeVar, overload

from orchestra.report.result import RunResult
from orchestra.runs.api import start

T = TypeVar("T")


def run(goal: str | None = None, **options: Any) -> RunResult:
    """Start a run as `start` does, and return once it has stopped. Ctrl-C cancels it cleanly."""
    started = block(start(goal, **options))
    try:
        return block(started.wait())
    except KeyboardInterrupt:
        block(started.cancel())
        raise


@overload
def block(work: Awaitable[T]) -> T: ...
@overload
def block(work: AsyncIterator[T]) -> Iterator[T]: ...
def block(work: Awaitable[T] | AsyncIterator[T]) -> T | Iterator[T]:
    """The result of any call of the API; for a stream, a plain iterator. Runs go on between calls."""
    return _each(work) if isinstance(work, AsyncIterator) else _result(work)


def _each(stream: AsyncIterator[T]) -> Iterator[T]:
    while True:
        try:
            yield _result(anext(stream))
        except StopAsyncIteration:
            return


def _result(work: Awaitable[T]) -> T:
    async def main() -> T:
        return await work

    if threading.current_thread().name == __name__:
        raise RuntimeError("`block` would wait for ever in a listener or an async tool. Use `await` there.")
    future = asyncio.run_coroutine_threadsafe(main(), _loop())
    try:
        return future.result()
    finally:
        future.cancel()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=__name__, daemon=True).start()
    return loop
