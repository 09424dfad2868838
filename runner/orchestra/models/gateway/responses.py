"""OpenAI's Responses API at the gateway."""

import time
from collections.abc import Iterator, Mapping
from itertools import takewhile
from uuid import uuid4

from orchestra.core.messages import Message, Reply, Stop, ToolCall, ToolResult, Usage, UserMessage
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters.base import PostingAdapter
from orchestra.models.adapters.openai_base import OpenAIAdapter
from orchestra.models.adapters.openai_responses import ResponsesReader
from orchestra.models.adapters.reply_reader import Draft
from orchestra.models.adapters.wire import Json, encode, merge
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

_FIELDS = words("""model input instructions max_output_tokens stream stream_options tools tool_choice text reasoning
    parallel_tool_calls include store background temperature top_p truncation metadata user safety_identifier
    service_tier prompt_cache_key prompt_cache_options prompt_cache_retention""")
_CALLS = ("function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call")
_RESULTS = (*(f"{kind}_output" for kind in _CALLS), "tool_search_output")
_FROM_MODEL = (*_CALLS, "tool_search_call", "reasoning")
_ITEMS = ("message", "additional_tools", "configuration_update", *_FROM_MODEL, *_RESULTS)
_TEXT_PARTS = ("input_text", "output_text", "text", "refusal", "reasoning_text", "summary_text")
_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "shell", "tool_search")
# Codex sets it for the models whose tools it declares in `additional_tools` items.
_LITE_HEADER = "x-openai-internal-codex-responses-lite"
_LEAST_OUTPUT = 16


class _Reader(ResponsesReader, WholeReader):
    def _end(self, response: Json, status: str) -> None:
        super()._end(response, status)
        self._response = response | {"status": status}

    def whole(self, draft: Draft, stop: Stop) -> Json:
        # The provider repeats the tools and instructions, which would fill the journal.
        return self._response | {"output": self._items, "tools": [], "instructions": None}


class Responses(ModelApi):
    name = "responses"
    path = "/v1/responses"
    upstream_path = "/responses"
    history_field = "input"
    limit_fields = ("max_output_tokens",)
    refusal_status = 429
    reader = _Reader

    def check_settings(self, body: Json) -> list[Opaque]:
        # Codex's own ids, which the API does not document.
        body.pop("client_metadata", None)
        require_fields(body, _FIELDS)
        check_openai_options(body)
        require(not body.pop("background", None), "Background mode is not allowed through the gateway.")
        require_fields(body.get("prompt_cache_options"), ("mode",))
        _check_reasoning_settings(body)
        as_text(body.get("instructions"))
        if isinstance(body.get("input"), str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        if not isinstance(choice := body.get("tool_choice"), str | None):
            for each in [as_object(choice), *as_objects(as_object(choice).get("tools"))]:
                require_among(each.get("type"), ("allowed_tools", *_TOOLS), "The provider's own tool")
        return list(_check_tools(body.get("tools")))

    def check_entry(self, entry: Json) -> list[Opaque]:
        kind = _kind(entry)
        require_among(kind, _ITEMS, "The input item")
        use_default_lifetime(entry)
        found = list(_check_tools(entry.get("tools")))
        if kind == "message":
            require_among(entry.get("role"), ("user", "assistant", "system", "developer"), "The role")
        elif kind == "reasoning":
            found.append(Opaque("reasoning", as_text(entry.get("encrypted_content"))))
        elif kind == "configuration_update":
            require_fields(entry, ("type", "id", "reasoning", "text"))
            require_fields(entry.get("reasoning"), ("effort",))
        elif kind == "shell_call":
            require_among(as_object(entry.get("environment")).get("type"), (None, "local"), "The environment")
        parts = _parts(entry.get("content")) + (
            [] if kind == "shell_call_output" else _parts(entry.get("output"))
        )
        return found + [file for part in parts for file in _check_part(part)]

    def headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        return {_LITE_HEADER: "true"} if sent.get(_LITE_HEADER) == "true" else {}

    def system(self, body: Json) -> str:
        opening = takewhile(lambda entry: not self.messages(entry), body["input"])
        texts = [body.get("instructions"), *(joined_text(_parts(entry.get("content"))) for entry in opening)]
        return "\n".join(filter(None, texts))

    def tools(self, body: Json) -> list[ToolSpec]:
        return [tool_spec(tool) for holder in [body, *body["input"]] for tool in _flat(holder.get("tools"))]

    def messages(self, entry: Json) -> list[Message]:
        kind, call_id = _kind(entry), as_text(entry.get("call_id"))
        if kind == "reasoning":
            return [Reply()]
        if kind == "custom_tool_call":
            arguments = {"input": as_text(entry.get("input"))}
            return [Reply(calls=(ToolCall(call_id, as_text(entry.get("name")), arguments),))]
        if kind in _FROM_MODEL:
            given = entry.get("arguments") or entry.get("action") or entry.get("operation") or {}
            return [
                Reply(calls=(tool_call(call_id, entry.get("name") or kind.removesuffix("_call"), given),))
            ]
        if kind == "shell_call_output":
            streams = (
                as_text(part.get(name))
                for part in _parts(entry.get("output"))
                for name in ("stdout", "stderr")
            )
            return [ToolResult(call_id, "", "".join(streams))]
        if kind in _RESULTS:
            return [ToolResult(call_id, "", joined_text(_parts(entry.get("output"))))]
        if kind != "message" or entry["role"] not in ("user", "assistant"):
            return []
        text = joined_text(_parts(entry.get("content")))
        return [UserMessage(text) if entry["role"] == "user" else Reply(text)]

    def with_text(self, entry: Json, text: str) -> list[Json]:
        return [entry, {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}]

    def without_reasoning(self, entries: list[Json], unwanted: set[str]) -> list[Json]:
        kept, is_orphan = [], False
        for entry in entries:
            if _kind(entry) == "reasoning":
                is_orphan = as_text(entry.get("encrypted_content")) in unwanted
                kept += [] if is_orphan else [entry]
            else:
                # An item that keeps its id must come with the reasoning that led to it.
                is_orphan &= _kind(entry) in _FROM_MODEL or entry.get("role") == "assistant"
                kept.append(merge(entry, {"id": None}) if is_orphan else entry)
        return kept

    def for_model(self, body: Json, model: str) -> Json:
        profile, reasoning = openai_profile(model), as_object(body.get("reasoning"))
        if not profile.efforts:
            return merge(body, {"reasoning": None, "include": None})
        effort = profile.effort(reasoning.get("effort"))
        return merge(body, {"reasoning": {"effort": effort, "context": None}}) if reasoning else body

    def limited(self, body: Json, output: int, adapter: PostingAdapter) -> Json:
        if isinstance(adapter, OpenAIAdapter) and adapter.is_openai:
            # Reasoning with only an id would be looked up among the account's stored responses.
            body = body | {"input": self.without_reasoning(body["input"], {""})}
        return body | {"max_output_tokens": output, "stream": True, "store": False}

    def output_limit(self, body: Json) -> int | None:
        limit = super().output_limit(body)
        return limit and max(limit, _LEAST_OUTPUT)

    def is_cumulative(self, body: Json) -> bool:
        return body.get("truncation") in (None, "disabled")

    def entries_of(self, whole: Json) -> list[Json]:
        return as_objects(whole["output"])

    def rebuilt(self, reply: Reply, model: str) -> Json:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": [part]}
        calls = [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": encode(call.arguments).decode(),
            }
            for call in reply.calls
        ]
        usage = reply.usage or Usage()
        return {
            "id": f"resp_{uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "completed",
            "output": [item | {"status": "completed"} for item in ([message] if reply.text else []) + calls],
            "usage": {
                "input_tokens": usage.input,
                "output_tokens": usage.output,
                "total_tokens": usage.total,
            },
        }

    def answer(self, whole: Json, request: Json) -> HttpResponse:
        if not request.get("stream"):
            return HttpResponse(200, encode(whole))
        return event_stream(
            event | {"sequence_number": number} for number, event in enumerate(_events(whole))
        )

    def overflow(self, request: Json, window: int) -> HttpResponse:
        if not request.get("stream"):
            return super().overflow(request, window)
        # OpenAI reports it inside the stream, and Codex knows it only there.
        error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
        return self.answer(
            self.rebuilt(Reply(), request["model"]) | {"status": "failed", "error": error}, request
        )


def _kind(entry: Json) -> str:
    return as_text(entry.get("type")) or ("message" if "role" in entry else "item_reference")


def _parts(content: object) -> list[Json]:
    return [{"type": "input_text", "text": content}] if isinstance(content, str) else as_objects(content)


def _flat(tools: object) -> Iterator[Json]:
    for tool in as_objects(tools):
        yield from _flat(tool.get("tools")) if tool.get("type") == "namespace" else [tool]


def _check_reasoning_settings(body: Json) -> None:
    reasoning = as_object(body.get("reasoning"))
    require_fields(reasoning, ("effort", "summary", "generate_summary", "context", "mode"))
    require_among(reasoning.get("mode"), (None, "standard"), "The reasoning mode")
    as_text(reasoning.get("effort"))


def _check_tools(tools: object) -> Iterator[Opaque]:
    for tool in _flat(tools):
        kind = tool.get("type")
        require_among(kind, _TOOLS, "The provider's own tool")
        if kind == "shell":
            require_among(
                as_object(tool.get("environment")).get("type"), ("local",), "The shell's environment"
            )
        if kind == "tool_search":
            require_among(tool.get("execution"), ("client",), "A tool search with the execution")
        if kind not in ("function", "custom"):
            yield Opaque("built_in_tool")


def _check_part(part: Json) -> Iterator[Opaque]:
    require_among(part.get("type"), (*_TEXT_PARTS, "input_image", "input_file"), "The content part")
    require(not (part.get("file_id") or part.get("file_url")), BY_REFERENCE)
    use_default_lifetime(part)
    if part["type"] == "input_image" or part.get("image_url"):
        yield inline_file("picture", part.get("image_url"))
    if part["type"] == "input_file":
        yield inline_file("document", part.get("file_data"))


def _events(response: Json) -> Iterator[Json]:
    unfinished = dict.fromkeys(("usage", "error", "incomplete_details"))
    yield {
        "type": "response.created",
        "response": response | unfinished | {"status": "in_progress", "output": []},
    }
    for index, item in enumerate(response["output"]):
        place = {"output_index": index}
        name = {"message": "content", "function_call": "arguments", "custom_tool_call": "input"}.get(
            item["type"]
        )
        empty = {name: [] if name == "content" else ""} if name else {}
        yield {"type": "response.output_item.added", "item": item | empty, **place}
        within = place | {"item_id": item.get("id") or ""}
        if name == "content":
            yield from _text_events(item["content"], within)
        elif name:
            yield {"type": f"response.{item['type']}_{name}.delta", "delta": item.get(name) or "", **within}
            yield {"type": f"response.{item['type']}_{name}.done", name: item.get(name) or "", **within}
        yield {"type": "response.output_item.done", "item": item, **place}
    yield {"type": f"response.{response['status']}", "response": response}


def _text_events(parts: list[Json], item: Json) -> Iterator[Json]:
    for index, part in enumerate(parts):
        within, is_text = item | {"content_index": index}, part.get("type") == "output_text"
        yield {
            "type": "response.content_part.added",
            "part": part | {"text": ""} if is_text else part,
            **within,
        }
        if is_text:
            text = part.get("text") or ""
            yield {"type": "response.output_text.delta", "delta": text, "logprobs": [], **within}
            yield {"type": "response.output_text.done", "text": text, "logprobs": [], **within}
        yield {"type": "response.content_part.done", "part": part, **within}
