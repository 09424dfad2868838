"""What the gateway needs to know about a model API, and the parts that all three have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from orchestra.core.messages import Message, Reply, Stop, ToolCall
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters.base import PostingAdapter, Reader
from orchestra.models.adapters.reply_reader import Draft
from orchestra.models.adapters.wire import Json, encode
from orchestra.models.gateway.body import (
    RequestRefused,
    as_object,
    as_text,
    parse,
    redacted,
    require,
    require_among,
)
from orchestra.models.usage import MAX_OUTPUT

BY_REFERENCE = "Files by address or id are not allowed through the gateway. Send their content."


@dataclass(frozen=True)
class Opaque:
    """A part of a request whose tokens cannot be told from its bytes."""

    kind: Literal["picture", "document", "reasoning", "tool_reference", "built_in_tool"]
    data: str = field(default="", repr=False)


@dataclass(frozen=True)
class HttpResponse:
    """An HTTP response for the program."""

    status: int
    content: bytes
    content_type: str = "application/json"


class WholeReader(Reader):
    """A reader that can also give the reply as the API does without streaming."""

    @abstractmethod
    def whole(self, draft: Draft, stop: Stop) -> Json: ...


class ModelApi(ABC):
    """One model API. A request is a body whose history is a list of entries: its messages or items.

    The `check` methods raise `RequestRefused`, and may correct their argument. The others take what has passed them.
    """

    name: ClassVar[str]
    path: ClassVar[str]
    upstream_path: ClassVar[str]
    count_path: ClassVar[str | None] = None
    history_field: ClassVar[str] = "messages"
    limit_fields: ClassVar[tuple[str, ...]]
    refusal_status: ClassVar = 403
    """The status that this API's programs do not retry."""
    reader: ClassVar[type[WholeReader]]

    @abstractmethod
    def check_settings(self, body: Json) -> list[Opaque]:
        """Check everything but the history."""

    @abstractmethod
    def check_entry(self, entry: Json) -> list[Opaque]: ...

    @abstractmethod
    def headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        """Return those of the program's headers that go to the provider."""

    @abstractmethod
    def system(self, body: Json) -> str: ...

    @abstractmethod
    def tools(self, body: Json) -> list[ToolSpec]: ...

    @abstractmethod
    def messages(self, entry: Json) -> list[Message]:
        """Return what an entry says. Tool results have no name yet, and system text is left out."""

    @abstractmethod
    def with_text(self, entry: Json, text: str) -> list[Json]:
        """Return the entries that stand for a user's entry or tool result followed by more text."""

    @abstractmethod
    def without_reasoning(self, entries: list[Json], unwanted: set[str]) -> list[Json]:
        """Return the history without the signed reasoning whose data is in `unwanted`."""

    @abstractmethod
    def for_model(self, body: Json, model: str) -> Json:
        """Return a request that was written for another model, in a form that `model` takes."""

    @abstractmethod
    def limited(self, body: Json, output: int, adapter: PostingAdapter) -> Json:
        """Return the request for a stream of at most `output` tokens, which reports its usage."""

    def is_cumulative(self, body: Json) -> bool:
        """Return whether the provider reads all of the history, so that its count holds for a longer one."""
        return True

    @abstractmethod
    def entries_of(self, whole: Json) -> list[Json]:
        """Return the entries that a reply adds to the history."""

    @abstractmethod
    def rebuilt(self, reply: Reply, model: str) -> Json:
        """Return a reply that has only text and calls, as this API would have given it."""

    @abstractmethod
    def answer(self, whole: Json, request: Json) -> HttpResponse:
        """Return a reply as a stream or as one body, as the request asks."""

    def error(self, status: int, text: str, code: str = "gateway_refused") -> HttpResponse:
        error = {"message": text, "type": "invalid_request_error", "param": None, "code": code}
        return HttpResponse(status, encode({"error": error}))

    def overflow(self, request: Json, window: int) -> HttpResponse:
        """Return the error on which a program shortens its history."""
        text = (
            f"Your input exceeds the context window. This model's maximum context length is {window} tokens."
        )
        return self.error(400, text, "context_length_exceeded")

    def output_limit(self, body: Json) -> int | None:
        limits = [body[name] for name in self.limit_fields if body.get(name) is not None]
        require(all(type(limit) is int and limit > 0 for limit in limits), "The output limit is not a count.")
        return min(*limits, MAX_OUTPUT) if limits else None


def event_stream(events: Iterable[Json], ending: bytes = b"") -> HttpResponse:
    def lines(event: Json) -> bytes:
        name = f"event: {event['type']}\n".encode() if "type" in event else b""
        return name + b"data: " + encode(event) + b"\n\n"

    return HttpResponse(200, b"".join(map(lines, events)) + ending, "text/event-stream")


def inline_file(kind: Literal["picture", "document"], url: object) -> Opaque:
    """Return the file in a `data:` URL, and refuse any other address."""
    head, comma, data = as_text(url).partition(",")
    require(head.startswith("data:") and head.endswith(";base64") and comma, BY_REFERENCE)
    return Opaque(kind, data)


def use_default_lifetime(holder: Json) -> None:
    """Remove the lifetime from cache marks, since a longer one costs more than the known price of a write."""
    for name in ("cache_control", "prompt_cache_breakpoint", "prompt_cache_options"):
        as_object(holder.get(name)).pop("ttl", None)


def check_openai_options(body: Json) -> None:
    require_among(body.get("service_tier"), (None, "auto", "default", "flex"), "The service tier")
    require(not body.get("store"), "Stored conversations are not allowed through the gateway.")
    use_default_lifetime(body)


def tool_call(call_id: object, name: object, arguments: object) -> ToolCall:
    """Return a call whose arguments are an object, its JSON, or other text, which becomes `input`."""
    if isinstance(arguments, str):
        with suppress(RequestRefused):
            arguments = redacted(parse(arguments or "{}"), str)
    return ToolCall(
        as_text(call_id), as_text(name), arguments if isinstance(arguments, dict) else {"input": arguments}
    )


def joined_text(parts: Sequence[Json]) -> str:
    """Return the text of content parts, with a mark for each picture or document."""
    marks = dict.fromkeys(("image", "input_image", "image_url"), "[picture]")
    marks |= dict.fromkeys(("document", "input_file", "file"), "[document]")
    texts = (
        marks.get(as_text(part.get("type"))) or as_text(part.get("text") or part.get("refusal"))
        for part in parts
    )
    return "\n".join(filter(None, texts))


def tool_spec(tool: Json, schema: str = "parameters") -> ToolSpec:
    name = as_text(tool.get("name") or tool.get("type"))
    return ToolSpec(name, as_text(tool.get("description")), as_object(tool.get(schema)) or {"type": "object"})
