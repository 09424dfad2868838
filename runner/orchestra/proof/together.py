"""Waiting for several sandboxes at once."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class StartTask(Protocol):
    def __call__(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]: ...


@asynccontextmanager
async def background() -> AsyncIterator[StartTask]:
    """Starts tasks, and at the end cancels those that are left and waits until their sandboxes have closed.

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
    async with background() as start:
        return await asyncio.gather(*map(start, work))
