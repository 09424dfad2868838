"""Ollama's own chat API. Its SDK cannot switch truncation off, and drops nested tool schemas."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import httpx2

from orchestra.core.messages import Message, Reply, Stop, ToolResult, Usage
from orchestra.core.model import Endpoint, Fault, ProviderError, Request
from orchestra.core.ollama_host import is_local
from orchestra.core.text import encodable
from orchestra.models.adapters.errors import NO_PICTURES, ErrorResponse
from orchestra.models.adapters.reply_reader import Draft, DraftCall, read_reply
from orchestra.models.adapters.stream_limits import Silent, TooLarge, hooks, limited
from orchestra.models.adapters.transcript import in_base64
from orchestra.models.media_fitting import media_in

# On a CPU, reading a long prompt takes minutes before the first token comes.
SILENCE_SECONDS = 1800.0
_TIMEOUT = httpx2.Timeout(None, connect=10)
_OVERFLOW = re.compile(r"(exceeds|longer than) .{0,30}context")
_BAD_CALL = re.compile(r"(pars\w+|invalid) tool call|XML syntax error")
_NO_THINKING = re.compile(r"does not support thinking|invalid think value|think value .* is not supported")
_THINK = {"none": False, "minimal": "low", "xhigh": "high"}
_FAULTS = {
    401: Fault.AUTH,
    402: Fault.QUOTA,
    403: Fault.AUTH,
    404: Fault.UNKNOWN_MODEL,
    429: Fault.RATE_LIMIT,
}


@dataclass
class _Stream:
    text: str = ""
    thinking: str = ""
    calls: list[DraftCall] = field(default_factory=list)
    last: dict[str, Any] = field(default_factory=dict)

    def add(self, chunk: dict[str, Any]) -> None:
        message, self.last = chunk.get("message") or {}, chunk
        self.text += message.get("content") or ""
        self.thinking += message.get("thinking") or ""
        for call in message.get("tool_calls") or ():
            function = call["function"]
            self.calls.append(DraftCall("", function.get("name") or "", function.get("arguments")))


class OllamaModel:
    def __init__(self, endpoint: Endpoint, context_window: int) -> None:
        self._endpoint, self._window = endpoint, context_window
        self._author = f"{endpoint.provider}/{endpoint.name}"
        self._thinks = True
        self._capabilities: list[str] | None = None
        headers = {"Authorization": f"Bearer {endpoint.api_key}"} if endpoint.api_key else {}
        url = endpoint.base_url or ""
        self._client = httpx2.AsyncClient(
            base_url=url, headers=headers, timeout=_TIMEOUT, trust_env=not is_local(url), event_hooks=hooks()
        )

    async def complete(self, request: Request) -> Reply:
        if media_in(request.messages) and await self._lacks_vision():
            # Some versions of Ollama would drop the pictures without a word.
            raise ProviderError("Ollama: the model has no `vision` capability.", Fault.REJECTED)
        asked_to_think = self._thinks and request.reasoning_effort
        try:
            return await self._chat(request)
        except ProviderError as error:
            if not (asked_to_think and _NO_THINKING.search(str(error))):
                raise
        # Such a refusal costs nothing, and a team's effort also reaches its fallbacks.
        self._thinks = False
        return await self._chat(request)

    async def close(self) -> None:
        await self._client.aclose()

    async def _lacks_vision(self) -> bool:
        if self._capabilities is None:
            with suppress(httpx2.HTTPError, ValueError, TypeError, AttributeError):
                shown = await self._client.post("/api/show", json={"model": self._endpoint.name}, timeout=30)
                self._capabilities = list(shown.json().get("capabilities") or ())
        return bool(self._capabilities and "vision" not in self._capabilities)

    async def _chat(self, request: Request) -> Reply:
        stream = _Stream()
        body = encodable(json.dumps(self._body(request), ensure_ascii=False))
        try:
            async with (
                limited(SILENCE_SECONDS) as meter,
                self._client.stream("POST", "/api/chat", content=body) as response,
            ):
                if response.status_code != 200:
                    await response.aread()
                    stream.last = {"error": _error_text(response)}
                    wait = ErrorResponse("", headers=response.headers).retry_after
                    return self._failure(stream, response.status_code, wait)
                async for line in _lines(response):
                    meter.count_event(chunk := json.loads(line))
                    stream.add(chunk)
        except (Silent, TooLarge) as error:
            raise ProviderError(f"Ollama: {error}.", error.fault, maybe_billed=True) from error
        except (httpx2.HTTPError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            cause = f"No answer from Ollama at {self._client.base_url.netloc.decode()}: {str(error) or repr(error)}"
            raise ProviderError(cause, Fault.TRANSIENT, maybe_billed=bool(stream.last)) from error
        return self._reply(stream, request) if stream.last.get("done") else self._failure(stream, 200)

    def _body(self, request: Request) -> dict[str, Any]:
        extra = dict(request.provider_options)
        options = {"temperature": request.temperature, **extra.pop("options", {})}
        options |= {"num_ctx": self._window, "num_predict": min(request.max_output_tokens, self._window)}
        if (effort := request.reasoning_effort) and self._thinks:
            extra.setdefault("think", _THINK.get(effort, effort))
        return {
            **extra,
            "model": self._endpoint.name,
            "messages": [
                {"role": "system", "content": request.system},
                *self._messages(request),
            ],
            "tools": [{"type": "function", "function": vars(tool)} for tool in request.tools],
            "options": {name: value for name, value in options.items() if value is not None},
            "stream": True,
            # By default a full window silently loses its oldest messages, the goal among them.
            "truncate": False,
            "shift": False,
        }

    def _messages(self, request: Request) -> Iterator[dict[str, Any]]:
        """Yield the conversation. Pictures follow as the user's, since many templates ignore a tool's."""
        for is_reply, run in groupby(request.messages, key=lambda message: isinstance(message, Reply)):
            turn = list(run)
            yield from map(self._message, turn)
            for media in () if is_reply else media_in(turn):
                yield {
                    "role": "user",
                    "content": f"[{media.name}]",
                    "images": [in_base64(media, request.read)],
                }

    def _message(self, message: Message) -> dict[str, Any]:
        if isinstance(message, ToolResult):
            about = {"tool_name": message.name, "tool_call_id": message.call_id}
            return {"role": "tool", "content": message.text, **about}
        if isinstance(message, Reply):
            calls = [
                {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.calls
            ]
            own = message.raw if message.model == self._author else {}
            return {"role": "assistant", "content": message.text, "tool_calls": calls, **own}
        return {"role": "user", "content": message.text}

    def _reply(self, stream: _Stream, request: Request) -> Reply:
        given = stream.last.get("done_reason")
        read, written = stream.last.get("prompt_eval_count"), stream.last.get("eval_count") or 0
        # The field is optional.
        reason = given or ("length" if written >= request.max_output_tokens else "stop")
        if reason not in ("stop", "length"):
            raise ProviderError(f"Ollama stopped with `{reason}`.", Fault.TRANSIENT, maybe_billed=True)
        draft = Draft(reason, stream.text, stream.calls, reason_is_inferred=not given)
        tools = {tool.name: tool for tool in request.tools}
        return replace(
            read_reply(draft, Stop.CUT if reason == "length" else Stop.DONE, tools, used_ids=()),
            model=self._author,
            raw={"thinking": stream.thinking} if stream.thinking else {},
            usage=Usage(read, written, stream.last.get("prompt_eval_cached_count") or 0) if read else None,
        )

    def _failure(self, stream: _Stream, status: int, wait: float | None = None) -> Reply:
        text = str(stream.last.get("error") or "the reply broke off")
        if _BAD_CALL.search(text):
            return Reply(stream.text, stop=Stop.BAD_CALL, stop_detail=text, model=self._author)
        fault = _FAULTS.get(status, Fault.REJECTED if 300 <= status < 500 else Fault.TRANSIENT)
        if "does not support tools" in text:
            fault = Fault.NO_TOOLS
        elif NO_PICTURES.search(text):
            fault = Fault.REJECTED
        elif _OVERFLOW.search(text):
            fault = Fault.OVERFLOW
        remedy = f" Run `ollama pull {self._endpoint.name}`." if fault is Fault.UNKNOWN_MODEL else ""
        if "requires more system memory" in text:
            fault, remedy = Fault.REJECTED, " Set a smaller `context_window`, or use a smaller model."
        cause = f"Ollama: {ErrorResponse(text).message.rstrip('.')}.{remedy}"
        raise ProviderError(cause, fault, retry_after=wait, maybe_billed=status == 200)


async def _lines(response: httpx2.Response) -> AsyncIterator[bytes]:
    # Not `aiter_lines`, which also breaks at Unicode's line separators, and JSON strings may hold those.
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, lines):
            yield line
    if rest.strip():
        yield rest


def _error_text(response: httpx2.Response) -> str:
    try:
        return str(response.json()["error"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code} {response.text[:500]}"
