"""One attempt at one reply: the part that is the same for every hosted API."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

from orchestra.core.messages import Reply, Stop, Usage
from orchestra.core.model import Endpoint, Fault, ProviderError, Request
from orchestra.core.secrets import Redactor
from orchestra.models.adapters.errors import ErrorResponse
from orchestra.models.adapters.reply_reader import Draft, read_reply
from orchestra.models.adapters.stream_limits import Silent, TooLarge, limited
from orchestra.models.adapters.transcript import Dialect, EncodedMessages, Transcript
from orchestra.models.adapters.wire import Json, encode

CONNECT_SECONDS = 15.0
SILENCE_SECONDS = 600.0
KEPT_TRANSCRIPTS = 64
# Limits and budgets rest on these fields, in any of their spellings.
_RESERVED_OPTIONS = frozenset(
    {"model", "messages", "input", "contents", "stream", "n", "candidatecount"}
    | {"maxtokens", "maxoutputtokens", "maxcompletiontokens"}
)


class Reader(ABC):
    """Gathers the events of one stream. A whole JSON body counts as a stream of one event."""

    stops: ClassVar[Mapping[str, Stop]]
    hides_cuts: ClassVar = False
    """Whether some servers report a reply that reached the output limit as finished."""
    usage: Usage | None = None

    @abstractmethod
    def feed(self, event: Json) -> None: ...

    @abstractmethod
    def draft(self) -> Draft | None:
        """Return the reply, or None until the provider has said why it stopped."""


class Adapter(ABC):
    """The base of every hosted API's adapter: it sends a request, reads the stream and classifies failures."""

    dialect: Dialect
    reader: type[Reader]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._author = f"{endpoint.provider}/{endpoint.name}"
        self._transcripts: dict[tuple[str, bool], Transcript] = {}
        self._strict_history = False

    @abstractmethod
    def events(
        self, request: Request, transcript: Transcript, history: EncodedMessages
    ) -> AsyncGenerator[Json, None]:
        """Send the request. The first event, which may be empty, shows that the provider has accepted it."""

    @abstractmethod
    def failure(self, error: Exception) -> ErrorResponse | None:
        """Return the provider's answer, where the SDK's exception holds one."""

    @abstractmethod
    async def close(self) -> None: ...

    async def complete(self, request: Request) -> Reply:
        self._check_options(request.provider_options)
        was_strict = self._strict_history
        try:
            return await self._attempt(request)
        except ProviderError as error:
            if was_strict or not self._strict_history or error.maybe_billed:
                raise
        # The server refused the history's form, which costs nothing.
        return await self._attempt(request)

    async def read(
        self, stream: AsyncGenerator[Json, None], reader: Reader, output_limit: int
    ) -> tuple[Draft, Stop]:
        """Feed a whole reply to `reader`. Every failure becomes a `ProviderError`."""
        began = False
        try:
            async with limited(SILENCE_SECONDS) as meter, aclosing(stream) as events:
                async for event in events:
                    began = True
                    meter.count_event(event)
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
        stop = reader.stops[draft.reason]
        at_limit = reader.usage is not None and reader.usage.output == output_limit
        if at_limit and stop is Stop.DONE and (draft.reason_is_inferred or reader.hides_cuts):
            return replace(draft, reason="the output limit was reached"), Stop.CUT
        return draft, stop

    async def _attempt(self, request: Request) -> Reply:
        transcript = self._transcript(request)
        history = transcript.extend(request)
        reader = self.reader()
        draft, stop = await self.read(
            self.events(request, transcript, history), reader, request.max_output_tokens
        )
        reply = read_reply(draft, stop, transcript.offered, transcript.call_ids)
        raw: Json = {}
        # Calls that were read from the text go back as calls, so that the model sees the right form.
        as_sent = len(reply.calls) == len(draft.calls)
        if draft.blocks and as_sent and reply.stop in (Stop.DONE, Stop.TOOLS, Stop.PAUSED):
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
        if not transcript or transcript.strict != self._strict_history or not transcript.leads_to(request):
            transcript = Transcript(self.dialect, self._author, request, strict=self._strict_history)
        self._transcripts[key] = transcript
        if len(self._transcripts) > KEPT_TRANSCRIPTS:
            del self._transcripts[next(iter(self._transcripts))]
        return transcript

    def _explain(self, error: Exception, usage: Usage | None, began: bool) -> ProviderError:
        import httpx2

        if isinstance(error, Silent | TooLarge):
            return self._error(str(error), error.fault, usage, True)
        if failure := error if isinstance(error, ErrorResponse) else self.failure(error):
            status = f" (HTTP {failure.status})" if failure.status not in (None, 200) else ""
            if failure.status == 404 and failure.fault is Fault.REJECTED:
                status += ". Check the base URL: those of OpenAI-compatible servers mostly end in /v1."
            explained = self._error(
                failure.message + status, failure.fault, usage, began or failure.status == 200
            )
            explained.retry_after, explained.limits = failure.retry_after, failure.limits
            self._strict_history |= failure.wants_strict_history
            return explained
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
        detail = ErrorResponse(f"{type(cause).__name__}: {cause}".rstrip(": ")).message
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


class PostingAdapter(Adapter):
    """An adapter that can also send a body that is already in its API's form, as the gateway does."""

    @abstractmethod
    def post(self, path: str, content: bytes, headers: Mapping[str, str] = {}) -> AsyncGenerator[Json, None]:
        """Send a body with the endpoint's key, and yield what `events` would."""


def reported(usage: Usage) -> Usage | None:
    """Return the usage, or None if it is all zeros, which come from a server that does not count."""
    return usage if usage.total else None


def spliced(body: Json, key: str, entries: list[bytes]) -> bytes:
    """Return the body with its history, which is already encoded, as the last field."""
    return b"".join([encode(body)[:-1], b",", encode(key), b":[", b",".join(entries), b"]}"])


def key_for(endpoint: Endpoint) -> str | None:
    """Return the key to give an SDK, or a placeholder for a server that needs none.

    An SDK that is given no key finds one in the environment, which must not go to another server.
    """
    return endpoint.api_key or ("not-needed" if endpoint.base_url else None)


async def read_stream(stream: Any) -> AsyncGenerator[Json, None]:
    """Yield the events of an Anthropic or OpenAI SDK stream. Some servers send one JSON body in its place."""
    async with stream:
        yield {}
        response = stream.response
        if (
            "json" in response.headers.get("content-type", "")
            and (await response.aread()).lstrip()[:1] == b"{"
        ):
            body = response.json()
            if body.get("error") and "output" not in body:
                raise ErrorResponse(body)
            yield body
        else:
            async for event in stream:
                yield event
