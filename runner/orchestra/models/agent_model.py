"""An agent's model: it retries, falls back, and does without tools where it must."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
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

Attempt = Callable[[ModelRoute, int], Awaitable[Reply]]
"""Makes one call on a route, with at most so many output tokens."""


@dataclass
class GatewayMemory:
    """What providers have said about an engine's requests. The keys are digests."""

    input_tokens: dict[str, int] = field(default_factory=dict)
    """The input of each request, as it was counted."""
    reasoning_tokens: dict[str, int] = field(default_factory=dict)
    """For signed reasoning, the output of the reply that brought it."""
    refused_reasoning: set[str] = field(default_factory=set)


@dataclass
class FallbackState:
    """What an agent has learned about its models. It outlasts each of the agent's tasks."""

    routes: list[ModelRoute]
    """The one in use comes first; those that failed are gone."""
    text_only: set[str] = field(default_factory=set)
    gateway: GatewayMemory = field(default_factory=GatewayMemory)
    _limits: dict[str, LearnedLimits] = field(default_factory=dict)

    def limits(self, route: ModelRoute) -> LearnedLimits:
        return self._limits.setdefault(route.name, LearnedLimits(route.context_window))


class RoutedModel:
    """An `AgentModel` that tries each of an agent's routes in turn."""

    def __init__(self, agent: str, state: FallbackState, caps: Sequence[Cap], client: ModelClient) -> None:
        self.agent, self.state, self.caps, self.client = agent, state, caps, client

    @property
    def name(self) -> str:
        return self.state.routes[0].name

    @property
    def context_window(self) -> int:
        return self.state.limits(self.state.routes[0]).window

    async def complete(self, request: Request) -> Reply:
        def attempt(route: ModelRoute, output: int) -> Awaitable[Reply]:
            options = {} if route.is_foreign else request.provider_options
            return self._with_or_without_tools(
                route, replace(request, max_output_tokens=output, provider_options=options)
            )

        return await self.call(attempt, request.max_output_tokens, can_shrink(request.messages))

    async def call(self, attempt: Attempt, output: int, shrinkable: bool) -> Reply:
        """Repeat `attempt` with retries and fallbacks. An overflow is raised at once if `shrinkable`."""
        routes = self.state.routes
        while True:
            route = routes[0]
            try:
                return await self._with_retries(route, attempt, output, shrinkable)
            except ProviderError as error:
                if route is routes[-1] or (error.fault is Fault.OVERFLOW and shrinkable):
                    raise
                # Another task of the same agent may have moved on already.
                if route is routes[0]:
                    del routes[0]
                    self.client.warn(f"{self.agent} falls back to {self.name}. {one_line(str(error), 300)}")

    async def can_reply(self, calls: int, input_tokens: int) -> bool:
        route = self.state.routes[0]
        if route.name in self.state.text_only:
            return False
        return await self.client.can_reply(route, self.caps, calls, input_tokens)

    async def _with_retries(
        self, route: ModelRoute, attempt: Attempt, output: int, shrinkable: bool
    ) -> Reply:
        backoff, limits = Backoff(), self.state.limits(route)
        output = min(output, limits.output or output)
        while True:
            try:
                reply = await attempt(route, output)
            except ProviderError as error:
                if less := limits.from_refusal(error.limits, output, shrinkable):
                    self.client.progress(f"{self.agent} asks {route.name} for at most {less:,} tokens.")
                    output = less
                    continue
                if error.fault is Fault.OVERFLOW:
                    raise
                wait = backoff.next_wait(error)
                if wait is None:
                    raise _final(route, error, backoff.failures) from error
                if error.fault is Fault.RATE_LIMIT:
                    self.client.pause(route, wait)
                cause = one_line(_cause(route, error), 200)
                self.client.progress(f"{self.agent} tries {route.name} again in {wait:.1f} s: {cause}")
            else:
                limits.from_reply(reply)
                return reply
            await asyncio.sleep(wait)

    async def _with_or_without_tools(self, route: ModelRoute, request: Request) -> Reply:
        window = self.state.limits(route).window
        if route.name not in self.state.text_only:
            try:
                return await self._attempt(route, request, window)
            except ProviderError as error:
                if error.fault is not Fault.NO_TOOLS or not request.tools:
                    raise
            self.state.text_only.add(route.name)
            self.client.warn(f"{route.name} cannot call tools: {self.agent} can only write text.")
        return await self._attempt(route, _as_text(request), window)

    async def _attempt(self, route: ModelRoute, request: Request, window: int) -> Reply:
        """Make one call. If it is refused for free, try it with fewer of its pictures and PDFs.

        Servers word that refusal in many ways, so the model counts as unable to take them only once a call
        without them has worked.
        """
        client = self.client
        if not (stored := media_in(request.messages)):
            return await client.attempt(self.agent, route, self.caps, request)
        known = client.media_limits.get(route.name) or limits_of(route.endpoint)
        limits, cause = known, ""
        while True:
            fitted = await asyncio.to_thread(client.fitter.fit, request, limits, window)
            try:
                reply = await client.attempt(self.agent, route, self.caps, fitted)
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


def can_shrink(messages: Sequence[Message]) -> bool:
    """Return whether a history has earlier steps, which compaction could drop."""
    return any(isinstance(message, Reply) for message in messages)


def _final(route: ModelRoute, error: ProviderError, attempts: int) -> ProviderError:
    times = f" {attempts} times" if attempts > 1 else ""
    advice = f" (it asks for a wait of {error.retry_after:.0f} s)" if error.retry_after else ""
    remedy = route.key_advice if error.fault is Fault.AUTH else ""
    return ProviderError(
        f"{route.name} failed{times}{advice}: {_cause(route, error)} {remedy}".rstrip(), error.fault
    )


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
