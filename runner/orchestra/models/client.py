"""One attempt at one model, inside its budgets and its account's rate."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from orchestra.core.errors import OrchestraError
from orchestra.core.events import Note
from orchestra.core.messages import Reply, Usage
from orchestra.core.model import Endpoint, Fault, Model, ProviderError, Request, Scripted
from orchestra.core.notes import ProgressNote, WarningNote
from orchestra.models.budget import Budget, Reservation
from orchestra.models.choice import Cap
from orchestra.models.estimate import InputBound
from orchestra.models.media_fitting import MediaFitter
from orchestra.models.media_limits import MediaLimits
from orchestra.models.pricing import assumed_rates
from orchestra.models.registry import create_adapter
from orchestra.models.routes import ModelRoute
from orchestra.models.usage import plausible_usage

Send = Callable[[int], Awaitable[Reply]]
"""Sends one call with the output limit that the budgets allow."""


class ModelClient:
    """Makes model calls within the budgets. All of a run's agents share one."""

    def __init__(self, budget: Budget, note: Note, ready_made: Mapping[str, Model]) -> None:
        self.fitter = MediaFitter()
        self.media_limits: dict[str, MediaLimits] = {}
        """What refusals have shown that a model takes, by its name."""
        self._budget, self._note, self._ready_made = budget, note, ready_made
        self._adapters: dict[Endpoint, asyncio.Task[Model]] = {}
        self._bound = InputBound()
        self._paused_until: dict[tuple[str, str | None], float] = {}
        self._warnings: set[str] = set()

    def load(self, endpoint: Endpoint) -> "asyncio.Task[Model]":
        """Return the task that creates an endpoint's adapter, starting it on first use."""
        if endpoint not in self._adapters:
            self._adapters[endpoint] = asyncio.create_task(asyncio.to_thread(_create, endpoint))
        return self._adapters[endpoint]

    async def attempt(self, agent: str, route: ModelRoute, caps: Sequence[Cap], request: Request) -> Reply:
        """Make one call through the route's adapter."""
        model = await self._model(route)
        wanted = Usage(0 if route.is_free else self._bound.of(route.name, request), request.max_output_tokens)
        reply = await self.spend(
            agent,
            route,
            caps,
            wanted,
            lambda limit: model.complete(replace(request, max_output_tokens=limit)),
        )
        if reply.usage and reply.usage.input and not route.is_free:
            self._bound.learn(route.name, request, reply.usage.input)
        return reply

    async def spend(
        self, agent: str, route: ModelRoute, caps: Sequence[Cap], wanted: Usage, send: Send
    ) -> Reply:
        """Reserve the cost of `wanted`, wait for the rate limit, send the call, and settle."""
        if route.is_free:
            await self._wait_for_turn(agent, route)
            reply = await send(wanted.output)
            return replace(reply, model=route.name, usage=plausible_usage(reply.usage), cost_usd=0.0)
        if not route.tiered_price:
            self.warn(
                f"{route.name} has no known price, so its cost shows as unknown, and the budget counts"
                f" {assumed_rates()}. Give it a price under `prices`: 0 for a server of your own."
            )
        reservation = await self._budget.reserve(agent, route, caps, wanted)
        try:
            await self._wait_for_turn(agent, route)
        except BaseException:
            self._budget.release(reservation)
            raise
        try:
            reply = await send(reservation.entry.usage.output)
        except BaseException as error:
            await self._settle_failure(reservation, route, error)
            raise
        reply = replace(reply, usage=plausible_usage(reply.usage))
        cost_usd = await self._settle_reply(reservation, route, reply)
        return replace(reply, model=route.name, cost_usd=cost_usd)

    async def can_reply(self, route: ModelRoute, caps: Sequence[Cap], calls: int, input_tokens: int) -> bool:
        model = await self._model(route)
        if isinstance(model, Scripted) and not model.takes_optional_round():
            return False
        return route.is_free or await self._budget.affords(route, caps, calls, input_tokens)

    def pause(self, route: ModelRoute, seconds: float) -> None:
        """Hold back every agent that shares a rate limit which one of them has hit."""
        key = _rate_key(route)
        self._paused_until[key] = max(self._paused_until.get(key, 0), time.monotonic() + seconds)

    def progress(self, text: str) -> None:
        self._note(ProgressNote(text))

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self._note(WarningNote(text))

    async def close(self) -> None:
        for adapter in await asyncio.gather(*self._adapters.values(), return_exceptions=True):
            if not isinstance(adapter, BaseException):
                await adapter.close()

    async def _model(self, route: ModelRoute) -> Model:
        if route.endpoint:
            return await asyncio.shield(self.load(route.endpoint))
        return self._ready_made[route.name]

    async def _wait_for_turn(self, agent: str, route: ModelRoute) -> None:
        while (wait := self._paused_until.get(_rate_key(route), 0) - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        while route.account and (wait := await self._budget.admit(route.account)):
            if wait >= 1:
                self.progress(f"{agent} waits {wait:.0f} s for the request rate of `{route.account.id}`.")
            await asyncio.sleep(wait)

    async def _settle_reply(self, reservation: Reservation, route: ModelRoute, reply: Reply) -> float | None:
        worst = reservation.entry
        if not reply.usage or not reply.usage.input:
            self.warn(
                f"{route.name} reports no usage, or nonsense, so such calls are charged the most possible."
            )
            # With neither usage nor cost, the reply would tell a resumed run nothing.
            reason = "" if route.tiered_price else "the provider reported no usage"
            await self._budget.settle(reservation, worst.usage, worst.cost_usd, reason)
            return worst.cost_usd
        cost_usd = route.tiered_price.cost(reply.usage) if route.tiered_price else None
        await self._budget.settle(reservation, reply.usage, cost_usd)
        return cost_usd

    async def _settle_failure(
        self, reservation: Reservation, route: ModelRoute, error: BaseException
    ) -> None:
        usage, cost_usd = reservation.entry.usage, reservation.entry.cost_usd
        if isinstance(error, ProviderError):
            if not error.maybe_billed and not error.usage:
                self._budget.release(reservation)
                return
            if (reported := plausible_usage(error.usage)) and reported.input:
                # A reply that broke off has told us its input, but not how much it went on to write.
                usage = replace(reported, output=usage.output) if error.maybe_billed else reported
                cost_usd = route.tiered_price.cost(usage) if route.tiered_price else None
        reason = "the call was cancelled" if isinstance(error, asyncio.CancelledError) else "the call failed"
        await self._budget.settle(reservation, usage, cost_usd, reason)


def _rate_key(route: ModelRoute) -> tuple[str, str | None]:
    return route.name, route.account.id if route.account else None


def _create(endpoint: Endpoint) -> Model:
    try:
        return create_adapter(endpoint)
    except ProviderError:
        raise
    except Exception as error:  # SDKs and plug-ins each have their own way to refuse their settings.
        cause = str(error) if isinstance(error, OrchestraError) else f"{type(error).__name__}: {error}"
        raise ProviderError(f"Cannot set up {endpoint.provider}: {cause}", Fault.REJECTED) from error
