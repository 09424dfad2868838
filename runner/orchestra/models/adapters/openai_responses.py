"""OpenAI's Responses API, without anything stored on the server."""

from collections.abc import AsyncGenerator, Sequence
from typing import ClassVar

from orchestra.core.media import ReadMedia
from orchestra.core.messages import Stop, ToolCall, ToolResult
from orchestra.core.model import Endpoint, Model, Request
from orchestra.models.adapters.base import Reader, spliced
from orchestra.models.adapters.errors import ErrorResponse
from orchestra.models.adapters.openai_base import PDF_NAME, OpenAIAdapter, function, read_usage, result_text
from orchestra.models.adapters.reply_reader import Draft, DraftCall
from orchestra.models.adapters.transcript import EncodedMessages, Part, Transcript, captioned, data_url
from orchestra.models.adapters.wire import Json, encode, merge

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def create(endpoint: Endpoint) -> Model:
    return _Responses(endpoint)


class _Dialect:
    api = "responses"
    binds_history = False

    def __init__(self, results_hold_media: bool) -> None:
        self.results_hold_media = results_hold_media

    def user(
        self, results: Sequence[ToolResult], parts: Sequence[Part], after: Sequence[Json], read: ReadMedia
    ) -> list[Json]:
        outputs = [
            {"type": "function_call_output", "call_id": result.call_id, "output": self._output(result, read)}
            for result in results
        ]
        if texts := [part for part in parts if isinstance(part, str)]:
            contents = texts if len(texts) == len(parts) else [[_part(part, read) for part in parts]]
            return [*outputs, *({"role": "user", "content": content} for content in contents)]
        return outputs

    def _output(self, result: ToolResult, read: ReadMedia) -> str | list[Json]:
        if result.media and self.results_hold_media:
            return [_part(part, read) for part in (result_text(result), *captioned(result.media))]
        return result_text(result)

    def rebuilt(self, text: str, calls: Sequence[ToolCall]) -> list[Json]:
        # llama.cpp refuses an assistant's message that does not state its type.
        said = [{"type": "message", "role": "assistant", "content": text}] if text else []
        return [*said, *map(_function_call, calls)]

    def replayed(self, blocks: Sequence[Json], calls: Sequence[ToolCall]) -> list[Json]:
        made = map(_function_call, calls)
        return [block | next(made) if block["type"] == "function_call" else block for block in blocks]


def _part(part: Part, read: ReadMedia) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.is_picture:
        # `auto` may mean the original size, which has no bound on its tokens.
        return {"type": "input_image", "image_url": data_url(part, read), "detail": "high"}
    return {"type": "input_file", "filename": PDF_NAME, "file_data": data_url(part, read)}


def _function_call(call: ToolCall) -> Json:
    arguments = encode(call.arguments).decode()
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


class ResponsesReader(Reader):
    stops: ClassVar = {
        "completed": Stop.DONE,
        "max_output_tokens": Stop.CUT,
        "incomplete": Stop.CUT,
        "content_filter": Stop.REFUSED,
        "refusal": Stop.REFUSED,
    }
    # llama.cpp says `completed` however a reply ended.
    hides_cuts: ClassVar = True

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._reason = ""

    def feed(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind == "error":
            raise ErrorResponse(event)
        elif kind in _ENDINGS:
            self._end(event["response"], kind.removeprefix("response."))
        elif "output" in event:
            self._end(event, event.get("status") or "completed")

    def _end(self, response: Json, status: str) -> None:
        self.usage = read_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        if status == "failed":
            raise ErrorResponse(response.get("error"))
        self._items = self._items or response.get("output") or []
        self._reason = (response.get("incomplete_details") or {}).get("reason") or status

    def draft(self) -> Draft | None:
        if not self._reason:
            return None
        messages = [item["content"] for item in self._items if item["type"] == "message"]
        text = "\n\n".join("".join(part.get("text", "") for part in parts) for parts in messages)
        if refusals := [part["refusal"] for parts in messages for part in parts if part.get("refusal")]:
            return Draft("refusal", text, explanation=" ".join(refusals))
        made = [item for item in self._items if item["type"] == "function_call"]
        if self._reason == "completed" and any(item.get("status") == "incomplete" for item in made):
            return Draft("incomplete", text)
        calls = [DraftCall(item.get("call_id") or "", item["name"], item.get("arguments")) for item in made]
        return Draft(self._reason, text, calls, _replayable(self._items))


def _replayable(items: list[Json]) -> list[Json]:
    """Return the output items that can be sent back.

    Reasoning needs its encrypted content and a following item. An item's id needs that reasoning.
    """
    kept = [merge(item, {}) for item in items]
    while kept and kept[-1]["type"] == "reasoning":
        kept.pop()
    if all(item.get("encrypted_content") for item in kept if item["type"] == "reasoning"):
        return kept
    return [merge(item, {"id": None}) for item in kept if item["type"] != "reasoning"]


class _Responses(OpenAIAdapter):
    reader = ResponsesReader

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        # Other servers with this API take only text as a tool's output.
        self.dialect = _Dialect(results_hold_media=self.is_openai or self.reasons)

    def events(
        self, request: Request, transcript: Transcript, history: EncodedMessages
    ) -> AsyncGenerator[Json, None]:
        effort = self.profile.effort(request.reasoning_effort)
        # Strict mode, the default here, refuses every schema that has an optional property.
        tools = [{"type": "function", **function(tool), "strict": False} for tool in transcript.tools]
        body = self.settings(request, effort) | {
            "store": False,
            "instructions": request.system or None,
            "tools": tools or None,
            "max_output_tokens": request.max_output_tokens,
            "reasoning": {"effort": effort} if effort else None,
            "include": ["reasoning.encrypted_content"] if self.reasons else None,
        }
        return self.post(
            "/responses", spliced(merge(body, request.provider_options), "input", history.encoded)
        )
