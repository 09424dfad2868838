"""Runs async work side by side, and sees that none of it outlives its caller."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class StartTask(Protocol):
    """Starts a coroutine as a task of the enclosing `background` block."""

    def __call__(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]: ...


@asynccontextmanager
async def background() -> AsyncIterator[StartTask]:
    """Give a way to start tasks. At the end, cancel those still running and wait until they have cleaned up.

    Unlike `asyncio.TaskGroup`, it lets an error through as it is, and only to whoever awaits that task.
    """
    tasks: list[asyncio.Task[Any]] = []

    def start(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        tasks.append(asyncio.create_task(work))
        return tasks[-1]

    try:
        yield start
    finally:
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def together(*work: Coroutine[Any, Any, T]) -> list[T]:
    """Return the results in order. If one fails, the others have stopped before its error is raised."""
    async with background() as start:
        return await asyncio.gather(*map(start, work))


async def uninterrupted(task: "asyncio.Future[T]") -> T:
    """Wait for a task and ignore cancellation, so that a second Ctrl-C cannot lose what the first is saving."""
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()


async def finish_in_thread(work: Callable[[], T]) -> T:
    """Run blocking work in a thread. If the caller is cancelled, it still waits for the thread to end."""
    thread = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        with suppress(Exception):
            await uninterrupted(thread)
        raise
