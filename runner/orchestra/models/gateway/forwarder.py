"""Sends a checked request to the provider, with the agent's budgets, retries and fallbacks."""

import asyncio
import re
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from orchestra.core.errors import UsageError
from orchestra.core.messages import Reply, Stop, Usage
from orchestra.core.model import Fault, ProviderError
from orchestra.models.adapters.base import PostingAdapter
from orchestra.models.adapters.wire import Json, digest, encode
from orchestra.models.agent_model import RoutedModel, can_shrink
from orchestra.models.gateway.api import ModelApi
from orchestra.models.gateway.body import RequestRefused, redacted
from orchestra.models.gateway.bound import input_bound
from orchestra.models.gateway.request import CheckedRequest, one_reply
from orchestra.models.gateway.support import api_for, upstream
from orchestra.models.routes import ModelRoute
from orchestra.models.usage import MAX_INPUT

# A listed window may be less than the model's own. The largest in common use is a little over a million.
LARGE_WINDOW = 1_100_000
_COUNT_SECONDS = 60
_COUNTED_FIELDS = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")
_BAD_REASONING = re.compile(
    r"bound to a different conversation|invalid.{1,12}(signature|data).{1,12}thinking|thinking.{1,80}cannot be modified"
    r"|encrypted.content|required (reasoning|following) item|'reasoning' item",
    re.I,
)


class Forwarder:
    """Forwards one agent's calls."""

    def __init__(self, model: RoutedModel, redact: Callable[[str], str]) -> None:
        self._model, self._redact = model, redact
        self._memory = model.state.gateway

    async def forward(self, request: CheckedRequest, added: Sequence[tuple[str, str]]) -> Reply:
        body = request.with_texts((place, self._redact(text)) for place, text in added)

        async def attempt(route: ModelRoute, output: int) -> Reply:
            try:
                return await self._attempt(request, body, route, output)
            except ProviderError as error:
                is_free = error.fault is Fault.REJECTED and not error.maybe_billed
                if not (is_free and _BAD_REASONING.search(str(error)) and self._give_up_reasoning(request)):
                    raise
            return await self._attempt(request, body, route, output)

        return await self._model.call(attempt, request.output, can_shrink(request.messages))

    def learn(self, api: ModelApi, whole: Json, usage: Usage) -> None:
        """Remember how many tokens a reply's signed reasoning can take when it comes back."""
        with suppress(RequestRefused):
            for data in _reasoning(api, api.entries_of(whole)):
                self._memory.reasoning_tokens[digest(data)] = usage.output

    def _give_up_reasoning(self, request: CheckedRequest) -> bool:
        """Leave the request's signed reasoning out from now on. Return whether that changes anything.

        A signature covers the conversation before it, which a resume, a redaction or a fallback may change.
        """
        refused = self._memory.refused_reasoning
        before = len(refused)
        refused.update(map(digest, _reasoning(request.api, request.body[request.api.history_field])))
        return len(refused) > before

    async def _attempt(self, request: CheckedRequest, body: Json, route: ModelRoute, output: int) -> Reply:
        api, model = request.api, self._model
        adapter = await self._adapter(route, api)
        body = self._for_route(api, body, adapter.endpoint.name)
        bound = await asyncio.to_thread(input_bound, api, body, request.headers, route.name, self._memory)
        tokens = bound.tokens
        if bound.has_documents and not route.is_free:
            counted = await self._count(request, body, adapter)
            tokens = tokens + counted if counted else max(tokens, route.context_window, LARGE_WINDOW)

        async def send(limit: int) -> Reply:
            return await self._send(request, api.limited(body, limit, adapter), adapter, limit)

        reply = await model.client.spend(model.agent, route, model.caps, Usage(tokens, output), send)
        if reply.usage and reply.usage.input and api.is_cumulative(body):
            self._memory.input_tokens[bound.key] = reply.usage.input
        return reply

    async def _adapter(self, route: ModelRoute, api: ModelApi) -> PostingAdapter:
        try:
            api_for(route, [api.name], f"of {self._model.agent}")
        except UsageError as error:
            raise ProviderError(str(error), Fault.REJECTED) from error
        assert route.endpoint
        adapter = await asyncio.shield(self._model.client.load(upstream(route.endpoint, api.name)))
        assert isinstance(adapter, PostingAdapter)
        return adapter

    def _for_route(self, api: ModelApi, body: Json, name: str) -> Json:
        if refused := self._memory.refused_reasoning:
            entries = body[api.history_field]
            unwanted = {data for data in _reasoning(api, entries) if digest(data) in refused}
            body = body | {api.history_field: api.without_reasoning(entries, unwanted)}
        return body if body["model"] == name else api.for_model(body, name) | {"model": name}

    async def _count(self, request: CheckedRequest, body: Json, adapter: PostingAdapter) -> int | None:
        """Return the provider's own count of a request, which is free, with a tenth more for its error."""
        if not (path := request.api.count_path):
            return None
        content = encode({name: body[name] for name in _COUNTED_FIELDS if name in body})
        # Without a count, the whole window is reserved, and the call itself will show what is wrong.
        with suppress(Exception):
            async with (
                asyncio.timeout(_COUNT_SECONDS),
                aclosing(adapter.post(path, content, request.headers)) as events,
            ):
                async for event in events:
                    if type(tokens := event.get("input_tokens")) is int and 0 < tokens <= MAX_INPUT:
                        return tokens + tokens // 10
        return None

    async def _send(self, request: CheckedRequest, body: Json, adapter: PostingAdapter, limit: int) -> Reply:
        api, reader = request.api, request.api.reader()
        events = adapter.post(api.upstream_path, encode(body), request.headers)
        draft, stop = await adapter.read(events, reader, limit)
        try:
            whole = redacted(reader.whole(draft, stop), self._redact)
            reply = one_reply(message for entry in api.entries_of(whole) for message in api.messages(entry))
            # What cannot be served must not reach the journal, where every resume would find it.
            api.answer(whole, {"stream": True})
        except (RequestRefused, LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"the reply could not be read ({type(error).__name__})"
            raise ProviderError(cause, Fault.TRANSIENT, usage=reader.usage, maybe_billed=True) from error
        if stop in (Stop.DONE, Stop.TOOLS):
            stop = Stop.TOOLS if reply.calls else Stop.DONE
        detail = "" if stop in (Stop.DONE, Stop.TOOLS) else self._redact(draft.explanation or draft.reason)
        raw = {"gateway": api.name, "body": whole}
        return replace(reply, stop=stop, stop_detail=detail, raw=raw, usage=reader.usage)


def _reasoning(api: ModelApi, entries: list[Json]) -> list[str]:
    return [part.data for entry in entries for part in api.check_entry(entry) if part.kind == "reasoning"]
