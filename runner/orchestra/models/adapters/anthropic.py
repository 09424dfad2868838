"""Claude through the Messages API: Anthropic's own, Bedrock's or Vertex's."""

import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING, Any, ClassVar

from orchestra.core.errors import UsageError
from orchestra.core.media import ReadMedia
from orchestra.core.messages import Stop, ToolCall, ToolResult, Usage
from orchestra.core.model import Endpoint, Model, Request
from orchestra.models.adapters import base, stream_limits
from orchestra.models.adapters.base import PostingAdapter, Reader
from orchestra.models.adapters.certificates import tls_context
from orchestra.models.adapters.errors import ErrorResponse
from orchestra.models.adapters.reply_reader import Draft, DraftCall
from orchestra.models.adapters.transcript import EncodedMessages, Part, Transcript, captioned, in_base64
from orchestra.models.adapters.wire import Json, Shared, encode, merge
from orchestra.models.profiles import claude_profile

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, AsyncAnthropicBedrock, AsyncAnthropicVertex

    Client = AsyncAnthropic | AsyncAnthropicBedrock | AsyncAnthropicVertex

_CACHE = {"cache_control": {"type": "ephemeral"}}
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")


def create(endpoint: Endpoint) -> Model:
    tls = tls_context()
    import anthropic

    options: dict[str, Any] = {
        "base_url": endpoint.base_url,
        "max_retries": 0,
        "timeout": anthropic.Timeout(base.SILENCE_SECONDS, connect=base.CONNECT_SECONDS),
        "http_client": anthropic.DefaultAsyncHttpxClient(
            verify=tls.result(), event_hooks=stream_limits.hooks()
        ),
    }
    client: Client
    try:
        if endpoint.provider == "bedrock":
            client = anthropic.AsyncAnthropicBedrock(api_key=endpoint.api_key, **options)
        elif endpoint.provider == "vertex":
            client = anthropic.AsyncAnthropicVertex(access_token=endpoint.api_key, **options)
        else:
            client = anthropic.AsyncAnthropic(api_key=base.key_for(endpoint), **options)
    except (ValueError, anthropic.AnthropicError) as error:
        raise UsageError(f"{endpoint.provider}/{endpoint.name}: {error}") from error
    return _Messages(endpoint, client)


class _Dialect:
    api = "anthropic"
    binds_history = True
    results_hold_media = True

    def user(
        self, results: Sequence[ToolResult], parts: Sequence[Part], after: Sequence[Json], read: ReadMedia
    ) -> list[Json]:
        answers = [
            {
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": [content_block(part, read) for part in (result.text, *captioned(result.media))]
                if result.media
                else result.text,
                "is_error": result.is_error,
            }
            for result in results
        ]
        return [{"role": "user", "content": [*answers, *(content_block(part, read) for part in parts)]}]

    def rebuilt(self, text: str, calls: Sequence[ToolCall]) -> list[Json]:
        said = [{"type": "text", "text": text}] if text else []
        return [{"role": "assistant", "content": [*said, *map(_tool_use, calls)]}]

    def replayed(self, blocks: Sequence[Json], calls: Sequence[ToolCall]) -> list[Json]:
        uses = map(_tool_use, calls)
        content = [block | next(uses) if block["type"] == "tool_use" else block for block in blocks]
        return [{"role": "assistant", "content": content}]


def content_block(part: Part, read: ReadMedia) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": in_base64(part, read)}
    return {"type": "image" if part.is_picture else "document", "source": source}


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


class MessagesReader(Reader):
    stops: ClassVar = {
        "end_turn": Stop.DONE,
        "stop_sequence": Stop.DONE,
        "tool_use": Stop.TOOLS,
        "max_tokens": Stop.CUT,
        "model_context_window_exceeded": Stop.CUT,
        "refusal": Stop.REFUSED,
        "pause_turn": Stop.PAUSED,
        "schema_enforcement_failed": Stop.BAD_CALL,
    }

    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._deltas: dict[int, list[Json]] = {}
        self._counts: Json = {}
        self._ending: Json = {}
        self._stopped = False

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "message_start":
            self._count(event["message"])
        elif kind == "content_block_start":
            self._blocks[event["index"]] = event["content_block"]
            self._deltas[event["index"]] = []
        elif kind == "content_block_delta":
            self._deltas[event["index"]].append(event["delta"])
        elif kind == "message_delta":
            self._count(event)
            self._ending = merge(event["delta"], self._ending)
        elif kind == "message_stop":
            self._stopped = True
        elif kind == "error":
            raise ErrorResponse(event)
        elif "content" in event:
            self._count(event)
            self._blocks = dict(enumerate(event["content"]))
            self._ending = merge(event, {"stop_reason": event.get("stop_reason") or "end_turn"})

    def _count(self, holder: Json) -> None:
        # The counts of a stream are cumulative, and a later event may leave some out.
        counts = self._counts = self._counts | merge(holder.get("usage") or {}, {})
        read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        thinking = counts.get("output_tokens_details", {}).get("thinking_tokens") or 0
        sent = counts.get("input_tokens", 0) + read + written
        self.usage = base.reported(Usage(sent, counts.get("output_tokens", 0), read, written, thinking))

    def _content(self) -> list[Json]:
        return [_assembled(block, self._deltas.get(index, [])) for index, block in self._blocks.items()]

    def draft(self) -> Draft | None:
        reason = self._ending.get("stop_reason")
        if not reason and not self._stopped:
            return None
        blocks = self._content()
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        uses = [block for block in blocks if block["type"] == "tool_use"]
        calls = [DraftCall(use.get("id") or "", use.get("name") or "", use.get("input")) for use in uses]
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        if all("thinking" in block["type"] for block in kept):
            kept = []
        explanation = self._ending.get("stop_details", {}).get("explanation") or ""
        return Draft(reason or "end_turn", text, calls, kept, explanation, reason_is_inferred=not reason)


def _assembled(opening: Json, deltas: list[Json]) -> Json:
    block = dict(opening)
    for name in _DELTA_FIELDS:
        if joined := "".join(delta.get(name, "") for delta in deltas):
            block[name] = (block.get(name) or "") + joined
    if citations := [delta["citation"] for delta in deltas if "citation" in delta]:
        block["citations"] = citations
    if "partial_json" in block:
        # The SDK's own parser would turn unfinished JSON into a plausible input. Left as text, it is refused.
        block["input"] = block.pop("partial_json")
        with suppress(ValueError, RecursionError):
            block["input"] = json.loads(block["input"])
    return block


class _Messages(PostingAdapter):
    dialect = _Dialect()
    reader = MessagesReader

    def __init__(self, endpoint: Endpoint, client: "Client") -> None:
        super().__init__(endpoint)
        self._client = client

    def events(
        self, request: Request, transcript: Transcript, history: EncodedMessages
    ) -> AsyncGenerator[Json, None]:
        import anthropic

        body = self._body(request, transcript)
        betas = body.pop("betas", None)
        headers = {"anthropic-beta": betas if isinstance(betas, str) else ",".join(betas)} if betas else {}
        if isinstance(self._client, anthropic.AsyncAnthropic):
            return self.post("/v1/messages", base.spliced(body, "messages", history.encoded), headers)
        # These clients move the model into the path, so they need the body as an object.
        marked = _marked(history.entries, body.pop("cache_control", None))
        return self._post("/v1/messages", headers, body=json.loads(encode(body)) | {"messages": marked})

    def post(self, path: str, content: bytes, headers: Mapping[str, str] = {}) -> AsyncGenerator[Json, None]:
        return self._post(path, headers, content=content)

    async def _post(
        self, path: str, headers: Mapping[str, str], **payload: Any
    ) -> AsyncGenerator[Json, None]:
        import anthropic

        stream = await self._client.post(
            path,
            cast_to=object,
            options={"headers": dict(headers)},
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
            **payload,
        )
        async with aclosing(base.read_stream(stream)) as events:
            async for event in events:
                yield event

    def _body(self, request: Request, transcript: Transcript) -> Json:
        body: Json = {
            "model": self.endpoint.name,
            "max_tokens": request.max_output_tokens,
            "stream": True,
            **_CACHE,
        }
        if request.system.strip():
            # A mark of its own lets agents with the same prompt, and a compacted history, share this much.
            cache = merge(_CACHE, {key: request.provider_options.get(key, _CACHE[key]) for key in _CACHE})
            body["system"] = [{"type": "text", "text": request.system, **cache}]
        if transcript.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in transcript.tools
            ]
        return merge(body | _reasoning(self.endpoint.name, request), request.provider_options)

    def failure(self, error: Exception) -> ErrorResponse | None:
        import anthropic

        if isinstance(error, anthropic.APIStatusError):
            return ErrorResponse(error.body, error.status_code, error.response.headers)
        return None

    async def close(self) -> None:
        await self._client.close()


def _reasoning(model: str, request: Request) -> Json:
    profile, wanted = claude_profile(model), request.reasoning_effort
    fields: Json = {}
    if effort := profile.effort(wanted):
        fields["output_config"] = {"effort": effort}
    if wanted and wanted != "none":
        if profile.adaptive_thinking:
            fields["thinking"] = {"type": "adaptive"}
        elif tokens := profile.thinking_tokens(wanted, request.max_output_tokens):
            fields["thinking"] = {"type": "enabled", "budget_tokens": tokens}
    return fields


def _marked(messages: Shared, cache_control: Json | None) -> Shared:
    """Put the cache mark on the last block, the form that every cloud knows."""
    if cache_control is None:
        return messages
    *blocks, final = messages[-1]["content"]
    last = messages[-1] | {"content": [*blocks, final | {"cache_control": cache_control}]}
    return Shared([*messages[:-1], last])
