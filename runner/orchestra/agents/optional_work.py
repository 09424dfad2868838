"""Runs work that a run can do without. A limit or a failing model ends that work, but not the run."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from orchestra.agents.context import Context
from orchestra.core.crash import describe
from orchestra.core.effects import Remembered
from orchestra.core.errors import Waiting

T = TypeVar("T")
# A replay reuses the results of any series with this prefix, so it stops where the original did.
_SERIES = "remember_stop"


@dataclass(frozen=True)
class Stopped:
    """The result of an optional job that did not finish."""

    reason: str


class OptionalWork:
    """Runs optional jobs one at a time, and records where each one stopped."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._jobs = 0

    async def run(
        self, job: Callable[[], Awaitable[T]], *, may_stop: Callable[[], bool] = lambda: True
    ) -> T | Stopped:
        """Run `job` in the time that is left. If it fails and not `may_stop()`, the error stops the run.

        A stop is recorded with the scope's position. A resume then skips the job, whose unfinished steps
        would otherwise be taken again, and finds the records that follow it. Jobs must not be nested.
        """
        scope = self._context.scope
        self._jobs += 1

        async def recorded(stop: Remembered | None) -> Remembered | None:
            async def perform() -> Remembered | None:
                return stop

            return await scope.effect(_SERIES, perform, inputs=self._jobs, exact=True)

        if not (stop := await recorded(None)):
            try:
                return await self._in_time(job)
            except Waiting:
                raise
            except Exception as error:
                await scope.settle_all()
                if not may_stop():
                    raise
                services = self._context.services
                services.limits.suspension = None
                await services.forks.salvage(self._context.workspace)
                stop = Remembered({"reason": services.redact(describe(error)), "position": scope.position()})
                await recorded(stop)
        scope.advance_to(stop.value["position"])
        return Stopped(str(stop.value["reason"]))

    async def _in_time(self, job: Callable[[], Awaitable[T]]) -> T:
        limits = self._context.services.limits
        deadline = asyncio.timeout(limits.seconds_left)
        try:
            async with deadline:
                return await job()
        except TimeoutError:
            if deadline.expired():
                raise limits.out_of_time() from None
            raise
