"""Chat Completions, as OpenAI and the many compatible servers speak it."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from orchestra.core.media import ReadMedia
from orchestra.core.messages import Stop, ToolCall, ToolResult
from orchestra.core.model import Endpoint, Model, Request
from orchestra.models.adapters.arguments import read_arguments
from orchestra.models.adapters.base import Reader, spliced
from orchestra.models.adapters.errors import ErrorResponse
from orchestra.models.adapters.openai_base import PDF_NAME, OpenAIAdapter, function, read_usage, result_text
from orchestra.models.adapters.reply_reader import Draft, DraftCall
from orchestra.models.adapters.transcript import EncodedMessages, Part, Transcript, data_url
from orchestra.models.adapters.wire import Json, encode, merge

# Compatible servers put reasoning in fields of their own, and some refuse a history that lacks it.
_REASONING_TEXTS = ("reasoning_content", "reasoning")


def create(endpoint: Endpoint) -> Model:
    return _Chat(endpoint)


class _Dialect:
    api = "chat"
    binds_history = False
    results_hold_media = False

    def user(
        self, results: Sequence[ToolResult], parts: Sequence[Part], after: Sequence[Json], read: ReadMedia
    ) -> list[Json]:
        answers = [
            {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)}
            for result in results
        ]
        # Many chat templates insist that the roles alternate, and some servers take only a string.
        texts = [part for part in parts if isinstance(part, str)]
        content = "\n\n".join(texts) if len(texts) == len(parts) else [_part(part, read) for part in parts]
        return [*answers, {"role": "user", "content": content}] if parts else answers

    def rebuilt(self, text: str, calls: Sequence[ToolCall]) -> list[Json]:
        return self.replayed([{"content": text}, *({} for _ in calls)], calls)

    def replayed(self, blocks: Sequence[Json], calls: Sequence[ToolCall]) -> list[Json]:
        """Return the model's own message. The blocks are the message's fields, then those of each call."""
        message, *extras = blocks
        made = [extra | _tool_call(call) for extra, call in zip(extras, calls, strict=True)]
        return [{"role": "assistant", **message, **({"tool_calls": made} if made else {})}]


def _part(part: Part, read: ReadMedia) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.is_picture:
        return {"type": "image_url", "image_url": {"url": data_url(part, read)}}
    return {"type": "file", "file": {"filename": PDF_NAME, "file_data": data_url(part, read)}}


def _tool_call(call: ToolCall) -> Json:
    arguments = encode(call.arguments).decode()
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


@dataclass
class _Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)

    def ends_before(self, call_id: str, name: str) -> bool:
        """Return whether a piece with this id and name starts a new call.

        Some servers give every call the same index or none, and some repeat the name in every piece.
        """
        if not (name and self.name):
            return False
        if call_id and self.id:
            return call_id != self.id
        if name != self.name:
            return True
        may_be_whole = bool(self.arguments) and self.arguments[-1].rstrip().endswith(("}", '}"'))
        return may_be_whole and read_arguments("".join(self.arguments)) is not None


class ChatReader(Reader):
    stops: ClassVar = {
        **dict.fromkeys(["stop", "eos", "eos_token", "end_turn", "stop_sequence"], Stop.DONE),
        **dict.fromkeys(["tool_calls", "function_call", "tool_use"], Stop.TOOLS),
        **dict.fromkeys(["length", "max_tokens", "model_length"], Stop.CUT),
        **dict.fromkeys(["content_filter", "refusal"], Stop.REFUSED),
        "malformed_function_call": Stop.BAD_CALL,
    }

    def __init__(self) -> None:
        self._deltas: list[Json] = []
        self._calls: list[_Call] = []
        self._reason = ""
        self._ends_with_usage = False

    def feed(self, event: Json) -> None:
        self._note_ending(event)
        self.usage = read_usage(event.get("usage") or {}, "prompt_tokens", "completion_tokens") or self.usage
        for choice in (event.get("choices") or [])[:1]:
            if choice.get("error"):
                raise ErrorResponse(choice["error"])
            whole = "message" in choice and "delta" not in choice
            delta = choice["message"] if whole else choice.get("delta") or {}
            self._deltas.append(delta)
            if old_style := delta.get("function_call"):
                self._add({"function": old_style})
            for position, piece in enumerate(delta.get("tool_calls") or []):
                self._add(piece | {"index": position} if whole else piece)
            self._reason = choice.get("finish_reason") or ("stop" if whole else self._reason)

    def _note_ending(self, event: Json) -> None:
        """Record whether the stream so far ends with its usage, which shows that it is complete.

        Some servers give no finish reason. Usage comes last, except from those that put it in every chunk.
        """
        counted = bool((event.get("usage") or {}).get("completion_tokens"))
        choices = event.get("choices") or []
        if any(
            value for choice in choices for key, value in (choice.get("delta") or {}).items() if key != "role"
        ):
            self._ends_with_usage = counted and self.usage is None and bool(self._deltas)
        elif counted:
            self._ends_with_usage = not choices or self.usage is None

    def _add(self, piece: Json) -> None:
        given = piece.get("function") or {}
        index, call_id, name = piece.get("index"), piece.get("id") or "", given.get("name") or ""
        call = next((earlier for earlier in reversed(self._calls) if index in (None, earlier.index)), None)
        if call is None or call.ends_before(call_id, name):
            call = _Call(index)
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        arguments = given.get("arguments")
        if arguments:
            call.arguments.append(arguments if isinstance(arguments, str) else encode(arguments).decode())
        if piece.get("extra_content"):
            call.extra["extra_content"] = piece["extra_content"]

    def _all(self, name: str) -> list[Any]:
        return [delta[name] for delta in self._deltas if delta.get(name)]

    def draft(self) -> Draft | None:
        if not self._reason and not self._ends_with_usage:
            return None
        text = "".join(map(_text, self._all("content")))
        if refusal := "".join(self._all("refusal")):
            return Draft("refusal", text, explanation=refusal)
        calls = [DraftCall(call.id, call.name, "".join(call.arguments)) for call in self._calls]
        own = {name: "".join(map(_text, self._all(name))) for name in _REASONING_TEXTS if self._all(name)}
        blocks: list[Json] = [{"content": text, **own}, *(call.extra for call in self._calls)]
        if details := [detail for some in self._all("reasoning_details") for detail in some]:
            blocks[0]["reasoning_details"] = details
        for extra in self._all("extra_content"):
            blocks[0]["extra_content"] = extra
        kept = blocks if calls or text.strip() else []
        return Draft(self._reason.lower() or "stop", text, calls, kept, reason_is_inferred=not self._reason)


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


class _Chat(OpenAIAdapter):
    dialect = _Dialect()
    reader = ChatReader

    def events(
        self, request: Request, transcript: Transcript, history: EncodedMessages
    ) -> AsyncGenerator[Json, None]:
        effort = self._effort(request)
        body = self.settings(request, effort) | {
            "stream_options": {"include_usage": True},
            self.chat_limit_field: request.max_output_tokens,
            "reasoning_effort": effort,
            "tools": [{"type": "function", "function": function(tool)} for tool in transcript.tools] or None,
        }
        system = [encode({"role": "system", "content": request.system})] if request.system else []
        content = spliced(merge(body, request.provider_options), "messages", system + history.encoded)
        return self.post("/chat/completions", content)

    def _effort(self, request: Request) -> str | None:
        profile = self.profile
        must_not_reason = (
            self.endpoint.api == "chat" and request.tools and profile.chat_tools_need_no_reasoning
        )
        if must_not_reason and "none" in profile.efforts and not request.reasoning_effort:
            return "none"
        effort = profile.effort(request.reasoning_effort)
        # OpenAI has `max` on Responses only.
        return "xhigh" if effort == "max" and self.reasons else effort
