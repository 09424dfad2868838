"""An agent's model: it retries, falls back, and does without tools where it must."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from orchestra.core.messages import Message, Reply, ToolResult, UserMessage
from orchestra.core.model import Fault, ProviderError, Request
from orchestra.core.text import one_line
from orchestra.models.choice import Cap
from orchestra.models.client import ModelClient
from orchestra.models.learned_limits import LearnedLimits
from orchestra.models.media_fitting import media_in
from orchestra.models.media_limits import MediaLimits, limits_of
from orchestra.models.retry import Backoff
from orchestra.models.routes import ModelRoute


@dataclass
class FallbackState:
    """What an agent has learned about its models. It outlasts each of the agent's tasks."""

    routes: list[ModelRoute]
    """The one in use comes first; those that failed are gone."""
    text_only: set[str] = field(default_factory=set)
    _limits: dict[str, LearnedLimits] = field(default_factory=dict)

    def limits(self, route: ModelRoute) -> LearnedLimits:
        return self._limits.setdefault(route.name, LearnedLimits(route.context_window))


class RoutedModel:
    """An `AgentModel` that tries each of an agent's routes in turn."""

    def __init__(self, agent: str, state: FallbackState, caps: Sequence[Cap], client: ModelClient) -> None:
        self._agent, self._state, self._caps, self._client = agent, state, caps, client

    @property
    def name(self) -> str:
        return self._state.routes[0].name

    @property
    def context_window(self) -> int:
        return self._state.limits(self._state.routes[0]).window

    async def complete(self, request: Request) -> Reply:
        routes = self._state.routes
        while True:
            route = routes[0]
            try:
                return await self._complete_with_retries(route, request)
            except ProviderError as error:
                if route is routes[-1] or (error.fault is Fault.OVERFLOW and _can_shrink(request)):
                    raise
                # Another task of the same agent may have moved on already.
                if route is routes[0]:
                    del routes[0]
                    self._client.warn(f"{self._agent} falls back to {self.name}. {one_line(str(error), 300)}")

    async def can_reply(self, calls: int, input_tokens: int) -> bool:
        route = self._state.routes[0]
        if route.name in self._state.text_only:
            return False
        return await self._client.can_reply(route, self._caps, calls, input_tokens)

    async def _complete_with_retries(self, route: ModelRoute, request: Request) -> Reply:
        backoff, limits = Backoff(), self._state.limits(route)
        if limits.output and limits.output < request.max_output_tokens:
            request = replace(request, max_output_tokens=limits.output)
        if route.is_foreign:
            request = replace(request, provider_options={})
        while True:
            sent = _as_text(request) if route.name in self._state.text_only else request
            try:
                reply = await self._attempt(route, sent, limits.window)
            except ProviderError as error:
                if less := limits.from_refusal(error.limits, sent.max_output_tokens, _can_shrink(request)):
                    self._client.progress(f"{self._agent} asks {route.name} for at most {less:,} tokens.")
                    request = replace(request, max_output_tokens=less)
                    continue
                if error.fault is Fault.OVERFLOW:
                    raise
                if error.fault is Fault.NO_TOOLS and sent.tools:
                    self._state.text_only.add(route.name)
                    self._client.warn(f"{route.name} cannot call tools: {self._agent} can only write text.")
                    continue
                wait = backoff.next_wait(error)
                if wait is None:
                    raise _final(route, error, backoff.failures) from error
                if error.fault is Fault.RATE_LIMIT:
                    self._client.pause(route, wait)
                cause = one_line(_cause(route, error), 200)
                self._client.progress(f"{self._agent} tries {route.name} again in {wait:.1f} s: {cause}")
            else:
                limits.from_reply(reply)
                return reply
            await asyncio.sleep(wait)

    async def _attempt(self, route: ModelRoute, request: Request, window: int) -> Reply:
        """Make one call. If it is refused for free, try it with fewer of its pictures and PDFs.

        Servers word that refusal in many ways, so the model counts as unable to take them only once a call
        without them has worked.
        """
        client = self._client
        if not (stored := media_in(request.messages)):
            return await client.attempt(self._agent, route, self._caps, request)
        known = client.media_limits.get(route.name) or limits_of(route.endpoint)
        limits, cause = known, ""
        while True:
            fitted = await asyncio.to_thread(client.fitter.fit, request, limits, window)
            try:
                reply = await client.attempt(self._agent, route, self._caps, fitted)
                break
            except ProviderError as error:
                if not (fewer := _limits_after(error, limits, fitted)):
                    raise
                limits, cause = fewer, one_line(_cause(route, error), 200)
        if limits != known:
            client.media_limits[route.name] = limits
            client.progress(f"{route.name} refused a request's pictures or PDFs: {cause}")
        if not limits.pictures and any(media.is_picture for media in stored):
            client.warn(
                f"{route.name} cannot see pictures, so it is only told that they exist. Use a model that can."
            )
        return reply


def _limits_after(error: ProviderError, limits: MediaLimits, sent: Request) -> MediaLimits | None:
    if error.fault is not Fault.REJECTED or error.maybe_billed or error.usage or error.limits.output:
        return None
    pictures = [media.is_picture for media in media_in(sent.messages)]
    return limits.after_refusal(str(error), pictures.count(True), pictures.count(False))


def _can_shrink(request: Request) -> bool:
    """Return whether the request has earlier steps, which compaction could drop."""
    return any(isinstance(message, Reply) for message in request.messages)


def _final(route: ModelRoute, error: ProviderError, attempts: int) -> ProviderError:
    times = f" {attempts} times" if attempts > 1 else ""
    advice = f" (it asks for a wait of {error.retry_after:.0f} s)" if error.retry_after else ""
    return ProviderError(f"{route.name} failed{times}{advice}: {_cause(route, error)}", error.fault)


def _cause(route: ModelRoute, error: ProviderError) -> str:
    return str(error).removeprefix(f"{route.name}: ")


def _as_text(request: Request) -> Request:
    system = f"{request.system}\n\nYou have no tools here. Answer in text, and say what you could not do."
    return replace(request, system=system, tools=(), messages=[*map(_spell_out, request.messages)])


def _spell_out(message: Message) -> Message:
    if isinstance(message, ToolResult):
        return UserMessage(f"Result of {message.name}:\n{message.text}", message.media)
    if isinstance(message, Reply) and message.calls:
        calls = [f"Called {call.name} with {json.dumps(call.arguments)}" for call in message.calls]
        return Reply("\n".join([message.text, *calls]).strip())
    return message
