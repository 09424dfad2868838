"""OpenAI's Chat Completions API."""

import json
import re

from tests.support.providers import openai
from tests.support.providers.asked import Call, Said
from tests.support.providers.rules import NeedsResponses, halves, new_id, require, require_known, text_of

FIELDS = """model messages tools tool_choice parallel_tool_calls stream stream_options max_tokens n stop seed
    max_completion_tokens temperature top_p reasoning_effort response_format frequency_penalty
    presence_penalty prompt_cache_key metadata store user service_tier"""
STOPS = {"cut": "length", "refused": "content_filter", "bad_call": "tool_calls"}

key = openai.key
error = openai.error


def read(asked):
    body = asked.body
    require_known(body, FIELDS, "body")
    asked.model, asked.stream = body["model"], body.get("stream", False)
    asked.max_output_tokens = body.get("max_completion_tokens") or body.get("max_tokens")
    require(body.get("tools") != [], "tools: empty array")
    functions = [tool["function"] for tool in body.get("tools", [])]
    asked.tools = [each["name"] for each in functions]
    openai.check_functions(functions)
    openai.check_sampling(asked, body.get("reasoning_effort"))
    if openai.gpt_version(asked.model) >= 5:
        require(
            not {"max_tokens", "stop"} & set(body), "max_tokens and stop are not supported with this model"
        )
    if openai.gpt_version(asked.model) >= 5.6 and functions and body.get("reasoning_effort") != "none":
        raise NeedsResponses("Function tools with reasoning are not supported here: use /v1/responses.")
    require(body["messages"], "messages: empty array")
    _read_messages(asked)
    openai.check_files(asked)


def _files(content):
    files = []
    for part in content if isinstance(content, list) else ():
        require(part["type"] in ("text", "image_url", "file"), f"Invalid value: '{part['type']}'.")
        if part["type"] != "text":
            is_picture = part["type"] == "image_url"
            files.append(openai.picture(part["image_url"]["url"]) if is_picture else openai.pdf(part["file"]))
    return tuple(files)


def _read_messages(asked):
    waiting = {}
    for message in asked.body["messages"]:
        role, text = message["role"], text_of(message.get("content"))
        files = _files(message.get("content"))
        require(role == "user" or not files, "Image URLs are only allowed for messages with role 'user'")
        if role == "tool":
            require(message["tool_call_id"] in waiting, "a tool message must answer a preceding tool call")
            asked.messages.append(Said("tool", text, name=waiting.pop(message["tool_call_id"])))
            continue
        require(not waiting, "tool_calls must be followed by a tool message for each tool_call_id")
        if role == "assistant":
            calls = _read_calls(message)
            waiting = {each.id: each.name for each in calls}
            require(len(waiting) == len(calls), "duplicate tool call id")
            asked.messages.append(Said("assistant", text, calls))
        elif role == "user":
            asked.messages.append(Said("user", text, files=files))
        else:
            asked.system += text
    require(not waiting, "tool_calls must be followed by a tool message for each tool_call_id")


def _read_calls(message):
    require(message.get("tool_calls") != [], "tool_calls: empty array")
    require(message.get("content") is not None or message.get("tool_calls"), "content: expected a string")
    calls = []
    for each in message.get("tool_calls") or []:
        function = each["function"]
        require(0 < len(each["id"]) <= 40, "a tool call's id must have 1 to 40 characters")
        require(re.fullmatch(r"[a-zA-Z0-9_-]+", function["name"]), "a call's name does not match the pattern")
        calls.append(Call(function["name"], json.loads(function["arguments"]), each["id"]))
    return tuple(calls)


def stream_error():
    return error("overloaded", "", None)[1]


def whole(asked, turn, usage):
    message = {"role": "assistant", "content": turn.text or None, "refusal": None}
    if turn.calls:
        message["tool_calls"] = [
            {
                "id": new_id("call") if each.id is None else each.id,
                "type": "function",
                "function": {"name": each.name, "arguments": turn.arguments(each)},
            }
            for each in turn.calls
        ]
    finished = "tool_calls" if turn.calls else "stop"
    reason = finished if turn.stop == "done" else STOPS.get(turn.stop, turn.stop)
    return {
        "id": new_id("chatcmpl"),
        "object": "chat.completion",
        "created": 1,
        "model": asked.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": usage
        and {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.total,
            "prompt_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        },
    }


def stream(asked, turn, usage):
    completion = whole(asked, turn, usage)
    [choice] = completion["choices"]
    base = completion | {"object": "chat.completion.chunk", "usage": None}

    def chunk(delta, reason=None):
        return base | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    events = [chunk({"role": "assistant", "content": "", "refusal": None})]
    events += [chunk({"content": piece}) for piece in halves(turn.text)]
    for index, each in enumerate(choice["message"].get("tool_calls", [])):
        opening = each | {"index": index, "function": each["function"] | {"arguments": ""}}
        pieces = [
            {"index": index, "function": {"arguments": p}} for p in halves(each["function"]["arguments"])
        ]
        events += [chunk({"tool_calls": [piece]}) for piece in (opening, *pieces)]
    ending = [chunk({}, choice["finish_reason"])]
    if usage and asked.body.get("stream_options", {}).get("include_usage"):
        ending.append(base | {"choices": [], "usage": completion["usage"]})
    return events, [*ending, "[DONE]"]
