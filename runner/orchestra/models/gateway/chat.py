"""OpenAI's Chat Completions API at the gateway."""

import time
from collections.abc import Iterator, Mapping
from uuid import uuid4

from orchestra.core.messages import Message, Reply, Stop, ToolResult, Usage, UserMessage
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters.base import PostingAdapter
from orchestra.models.adapters.openai_base import OpenAIAdapter
from orchestra.models.adapters.openai_chat import ChatReader
from orchestra.models.adapters.reply_reader import Draft
from orchestra.models.adapters.wire import Json, encode, fresh_id, merge
from orchestra.models.gateway.api import (
    BY_REFERENCE,
    HttpResponse,
    ModelApi,
    Opaque,
    WholeReader,
    check_openai_options,
    event_stream,
    inline_file,
    joined_text,
    tool_call,
    tool_spec,
    use_default_lifetime,
)
from orchestra.models.gateway.body import (
    as_object,
    as_objects,
    as_text,
    require,
    require_among,
    require_fields,
    words,
)
from orchestra.models.profiles import openai_profile

_FIELDS = words("""model messages max_tokens max_completion_tokens stream stream_options tools tool_choice n stop seed
    parallel_tool_calls temperature top_p top_k min_p frequency_penalty presence_penalty reasoning_effort verbosity
    response_format store metadata user safety_identifier service_tier prompt_cache_key prompt_cache_options
    prompt_cache_retention""")
_MESSAGE_FIELDS = words("""role content name refusal tool_calls tool_call_id annotations cache_control reasoning
    reasoning_content reasoning_details extra_content provider_specific_fields""")
_FINISH_REASONS = {Stop.CUT: "length", Stop.REFUSED: "content_filter"}


class _Reader(ChatReader, WholeReader):
    def __init__(self) -> None:
        super().__init__()
        self._fields: Json = {}

    def feed(self, event: Json) -> None:
        super().feed(event)
        self._fields |= {name: event[name] for name in ("id", "created", "model", "usage") if event.get(name)}

    def whole(self, draft: Draft, stop: Stop) -> Json:
        own, *extras = draft.blocks or [{}]
        calls = [
            extra | _function_call(call.id or fresh_id(uuid4().hex, ()), call.name, str(call.arguments))
            for extra, call in zip(extras, draft.calls, strict=True)
        ]
        message = own | {"content": draft.text or None, "refusal": draft.explanation or None}
        return _completion(message, calls, stop) | self._fields


class Chat(ModelApi):
    name = "chat"
    path = "/v1/chat/completions"
    upstream_path = "/chat/completions"
    limit_fields = ("max_tokens", "max_completion_tokens")
    reader = _Reader

    def check_settings(self, body: Json) -> list[Opaque]:
        require_fields(body, _FIELDS)
        check_openai_options(body)
        require_among(body.get("n"), (None, 1), "The number of replies")
        as_object(body.get("stream_options"))
        as_text(body.get("reasoning_effort"))
        for tool in as_objects(body.get("tools")):
            require_among(tool.get("type"), ("function",), "The tool type")
            use_default_lifetime(tool)
        if not isinstance(choice := body.get("tool_choice"), str | None):
            require_among(as_object(choice).get("type"), ("function", "allowed_tools"), "The tool choice")
        return []

    def check_entry(self, entry: Json) -> list[Opaque]:
        require_fields(entry, _MESSAGE_FIELDS)
        require_among(entry.get("role"), ("system", "developer", "user", "assistant", "tool"), "The role")
        use_default_lifetime(entry)
        return [file for part in _parts(entry.get("content")) for file in _check_part(part)]

    def headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        return {}

    def system(self, body: Json) -> str:
        entries = [entry for entry in body["messages"] if entry["role"] in ("system", "developer")]
        return "\n".join(joined_text(_parts(entry.get("content"))) for entry in entries)

    def tools(self, body: Json) -> list[ToolSpec]:
        return [tool_spec(as_object(tool.get("function"))) for tool in as_objects(body.get("tools"))]

    def messages(self, entry: Json) -> list[Message]:
        role, text = entry["role"], joined_text(_parts(entry.get("content")))
        if role == "assistant":
            made = [
                (each.get("id"), as_object(each.get("function")))
                for each in as_objects(entry.get("tool_calls"))
            ]
            calls = (tool_call(id, function.get("name"), function.get("arguments")) for id, function in made)
            return [Reply(text, tuple(calls))]
        if role == "tool":
            return [ToolResult(as_text(entry.get("tool_call_id")), "", text)]
        return [UserMessage(text)] if role == "user" else []

    def with_text(self, entry: Json, text: str) -> list[Json]:
        # Many chat templates insist that the roles alternate.
        if entry["role"] == "user" and isinstance(entry.get("content"), str):
            return [entry | {"content": f"{entry['content']}\n\n{text}"}]
        return [entry, {"role": "user", "content": text}]

    def without_reasoning(self, entries: list[Json], unwanted: set[str]) -> list[Json]:
        return entries

    def for_model(self, body: Json, model: str) -> Json:
        return merge(body, {"reasoning_effort": openai_profile(model).effort(body.get("reasoning_effort"))})

    def limited(self, body: Json, output: int, adapter: PostingAdapter) -> Json:
        assert isinstance(adapter, OpenAIAdapter)
        limits = dict.fromkeys(self.limit_fields) | {adapter.chat_limit_field: output}
        return merge(body, limits | {"stream": True, "stream_options": {"include_usage": True}})

    def entries_of(self, whole: Json) -> list[Json]:
        return [whole["choices"][0]["message"]]

    def rebuilt(self, reply: Reply, model: str) -> Json:
        calls = [_function_call(call.id, call.name, encode(call.arguments).decode()) for call in reply.calls]
        usage = reply.usage or Usage()
        counts = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.total,
        }
        return _completion({"content": reply.text}, calls, reply.stop) | {"model": model, "usage": counts}

    def answer(self, whole: Json, request: Json) -> HttpResponse:
        if not request.get("stream"):
            return HttpResponse(200, encode(whole))
        [choice] = whole["choices"]
        delta = dict(choice["message"])
        if "tool_calls" in delta:
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta["tool_calls"])]
        chunk = whole | {"object": "chat.completion.chunk", "usage": None}
        chunks = [
            chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        ]
        if as_object(request.get("stream_options")).get("include_usage"):
            chunks.append(chunk | {"choices": [], "usage": whole.get("usage")})
        return event_stream(chunks, b"data: [DONE]\n\n")


def _parts(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def _check_part(part: Json) -> Iterator[Opaque]:
    kind = as_text(part.get("type"))
    require_among(kind, ("text", "refusal", "image_url", "file"), "The content part")
    # Some servers go by a part's fields and not by its type.
    require_fields(part, ("type", kind, "cache_control", "prompt_cache_breakpoint"))
    use_default_lifetime(part)
    if kind == "image_url":
        yield inline_file("picture", as_object(part.get(kind)).get("url"))
    elif kind == "file":
        require(not as_object(part.get(kind)).get("file_id"), BY_REFERENCE)
        yield inline_file("document", as_object(part.get(kind)).get("file_data"))


def _function_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _completion(fields: Json, calls: list[Json], stop: Stop) -> Json:
    message = {"role": "assistant", **fields, **({"tool_calls": calls} if calls else {})}
    reason = _FINISH_REASONS.get(stop, "tool_calls" if calls else "stop")
    return {
        "id": f"chatcmpl-{uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }
