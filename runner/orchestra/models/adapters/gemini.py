"""Gemini through generateContent: Google's own API, or Vertex's."""

import base64
import json
import os
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, ClassVar, cast

from orchestra.core.errors import UsageError
from orchestra.core.media import ReadMedia
from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, Usage
from orchestra.core.model import Endpoint, Fault, Model, ProviderError, Request
from orchestra.models.adapters import base, stream_limits
from orchestra.models.adapters.base import Adapter, Reader
from orchestra.models.adapters.certificates import tls_context
from orchestra.models.adapters.errors import ErrorResponse
from orchestra.models.adapters.reply_reader import Draft, DraftCall
from orchestra.models.adapters.transcript import EncodedMessages, Part, Transcript, in_base64
from orchestra.models.adapters.wire import Json, encode, merge
from orchestra.models.profiles import gemini_profile

# What Google documents as the signature of a call that Gemini did not make.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()
_NO_FREE_TIER = re.compile(r"free_tier\w*, limit: 0\b|(doesn't|does not) have a free quota tier")
# The larger free models allow too few requests a day for one run.
_FREE_TIER_MODEL = "gemini-3.5-flash-lite"
_REFUSALS = (
    "SAFETY RECITATION PROHIBITED_CONTENT BLOCKLIST SPII LANGUAGE MODEL_ARMOR IMAGE_SAFETY PROMPT_BLOCKED"
)
_BAD_CALLS = "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS"


def create(endpoint: Endpoint) -> Model:
    return _Gemini(endpoint)


class _Dialect:
    api = "gemini"
    binds_history = False
    # Only some versions take files inside a function's response, and all take them after it.
    results_hold_media = False

    def user(
        self, results: Sequence[ToolResult], parts: Sequence[Part], after: Sequence[Json], read: ReadMedia
    ) -> list[Json]:
        calls = [part["functionCall"] for entry in after for part in entry["parts"] if "functionCall" in part]
        answers = [_response(call, result) for call, result in zip(calls, results, strict=True)]
        # The answers get a turn to themselves, which must hold exactly as many parts as there were calls.
        turns = (answers, [_part(part, read) for part in parts])
        return [{"role": "user", "parts": turn} for turn in turns if turn]

    def rebuilt(self, text: str, calls: Sequence[ToolCall]) -> list[Json]:
        made: list[Json] = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in calls]
        if made:
            made[0]["thoughtSignature"] = _UNSIGNED
        return [{"role": "model", "parts": [{"text": text}, *made] if text else made}]

    def replayed(self, blocks: Sequence[Json], calls: Sequence[ToolCall]) -> list[Json]:
        return [{"role": "model", "parts": list(blocks)}]


def _part(part: Part, read: ReadMedia) -> Json:
    if isinstance(part, str):
        return {"text": part}
    return {"inlineData": {"mimeType": part.media_type, "data": in_base64(part, read)}}


def _response(call: Json, result: ToolResult) -> Json:
    echoed = {name: call[name] for name in ("id", "name") if name in call}
    return {
        "functionResponse": echoed | {"response": {"error" if result.is_error else "output": result.text}}
    }


class _Reader(Reader):
    stops: ClassVar = {
        "STOP": Stop.DONE,
        "MAX_TOKENS": Stop.CUT,
        "CONTINUATION": Stop.PAUSED,
        **dict.fromkeys(_REFUSALS.split(), Stop.REFUSED),
        **dict.fromkeys(_BAD_CALLS.split(), Stop.BAD_CALL),
    }

    def __init__(self) -> None:
        self._parts: list[Json] = []
        self._reason = ""
        self._explanation = ""

    def feed(self, event: Json) -> None:
        counts = event.get("usageMetadata", {})
        thoughts = counts.get("thoughtsTokenCount", 0)
        sent = counts.get("promptTokenCount", 0) + counts.get("toolUsePromptTokenCount", 0)
        received = counts.get("candidatesTokenCount", 0) + thoughts
        usage = Usage(sent, received, counts.get("cachedContentTokenCount", 0), reasoning=thoughts)
        self.usage = base.reported(usage) or self.usage
        if blocked := event.get("promptFeedback", {}).get("blockReason"):
            self._reason, self._explanation = "PROMPT_BLOCKED", blocked
        for candidate in event.get("candidates", [])[:1]:
            self._parts += candidate.get("content", {}).get("parts", [])
            if "finishReason" in candidate:
                self._reason, self._explanation = (
                    candidate["finishReason"],
                    candidate.get("finishMessage", ""),
                )

    def draft(self) -> Draft | None:
        if not self._reason:
            return None
        text = "".join(part.get("text", "") for part in self._parts if not part.get("thought"))
        made = [part["functionCall"] for part in self._parts if "functionCall" in part]
        calls = [DraftCall(call.get("id", ""), call.get("name", ""), call.get("args")) for call in made]
        whole = self._reason == "STOP" and (calls or text.strip())
        return Draft(self._reason, text, calls, _joined(self._parts) if whole else [], self._explanation)


def _joined(parts: list[Json]) -> list[Json]:
    """Join the pieces of streamed text. A signature must stay on the part that brought it."""
    joined: list[Json] = []
    for part in parts:
        if joined and part.keys() == joined[-1].keys() == {"text"}:
            joined[-1] = {"text": joined[-1]["text"] + part["text"]}
        elif part != {"text": ""}:
            joined.append(part)
    return joined


class _Gemini(Adapter):
    dialect = _Dialect()
    reader = _Reader

    def __init__(self, endpoint: Endpoint) -> None:
        tls = tls_context()
        import httpx2
        from google import genai
        from google.auth.exceptions import GoogleAuthError

        super().__init__(endpoint)
        # Left to choose, the SDK takes aiohttp where that is installed, and then retries by itself.
        self._http = httpx2.AsyncClient(verify=tls.result(), event_hooks=stream_limits.hooks())
        options = genai.types.HttpOptions(
            base_url=endpoint.base_url,
            timeout=int(base.SILENCE_SECONDS * 1000),
            httpx_async_client=self._http,
        )
        try:
            self._client = genai.Client(http_options=options, **_account(endpoint))
        except (ValueError, GoogleAuthError) as error:
            raise UsageError(f"{endpoint.provider}/{endpoint.name}: {error}") from error

    async def complete(self, request: Request) -> Reply:
        try:
            return await super().complete(request)
        except ProviderError as error:
            if not _NO_FREE_TIER.search(str(error)):
                raise
            # Google words this as a rate limit, with a wait, though no wait helps.
            other = f", or use `--model gemini/{_FREE_TIER_MODEL}`" * (self.endpoint.name != _FREE_TIER_MODEL)
            raise ProviderError(
                f"{self._author}: this key is on Google's free tier, which does not include the model. Turn on"
                f" billing for its project in Google AI Studio{other}.",
                Fault.QUOTA,
            ) from error

    async def events(
        self, request: Request, transcript: Transcript, history: EncodedMessages
    ) -> AsyncGenerator[Json, None]:
        # The SDK would validate and convert the whole history on each call. `extra_body` goes as it is,
        # and takes the place of the `contents` given below.
        body = json.loads(encode(_body(self.endpoint.name, request, transcript))) | {
            "contents": list(history.entries)
        }
        config: Any = {
            "automatic_function_calling": {"disable": True},
            # Each continuation is a further request, which no budget has reserved.
            "automatic_continuation": False,
            "http_options": {"extra_body": body},
        }
        stream = await self._client.aio.models.generate_content_stream(
            model=self.endpoint.name, contents="", config=config
        )
        async with aclosing(cast(AsyncGenerator[Any, None], stream)) as chunks:
            async for chunk in chunks:
                yield chunk.model_dump(mode="json", by_alias=True, exclude_none=True)

    def failure(self, error: Exception) -> ErrorResponse | None:
        from google.genai.errors import APIError, UnknownApiResponseError

        if isinstance(error, APIError):
            return ErrorResponse(error.details, error.code, getattr(error.response, "headers", {}))
        return ErrorResponse(str(error), 200) if isinstance(error, UnknownApiResponseError) else None

    async def close(self) -> None:
        await self._http.aclose()
        self._client.close()


def _account(endpoint: Endpoint) -> Json:
    if endpoint.provider != "vertex":
        return {"vertexai": False, "api_key": base.key_for(endpoint)}
    if endpoint.api_key:
        return {"vertexai": True, "api_key": endpoint.api_key}
    # Given a base URL, the SDK would ignore these variables and send no credentials.
    project, location = os.environ.get("GOOGLE_CLOUD_PROJECT"), os.environ.get("GOOGLE_CLOUD_LOCATION")
    return {"vertexai": True, "project": project, "location": location}


def _thinking(model: str, request: Request) -> Json | None:
    profile = gemini_profile(model)
    if effort := profile.effort(request.reasoning_effort):
        return {"thinkingLevel": effort.upper()}
    tokens = profile.thinking_tokens(request.reasoning_effort, request.max_output_tokens)
    return None if tokens is None else {"thinkingBudget": tokens}


def _body(model: str, request: Request, transcript: Transcript) -> Json:
    generation = {
        "maxOutputTokens": request.max_output_tokens,
        "temperature": request.temperature,
        "thinkingConfig": _thinking(model, request),
    }
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
        for tool in transcript.tools
    ]
    body = {
        "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
        "tools": [{"functionDeclarations": functions}] if functions else None,
        "generationConfig": merge(generation, {}),
    }
    return merge(body, request.provider_options)
