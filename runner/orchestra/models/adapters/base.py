"""One attempt at one reply: the part that is the same for every hosted API."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from orchestra.core.messages import Reply, Stop, ToolCall, Usage
from orchestra.core.model import Endpoint, Fault, ProviderError, Request
from orchestra.core.secrets import Redactor
from orchestra.core.text import encodable
from orchestra.models.adapters.faults import Failure
from orchestra.models.adapters.transcript import Dialect, History, Transcript
from orchestra.models.adapters.wire import Json, encode, fresh_id

CONNECT_SECONDS = 15.0
SILENCE_SECONDS = 600.0
KEPT_TRANSCRIPTS = 64
# Limits and budgets rest on these fields, in any of their spellings.
_RESERVED_OPTIONS = frozenset(
    {"model", "messages", "input", "contents", "stream", "n", "candidatecount"}
    | {"maxtokens", "maxoutputtokens", "maxcompletiontokens"}
)


@dataclass(frozen=True)
class DraftCall:
    id: str
    name: str
    arguments: object
    """An object, or its JSON."""


@dataclass(frozen=True)
class Draft:
    """A reply as it arrived, before its calls are checked."""

    reason: str
    """The provider's own word for why it stopped."""
    text: str = ""
    calls: list[DraftCall] = field(default_factory=list)
    blocks: list[Json] = field(default_factory=list)
    explanation: str = ""


class Reader(ABC):
    """Gathers the events of one stream. A whole JSON body counts as a stream of one event."""

    stops: ClassVar[Mapping[str, Stop]]
    usage: Usage | None = None

    @abstractmethod
    def feed(self, event: Json) -> None: ...

    @abstractmethod
    def draft(self) -> Draft | None:
        """None until the provider has said why it stopped."""


class Adapter(ABC):
    dialect: Dialect
    reader: type[Reader]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._author = f"{endpoint.provider}/{endpoint.name}"
        self._transcripts: dict[tuple[str, bool], Transcript] = {}

    @abstractmethod
    def events(
        self, request: Request, transcript: Transcript, history: History
    ) -> AsyncGenerator[Json, None]:
        """Send the request. The first event, which may be empty, shows that the provider has accepted it."""

    @abstractmethod
    def failure(self, error: Exception) -> Failure | None:
        """The provider's answer, where the SDK's exception holds one."""

    @abstractmethod
    async def close(self) -> None: ...

    async def complete(self, request: Request) -> Reply:
        self._check_options(request.provider_options)
        transcript = self._transcript(request)
        history = transcript.extend(request.messages)
        reader, began = self.reader(), False
        try:
            async with aclosing(self.events(request, transcript, history)) as events:
                async for event in events:
                    began = True
                    reader.feed(event)
            draft = reader.draft()
        except Exception as error:
            raise self._explain(error, reader.usage, began) from error
        if draft is None:
            raise self._error("the reply ended before it was complete", Fault.TRANSIENT, reader.usage, True)
        if draft.reason not in reader.stops:
            cause = f"the reply stopped with `{draft.reason}` {draft.explanation}".strip()
            fault = Fault.TRANSIENT if draft.reason.lower() in ("error", "other") else Fault.REJECTED
            raise self._error(cause, fault, reader.usage, True)
        reply = _checked(draft, reader.stops[draft.reason], transcript)
        raw: Json = {}
        if draft.blocks and reply.stop in (Stop.DONE, Stop.TOOLS, Stop.PAUSED):
            raw = {"api": self.dialect.api, "blocks": draft.blocks, "calls": len(draft.calls)}
            if self.dialect.binds_history:
                raw["prefix"] = history.digest
        return replace(reply, model=self._author, raw=raw, usage=reader.usage)

    def _check_options(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            spelling = name.lower().replace("_", "")
            if spelling in _RESERVED_OPTIONS:
                cause = f"`provider_options` cannot set `{name}`, which Orchestra sets itself. Remove it."
                raise self._error(cause, Fault.REJECTED, None, False)
            if spelling == "generationconfig" and isinstance(value, Mapping):
                self._check_options(value)

    def _transcript(self, request: Request) -> Transcript:
        key = (request.conversation, bool(request.tools))
        transcript = self._transcripts.pop(key, None)
        if transcript is None or not transcript.leads_to(request):
            transcript = Transcript(self.dialect, self._author, request)
        self._transcripts[key] = transcript
        if len(self._transcripts) > KEPT_TRANSCRIPTS:
            del self._transcripts[next(iter(self._transcripts))]
        return transcript

    def _explain(self, error: Exception, usage: Usage | None, began: bool) -> ProviderError:
        import httpx2

        if failure := error if isinstance(error, Failure) else self.failure(error):
            status = f" (HTTP {failure.status})" if failure.status not in (None, 200) else ""
            if failure.status == 404 and failure.fault is Fault.REJECTED:
                status += ". Check the base URL: those of OpenAI-compatible servers mostly end in /v1."
            explained = self._error(
                failure.message + status, failure.fault, usage, began or failure.status == 200
            )
            explained.retry_after = failure.retry_after
            return explained
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
        detail = Failure(f"{type(cause).__name__}: {cause}".rstrip(": ")).message
        if isinstance(cause, httpx2.UnsupportedProtocol | httpx2.LocalProtocolError | httpx2.InvalidURL):
            # The text of these can quote a header, and so the key.
            remedy = "Check the base URL, and that the key has no stray characters."
            return self._error(f"{type(cause).__name__}. {remedy}", Fault.REJECTED, None, False)
        if isinstance(cause, httpx2.RequestError):
            # A server that kept silent may still have done the work.
            billed = began or isinstance(cause, httpx2.ReadTimeout)
            host = httpx2.URL(self.endpoint.base_url or "").netloc.decode() or "the provider"
            return self._error(f"the connection to {host} failed ({detail})", Fault.TRANSIENT, usage, billed)
        if began:
            return self._error(f"the reply could not be read ({detail})", Fault.TRANSIENT, usage, True)
        # Each cloud's library has its own exceptions for credentials that it cannot find.
        unsigned = any(word in detail.lower() for word in ("credential", "auth", "token"))
        return self._error(detail, Fault.AUTH if unsigned else Fault.REJECTED, None, False)

    def _error(self, cause: str, fault: Fault, usage: Usage | None, billed: bool) -> ProviderError:
        message = Redactor([self.endpoint.api_key or ""])(f"{self._author}: {cause}")
        return ProviderError(message, fault, usage=usage, maybe_billed=billed)


def _checked(draft: Draft, stop: Stop, transcript: Transcript) -> Reply:
    """Calls survive only when the reply is whole and every one of them is well formed."""
    text = encodable(draft.text)
    if stop not in (Stop.DONE, Stop.TOOLS):
        return Reply(text, stop=stop, stop_detail=": ".join(filter(None, [draft.reason, draft.explanation])))
    if stop is Stop.TOOLS and not draft.calls:
        return Reply(text, stop=Stop.BAD_CALL, stop_detail="the reply announced a tool call but held none")
    calls: list[ToolCall] = []
    for call in draft.calls:
        arguments = read_arguments(call.arguments)
        if arguments is None or not call.name:
            detail = (
                f"the arguments of `{call.name}` are not a JSON object" if call.name else "a call has no name"
            )
            return Reply(text, stop=Stop.BAD_CALL, stop_detail=detail)
        taken = call.id in transcript.call_ids or any(each.id == call.id for each in calls)
        call_id = call.id if call.id and not taken else fresh_id(uuid.uuid4().hex, transcript.call_ids)
        calls.append(ToolCall(call_id, transcript.tool_names.get(call.name, call.name), arguments))
    return Reply(text, tuple(calls), Stop.TOOLS if calls else Stop.DONE)


def read_arguments(given: object) -> Json | None:
    try:
        value = json.loads(given.strip() or "{}") if isinstance(given, str) else given
        # Python reads NaN and half a surrogate pair, which no provider would take back.
        value = json.loads(encodable(json.dumps(value, ensure_ascii=False, allow_nan=False)))
    except (ValueError, RecursionError):
        return None
    return {} if value is None else value if isinstance(value, dict) else None


def reported(usage: Usage) -> Usage | None:
    """No real call takes no tokens: zeros come from a server that does not count."""
    return usage if usage.total else None


def spliced(body: Json, key: str, entries: list[bytes]) -> bytes:
    """The body with its history, which is already encoded, as the last field."""
    return b"".join([encode(body)[:-1], b",", encode(key), b":[", b",".join(entries), b"]}"])


def key_for(endpoint: Endpoint) -> str | None:
    """An SDK that is given no key finds one in the environment, which must not go to another server."""
    return endpoint.api_key or ("not-needed" if endpoint.base_url else None)


async def read_stream(stream: Any) -> AsyncGenerator[Json, None]:
    """The events of an Anthropic or OpenAI SDK stream. Some servers send one JSON body in its place."""
    async with stream:
        yield {}
        response = stream.response
        if (
            "json" in response.headers.get("content-type", "")
            and (await response.aread()).lstrip()[:1] == b"{"
        ):
            body = response.json()
            if body.get("error") and "output" not in body:
                raise Failure(body)
            yield body
        else:
            async for event in stream:
                yield event
