"""Anthropic's Messages API at the gateway."""

import re
from collections.abc import Iterator, Mapping
from uuid import uuid4

from orchestra.core.messages import Message, Reply, Stop, ToolResult, Usage, UserMessage
from orchestra.core.tool import ToolSpec
from orchestra.models.adapters.anthropic import MessagesReader
from orchestra.models.adapters.base import PostingAdapter
from orchestra.models.adapters.reply_reader import Draft
from orchestra.models.adapters.wire import Json, encode, merge
from orchestra.models.gateway.api import (
    BY_REFERENCE,
    HttpResponse,
    ModelApi,
    Opaque,
    WholeReader,
    event_stream,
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
from orchestra.models.profiles import claude_profile

_FIELDS = words("""model messages max_tokens stream system tools tool_choice thinking output_config cache_control
    context_management metadata stop_sequences temperature top_p top_k service_tier speed inference_geo""")
_BLOCKS = words("""text image document thinking redacted_thinking tool_use tool_result tool_reference tool_addition
    tool_removal""")
# None of these has the provider run anything, or changes the listed price. Their dates may be any.
_BETAS = words("""claude-code interleaved-thinking context-management per-turn-control effort thinking-token-count
    mid-conversation-tool-changes mid-conversation-system mid-conversation-system-clear-at
    mid-conversation-output-config inline-tools thinking-binding-controls thinking-display-updates
    thinking-display-titles redact-thinking structured-outputs fine-grained-tool-streaming token-efficient-tools
    prompt-caching prompt-caching-scope token-counting task-budgets output-128k context-1m
    model-context-window-exceeded""")
_DATED = re.compile(r"([a-z0-9-]{1,60})-(\d{8}|\d{4}-\d\d-\d\d)", re.ASCII)
_CLIENT_TOOL = re.compile(r"(bash|text_editor|memory)_\d{8}")
_CLEARS_THINKING, _CLEARS_TOOL_USES = "clear_thinking_20251015", "clear_tool_uses_20250919"
_LEAST_THINKING = 1024
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}


class _Reader(MessagesReader, WholeReader):
    def __init__(self) -> None:
        super().__init__()
        self._opening: Json = {}

    def feed(self, event: Json) -> None:
        super().feed(event)
        if event.get("type") in ("message_start", "message"):
            self._opening = event.get("message") or event

    def whole(self, draft: Draft, stop: Stop) -> Json:
        ending = {name: self._ending.get(name) for name in ("stop_sequence", "stop_details")}
        usage = {"input_tokens": 0, "output_tokens": 0} | self._counts
        message = self._opening | {"type": "message", "role": "assistant", "content": self._content()}
        return (
            message | ending | {"stop_reason": self._ending.get("stop_reason") or "end_turn", "usage": usage}
        )


class Messages(ModelApi):
    name = "messages"
    path = "/v1/messages"
    upstream_path = "/v1/messages?beta=true"
    count_path = "/v1/messages/count_tokens"
    limit_fields = ("max_tokens",)
    reader = _Reader

    def check_settings(self, body: Json) -> list[Opaque]:
        require_fields(body, _FIELDS)
        require_among(body.get("service_tier"), (None, "auto", "standard_only"), "The service tier")
        require_among(body.get("speed"), (None, "standard"), "The speed")
        require_among(body.get("inference_geo"), (None, "global"), "The region")
        require_fields(body.get("output_config"), ("effort", "format", "task_budget"))
        as_text(as_object(body.get("output_config")).get("effort"))
        require_fields(body.get("context_management"), ("edits",))
        for edit in _edits(body):
            require_among(edit.get("type"), (_CLEARS_THINKING, _CLEARS_TOOL_USES), "The context edit")
        thinking = as_object(body.get("thinking"))
        if thinking.get("type") == "enabled":
            require(type(thinking.get("budget_tokens")) is int, "The thinking budget is not a count.")
        use_default_lifetime(body)
        tools = [part for tool in as_objects(body.get("tools")) for part in _check_tool(tool)]
        return [*tools, *_check_content(body.get("system"))]

    def check_entry(self, entry: Json) -> list[Opaque]:
        require_fields(entry, ("role", "content", "output_config", "clear_at"))
        require_among(entry.get("role"), ("user", "assistant", "system"), "The role")
        require_fields(entry.get("output_config"), ("effort",))
        return list(_check_content(entry.get("content")))

    def headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        flags = (_DATED.fullmatch(flag.strip()) for flag in sent.get("anthropic-beta", "").split(",")[:100])
        betas = ",".join(dict.fromkeys(flag[0] for flag in flags if flag and flag[1] in _BETAS))
        version = sent.get("anthropic-version", "")
        headers = {
            "anthropic-version": version if re.fullmatch(r"\d{4}-\d\d-\d\d", version) else "2023-06-01"
        }
        return headers | ({"anthropic-beta": betas} if betas else {})

    def system(self, body: Json) -> str:
        return joined_text(_blocks(body.get("system")))

    def tools(self, body: Json) -> list[ToolSpec]:
        return [tool_spec(tool, "input_schema") for tool in as_objects(body.get("tools"))]

    def messages(self, entry: Json) -> list[Message]:
        blocks = _blocks(entry.get("content"))
        if entry["role"] == "assistant":
            uses = [block for block in blocks if block["type"] == "tool_use"]
            calls = (tool_call(use.get("id"), use.get("name"), use.get("input")) for use in uses)
            return [Reply(joined_text(blocks), tuple(calls))]
        return list(map(_from_user, blocks)) if entry["role"] == "user" else []

    def with_text(self, entry: Json, text: str) -> list[Json]:
        return [entry | {"content": [*_blocks(entry.get("content")), {"type": "text", "text": text}]}]

    def without_reasoning(self, entries: list[Json], unwanted: set[str]) -> list[Json]:
        kept = []
        for entry in entries:
            blocks = _blocks(entry.get("content"))
            rest = [block for block in blocks if _signed(block) not in unwanted]
            if len(rest) == len(blocks):
                kept.append(entry)
            elif rest:
                kept.append(entry | {"content": rest})
        return kept

    def for_model(self, body: Json, model: str) -> Json:
        profile = claude_profile(model)
        settings = merge(as_object(body.get("output_config")), {})
        settings = merge(settings, {"effort": profile.effort(settings.get("effort"))})
        # Only the newest models take system messages in the history.
        entries = [entry for each in body["messages"] for entry in _as_user(each)]
        body = merge(body | {"output_config": settings or None, "messages": entries}, {})
        kind = as_object(body.get("thinking")).get("type")
        if kind == "enabled" and profile.adaptive_thinking:
            return body | {"thinking": {"type": "adaptive"}}
        return (
            body
            if kind == "enabled" or (kind == "adaptive" and profile.adaptive_thinking)
            else _no_thinking(body)
        )

    def limited(self, body: Json, output: int, adapter: PostingAdapter) -> Json:
        body = body | {"max_tokens": output, "stream": True}
        thinking = as_object(body.get("thinking"))
        if thinking.get("type") != "enabled" or thinking["budget_tokens"] < output:
            return body
        if output <= _LEAST_THINKING:
            return _no_thinking(body)
        return body | {"thinking": thinking | {"budget_tokens": output - 1}}

    def is_cumulative(self, body: Json) -> bool:
        return all(edit["type"] == _CLEARS_THINKING for edit in _edits(body))

    def entries_of(self, whole: Json) -> list[Json]:
        return [{"role": "assistant", "content": whole["content"]}]

    def rebuilt(self, reply: Reply, model: str) -> Json:
        said = [{"type": "text", "text": reply.text}] if reply.text else []
        uses = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            for call in reply.calls
        ]
        usage = reply.usage or Usage()
        return {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [*said, *uses],
            "stop_reason": "tool_use" if uses else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage.input, "output_tokens": usage.output},
        }

    def answer(self, whole: Json, request: Json) -> HttpResponse:
        if request.get("stream"):
            return event_stream(_events(whole))
        # Only a stream can carry the unfinished arguments of a call that was cut off.
        content = [
            block | {"input": {}} if isinstance(block.get("input"), str) else block
            for block in whole["content"]
        ]
        return HttpResponse(200, encode(whole | {"content": content}))

    def error(self, status: int, text: str, code: str = "") -> HttpResponse:
        error = {"type": _ERROR_TYPES.get(status, "invalid_request_error"), "message": text}
        return HttpResponse(status, encode({"type": "error", "error": error}))

    def overflow(self, request: Json, window: int) -> HttpResponse:
        return self.error(400, f"prompt is too long: it exceeds the maximum of {window} tokens")


def _blocks(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)


def _edits(body: Json) -> list[Json]:
    return as_objects(as_object(body.get("context_management")).get("edits"))


def _signed(block: Json) -> str | None:
    name = {"thinking": "signature", "redacted_thinking": "data"}.get(block["type"])
    return as_text(block.get(name)) if name else None


def _check_tool(tool: Json) -> Iterator[Opaque]:
    use_default_lifetime(tool)
    if _CLIENT_TOOL.fullmatch(as_text(tool.get("type"))):
        yield Opaque("built_in_tool")
    else:
        require_among(tool.get("type"), (None, "custom"), "The provider's own tool")


def _check_content(content: object) -> Iterator[Opaque]:
    for block in _blocks(content):
        kind = block.get("type")
        require_among(kind, _BLOCKS, "The content block")
        use_default_lifetime(block)
        if (signed := _signed(block)) is not None:
            yield Opaque("reasoning", signed)
        elif kind == "tool_result":
            yield from _check_content(block.get("content"))
        elif kind in ("image", "document"):
            yield from _check_file(block)
        elif kind == "tool_reference":
            yield Opaque("tool_reference")
        elif kind in ("tool_addition", "tool_removal"):
            tool = as_object(block.get("tool"))
            require_among(tool.get("type"), ("tool_reference", "tool_definition"), "The tool change")
            yield from _check_tool(as_object(tool.get("definition")))
            yield Opaque("tool_reference")


def _check_file(block: Json) -> Iterator[Opaque]:
    source = as_object(block.get("source"))
    require(source.get("type") in ("base64", "text", "content"), BY_REFERENCE)
    # With citations, the provider adds marks to every sentence, as many as it likes.
    is_cited = as_object(block.get("citations")).get("enabled")
    if source["type"] == "content":
        yield from _check_content(source.get("content"))
    if source["type"] == "base64" or is_cited:
        data = as_text(source.get("data"))
        yield Opaque("picture" if block["type"] == "image" else "document", data)


def _from_user(block: Json) -> Message:
    if block["type"] != "tool_result":
        return UserMessage(joined_text([block]))
    text = joined_text(_blocks(block.get("content")))
    return ToolResult(as_text(block.get("tool_use_id")), "", text, bool(block.get("is_error")))


def _as_user(entry: Json) -> list[Json]:
    if entry["role"] != "system":
        return [entry]
    texts = [block for block in _blocks(entry.get("content")) if block["type"] == "text"]
    return [{"role": "user", "content": texts}] if texts else []


def _no_thinking(body: Json) -> Json:
    edits = [edit for edit in _edits(body) if edit["type"] != _CLEARS_THINKING]
    return merge(body, {"thinking": None, "context_management": {"edits": edits} if edits else None})


def _events(message: Json) -> Iterator[Json]:
    ending = {name: message.get(name) for name in ("stop_reason", "stop_sequence", "stop_details")}
    yield {"type": "message_start", "message": message | {"content": []} | dict.fromkeys(ending)}
    for index, block in enumerate(message["content"]):
        empty, deltas = _deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _deltas(block: Json) -> tuple[Json, list[Json]]:
    """Return the fields that are empty when a block starts, and the deltas that fill them."""
    if block["type"] == "tool_use":
        given = block.get("input") or {}
        text = given if isinstance(given, str) else encode(given).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": text}]
    names = {"text": ["text"], "thinking": ["thinking", "signature"]}.get(block["type"], [])
    deltas = [{"type": f"{name}_delta", name: block[name]} for name in names if block.get(name)]
    return dict.fromkeys(names, ""), deltas
