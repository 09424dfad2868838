"""Anthropic's Messages API, also as Bedrock and Vertex serve it."""

import hashlib
import json
import math
import re

from tests.support.providers.asked import Call, Said
from tests.support.providers.files import decode_file
from tests.support.providers.rules import (
    NO_TOOLS,
    halves,
    new_id,
    require,
    require_known,
    require_object_schema,
    require_tools,
    sign,
    text_of,
)

FIELDS = """model max_tokens messages system tools tool_choice stream thinking output_config cache_control
    metadata stop_sequences service_tier speed container inference_geo diagnostics
    temperature top_p top_k context_management"""
COUNTED_FIELDS = (
    "model messages system tools tool_choice thinking output_config cache_control context_management"
)
TOOL_FIELDS = """name description input_schema type cache_control defer_loading strict eager_input_streaming
    input_examples allowed_callers"""
BILLING_LINE = "x-anthropic-billing-header:"
STOPS = {
    "cut": "max_tokens",
    "refused": "refusal",
    "paused": "pause_turn",
    "bad_call": "schema_enforcement_failed",
}
ERRORS = {
    "invalid": (400, "invalid_request_error", ""),
    "auth": (401, "authentication_error", "invalid API key"),
    "unknown_model": (404, "not_found_error", "model: {model}"),
    "rate_limit": (429, "rate_limit_error", "This request would exceed your organization's rate limit."),
    "quota": (429, "rate_limit_error", "You have reached your monthly spend limit."),
    "overflow": (400, "invalid_request_error", "prompt is too long: {tokens} tokens > {window} maximum"),
    "no_tools": (400, "invalid_request_error", NO_TOOLS),
    "server": (500, "api_error", "Internal server error"),
    "overloaded": (529, "overloaded_error", "Overloaded"),
}


def key(headers):
    return headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")


def read(asked):
    body = asked.body
    if cloud := re.search(r"/models?/([^/]+)[/:](invoke|streamRawPredict)", asked.path):
        require("anthropic_version" in body and "model" not in body, "the model belongs in the path")
        require_known(body, f"{FIELDS} anthropic_version anthropic_beta", "body")
        asked.model, asked.stream = cloud[1], True
    else:
        require("anthropic-version" in asked.headers, "anthropic-version: header is required")
        require_known(body, COUNTED_FIELDS if asked.is_count else FIELDS, "body")
        asked.model, asked.stream = body["model"], body.get("stream", False)
    asked.max_output_tokens = None if asked.is_count else body["max_tokens"]
    asked.system = text_of(body.get("system"))
    asked.tools = [tool["name"] for tool in body.get("tools", [])]
    _check_settings(asked)
    _read_messages(asked)
    _check_files(asked, is_bedrock=bool(cloud) and cloud[2] == "invoke")


def _check_files(asked, is_bedrock):
    pictures = [file for file in asked.files if not file.pages]
    require(len(asked.raw) <= (20 if is_bedrock else 32) * 10**6, "request_too_large")
    require(len(pictures) <= 100, "too many images and documents")
    require(sum(file.pages for file in asked.files) <= 100, "A maximum of 100 PDF pages may be provided.")
    longest = 2000 if len(pictures) > 20 else 8000
    for picture in pictures:
        require(len(picture.data) * 4 / 3 <= 5 * 2**20, "image exceeds 5 MB maximum")
        require(max(picture.size) <= longest, f"image dimensions exceed max allowed size: {longest} pixels")


def _files(content):
    files = []
    for block in _blocks(content):
        kinds = ("text", "image", "document", "tool_reference")
        require(block["type"] in kinds, f"unexpected block `{block['type']}`")
        if block["type"] in ("image", "document"):
            source = block["source"]
            require_known(source, "type media_type data", "source")
            require(source["type"] == "base64", "source.type: expected base64")
            types = (
                "image/jpeg image/png image/gif image/webp" if block["type"] == "image" else "application/pdf"
            )
            files.append(decode_file(source["media_type"], source["data"], types))
    return tuple(files)


def _check_settings(asked):
    body = asked.body
    require(asked.is_count or body["max_tokens"] >= 1, "max_tokens: must be at least 1")
    if asked.headers.get("anthropic-version", "9") >= "2026-10-21":
        require(not {"temperature", "top_p", "top_k"} & set(body), "sampling parameters are not supported")
    require_tools(asked.tools, r"[a-zA-Z0-9_-]{1,128}")
    for tool in body.get("tools", []):
        if tool.get("type", "custom") == "custom":
            require_known(tool, TOOL_FIELDS, "tool")
            require_object_schema(tool["input_schema"])
    if isinstance(body.get("system"), list):
        _check_text(body["system"])
    thinking = body.get("thinking", {}).get("type")
    if "context_management" in body:
        _require_beta(asked, "context-management-2025-06-27", "context_management")
        clears = any(
            edit["type"].startswith("clear_thinking") for edit in body["context_management"]["edits"]
        )
        require(thinking in ("enabled", "adaptive") or not clears, "clear_thinking requires thinking")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require(
        not (forced and thinking == "enabled"), "thinking may not be enabled when tool_choice forces a tool"
    )
    if re.search(r"(opus|sonnet|fable)-5|opus-4-[7-9]", asked.model):
        require(thinking != "enabled", "budget_tokens is not supported: use adaptive thinking")
    if re.search(r"opus-5-[5-9]|fable-5-[1-9]", asked.model):
        require(not forced and thinking != "disabled", "forced tools and disabled thinking are not supported")
    if "haiku-4-5" in asked.model:
        require(thinking != "adaptive" and "output_config" not in body, "adaptive thinking is not supported")
    if thinking == "enabled":
        require(
            1024 <= body["thinking"]["budget_tokens"] < body.get("max_tokens", math.inf),
            "budget_tokens is out of range",
        )
    effort = body.get("output_config", {}).get("effort", "high")
    require(effort in ("low", "medium", "high", "xhigh", "max"), f"unknown effort level {effort!r}")
    require(asked.raw.count(b'"cache_control":') <= 4, "a maximum of 4 blocks with cache_control")


def _require_beta(asked, flag, field):
    flags = [each.strip() for each in asked.headers.get("anthropic-beta", "").split(",")]
    require(flag in flags + asked.body.get("anthropic_beta", []), f"{field}: Extra inputs are not permitted")


def _check_text(blocks):
    for block in blocks:
        require(
            block["type"] != "text" or block["text"].strip(), "text blocks must contain non-whitespace text"
        )


def _blocks(content):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    return [{name: value for name, value in block.items() if name != "cache_control"} for block in blocks]


def _read_messages(asked):
    body = asked.body
    messages = body["messages"]
    require(messages and messages[0]["role"] == "user", "the first message must use the user role")
    # Claude Code starts its system text with a line that is for the service and not for the model.
    system = [each for each in _blocks(body.get("system")) if not each["text"].startswith(BILLING_LINE)]
    covered = [system, _blocks(body.get("tools"))]
    prefix = hashlib.sha256(json.dumps(covered, sort_keys=True).encode())
    seen, waiting = set(), {}
    for message in messages:
        blocks = _blocks(message.get("content"))
        require(blocks or message.get("output_config"), "all messages must have non-empty content")
        _check_text(blocks)
        if message["role"] == "system":
            require(not waiting, "tool_use ids were found without tool_result blocks immediately after")
            _read_system(asked, message, blocks)
        elif message["role"] == "assistant":
            require(not waiting, "tool_use ids were found without tool_result blocks immediately after")
            waiting = _read_reply(asked, blocks, seen, prefix.hexdigest())
        else:
            _read_user(asked, blocks, waiting)
        prefix.update(json.dumps([message["role"], blocks], sort_keys=True).encode())
    require(not seen or asked.tools, "requests which include tool_use blocks must define tools")
    paused = messages[-1]["role"] == "assistant" and blocks[-1]["type"] == "server_tool_use"
    require(messages[-1]["role"] != "assistant" or paused, "this model does not support assistant prefill")
    asked.prefix = prefix.hexdigest()


def _read_system(asked, message, blocks):
    require(not re.search(r"-[34]-[0-7]", asked.model), 'Unexpected role "system"')
    require_known(message, "role content output_config clear_at", "message")
    for block in blocks:
        require(
            block["type"] in ("text", "tool_addition", "tool_removal"), "unexpected block in a system message"
        )
        if block["type"] != "text":
            _require_beta(asked, "mid-conversation-tool-changes-2026-07-01", block["type"])
    asked.system += "\n" + text_of(blocks)


def _read_reply(asked, blocks, seen, prefix):
    calls = []
    for position, block in enumerate(blocks):
        if block["type"] == "thinking":
            require(position == 0, "thinking blocks must keep their order")
            own, _, bound = block["signature"].partition(".")
            require(own == sign(block["thinking"]), "invalid signature in thinking block")
            require(bound == sign(prefix), "the thinking block is bound to a different conversation")
        elif block["type"] == "redacted_thinking":
            require(block["data"] == sign(prefix), "invalid data in redacted_thinking block")
        elif block["type"] == "tool_use":
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id does not match the pattern")
            require(block["id"] not in seen, "tool_use ids must be unique")
            require(isinstance(block["input"], dict), "tool_use.input must be an object")
            seen.add(block["id"])
            calls.append(Call(block["name"], block["input"], block["id"]))
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    asked.messages.append(Said("assistant", text, tuple(calls)))
    return {each.id: each.name for each in calls}


def _read_user(asked, blocks, waiting):
    for block in blocks:
        if block["type"] == "tool_result":
            require(block["tool_use_id"] in waiting, "unexpected tool_use_id found in tool_result blocks")
            text, failed = text_of(block.get("content")), block.get("is_error", False)
            require(text or not failed, "content cannot be empty if is_error is true")
            name, files = waiting.pop(block["tool_use_id"]), _files(block.get("content"))
            require(not (files and failed), "all content must be type `text` if `is_error` is true")
            asked.messages.append(Said("tool", text, name=name, is_error=failed, files=files))
        else:
            require(not waiting, "tool_result blocks must come before any text")
            asked.messages.append(Said("user", block.get("text", ""), files=_files([block])))
    require(not waiting, "tool_use ids were found without tool_result blocks immediately after")


def error(fault, message, wait):
    status, kind, usual = ERRORS[fault]
    detail = {"type": kind, "message": message or usual}
    if fault == "quota":
        detail["details"] = {"error_code": "enforced_spend_limit_reached"}
    headers = {} if wait is None else {"retry-after": f"{wait:g}"}
    return status, {"type": "error", "error": detail, "request_id": new_id("req")}, headers


def stream_error():
    return {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def whole(asked, turn, usage):
    # Current models hide their reasoning: the text is empty, and the signature carries it.
    content = [{"type": "thinking", "thinking": "", "signature": f"{sign('')}.{sign(asked.prefix)}"}]
    if turn.text:
        content.append({"type": "text", "text": turn.text})
    for each in turn.calls:
        call_id = new_id("toolu") if each.id is None else each.id
        content.append({"type": "tool_use", "id": call_id, "name": each.name, "input": each.arguments})
    if turn.stop == "paused":
        content.append(
            {"type": "server_tool_use", "id": new_id("srvtoolu"), "name": "web_search", "input": {}}
        )
    finished = "tool_use" if turn.calls else "end_turn"
    message = {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": asked.model,
        "content": content,
        "stop_reason": finished if turn.stop == "done" else STOPS.get(turn.stop, turn.stop),
        "stop_sequence": None,
        "stop_details": {"type": "refusal", "explanation": turn.text} if turn.stop == "refused" else None,
    }
    if usage:
        message["usage"] = {
            "input_tokens": usage.input - usage.cache_read - usage.cache_write,
            "cache_creation_input_tokens": usage.cache_write,
            "cache_read_input_tokens": usage.cache_read,
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
        }
    return message


def stream(asked, turn, usage):
    """The events before the stop reason, and those from it on."""
    message = whole(asked, turn, usage)
    start = {**message, "content": [], "stop_reason": None, "stop_details": None}
    ending = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    end = {"type": "message_delta", "delta": ending}
    if usage:
        start["usage"] = {**message["usage"], "output_tokens": 1, "output_tokens_details": None}
        end["usage"] = message["usage"]
    events = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        opening, deltas = _deltas(block, turn)
        events.append({"type": "content_block_start", "index": index, "content_block": block | opening})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return events, [end, {"type": "message_stop"}]


def _deltas(block, turn):
    if block["type"] == "thinking":
        return {"signature": ""}, [{"type": "signature_delta", "signature": block["signature"]}]
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in halves(block["text"])]
    pieces = ["", *halves(turn.arguments(Call(block["name"], block["input"])))]
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
