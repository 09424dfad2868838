"""OpenAI's Responses API."""

import json
import re

from tests.support.providers import openai
from tests.support.providers.asked import Call, Said
from tests.support.providers.rules import OVERLOADED, halves, new_id, require, require_known, sign, text_of

FIELDS = """model input instructions tools tool_choice parallel_tool_calls stream store include reasoning text
    max_output_tokens temperature top_p metadata prompt_cache_key prompt_cache_options service_tier truncation
    safety_identifier user"""
CALLS = ("function_call", "custom_tool_call")
INCOMPLETE = {"cut": "max_output_tokens"}

key = openai.key


def read(asked):
    body = asked.body
    require_known(body, FIELDS, "body")
    asked.model, asked.stream = body["model"], body.get("stream", False)
    asked.system = body.get("instructions") or ""
    asked.max_output_tokens = body.get("max_output_tokens")
    require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens: expected a value >= 16")
    openai.check_sampling(asked, body.get("reasoning", {}).get("effort"))
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    require(items, "input must not be empty")
    _read_tools(asked, items)
    _check_reasoning(asked, items)
    _read_items(asked, items)
    openai.check_files(asked)


def _read_tools(asked, items):
    added = [item for item in items if item.get("type") == "additional_tools"]
    require(
        all(item["role"] == "developer" for item in added), "additional_tools: the role must be developer"
    )
    tools = []
    for tool in (tool for holder in [asked.body, *added] for tool in holder.get("tools", [])):
        if tool["type"] == "namespace":
            require_known(tool, "type name description tools", "namespace")
            tools += [each | {"namespace": tool["name"]} for each in tool["tools"]]
        else:
            tools.append(tool)
    for tool in tools:
        if tool["type"] == "custom":
            require_known(tool, "type name description format defer_loading namespace", "custom tool")
    openai.check_functions([{"strict": True} | tool for tool in tools if tool["type"] == "function"])
    asked.declared = {tool.get("name", tool["type"]): tool for tool in tools}
    asked.tools = list(asked.declared)


def _files(content):
    files = []
    for part in content if isinstance(content, list) else ():
        require(
            part["type"] in ("input_text", "input_image", "input_file"), f"Invalid value: '{part['type']}'."
        )
        if part["type"] != "input_text":
            is_picture = part["type"] == "input_image"
            files.append(openai.picture(part["image_url"]) if is_picture else openai.pdf(part))
    return tuple(files)


def _family(item):
    """The items of one response share the start of their ids."""
    return item.get("id", "").partition("_")[2][:24]


def _check_reasoning(asked, items):
    present = set()
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning":
            content = item.get("encrypted_content")
            require(content or asked.body.get("store", True), f"Item with id '{item['id']}' not found.")
            require(
                content in (None, sign(asked.model, item["id"])),
                "the encrypted content could not be verified",
            )
            require("summary" in item, "missing required parameter: summary")
            require(
                _family(following) == _family(item),
                "reasoning was provided without its required following item",
            )
            present.add(_family(item))
        elif _family(item) and (item.get("type") in CALLS or item.get("role") == "assistant"):
            require(
                _family(item) in present, f"'{item['id']}' was provided without its required reasoning item"
            )


def _read_items(asked, items):
    waiting = {}
    for item in items:
        kind = item.get("type", "message")
        if kind in CALLS:
            require(0 < len(item["call_id"]) <= 64, "call_id must have 1 to 64 characters")
            require(item["call_id"] not in waiting, "duplicate call_id")
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", item["name"]), "a call's name does not match the pattern")
            waiting[item["call_id"]] = item["name"]
            given = json.loads(item["arguments"]) if kind == "function_call" else {"input": item["input"]}
            _extend_reply(asked, calls=(Call(item["name"], given, item["call_id"]),))
        elif kind.removesuffix("_output") in CALLS:
            require(item["call_id"] in waiting, "No tool call found for function call output")
            output, name = item["output"], waiting.pop(item["call_id"])
            asked.messages.append(Said("tool", text_of(output), name=name, files=_files(output)))
        elif kind == "message" and item["role"] == "assistant":
            _extend_reply(asked, text=text_of(item["content"]))
        elif kind == "message" and item["role"] == "user":
            asked.messages.append(Said("user", text_of(item["content"]), files=_files(item["content"])))
        elif kind == "message":
            asked.system += text_of(item["content"])
    require(not waiting, "No tool output found for function call")


def _extend_reply(asked, text="", calls=()):
    begun = asked.messages and asked.last.role == "assistant"
    before = asked.messages.pop() if begun else Said("assistant")
    asked.messages.append(Said("assistant", before.text + text, before.calls + calls))


def error(fault, message, wait):
    status, body, headers = openai.error(fault, message, wait)
    return 400 if fault == "unknown_model" else status, body, headers


def stream_error():
    return {
        "type": "error",
        "code": "server_error",
        "message": OVERLOADED,
        "param": None,
        "sequence_number": 99,
    }


def _output(asked, turn):
    thought = new_id("rs")
    family = thought.removeprefix("rs_")
    items = [
        {"id": thought, "type": "reasoning", "summary": [], "encrypted_content": sign(asked.model, thought)}
    ]
    if turn.text:
        part = {"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}
        items.append(
            {
                "id": f"msg_{family}",
                "type": "message",
                "role": "assistant",
                "status": "completed",
                "phase": "commentary" if turn.calls else "final_answer",
                "content": [{"type": "refusal", "refusal": turn.text} if turn.stop == "refused" else part],
            }
        )
    for number, each in enumerate(turn.calls):
        tool = asked.declared.get(each.name, {})
        if tool.get("type") == "custom":
            own = {
                "id": f"ctc_{family}{number}",
                "type": "custom_tool_call",
                "input": each.arguments["input"],
            }
        else:
            own = {"id": f"fc_{family}{number}", "type": "function_call", "arguments": turn.arguments(each)}
            own["status"] = "incomplete" if turn.stop == "cut" else "completed"
        items.append(
            {
                **own,
                "call_id": new_id("call") if each.id is None else each.id,
                "name": each.name,
                **({"namespace": tool["namespace"]} if "namespace" in tool else {}),
            }
        )
    return items


def whole(asked, turn, usage):
    complete = turn.stop in ("done", "refused", "bad_call")
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": 1,
        "model": asked.model,
        "status": "completed" if complete else "incomplete",
        "incomplete_details": None if complete else {"reason": INCOMPLETE.get(turn.stop, turn.stop)},
        "error": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": asked.body.get("tools", []),
        "output": _output(asked, turn),
        "usage": usage
        and {
            "input_tokens": usage.input,
            "input_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.total,
        },
    }


def stream(asked, turn, usage):
    response = whole(asked, turn, usage)
    begun = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(response["output"]):
        opening, kind, text = {
            "reasoning": ({"encrypted_content": "unfinished"}, "", ""),
            "message": ({"content": []}, "output_text", turn.text),
            "function_call": ({"arguments": ""}, "function_call_arguments", item.get("arguments")),
            "custom_tool_call": ({"input": ""}, "custom_tool_call_input", item.get("input")),
        }[item["type"]]
        place = {"output_index": index}
        events.append({"type": "response.output_item.added", "item": item | opening, **place})
        within = place | {"item_id": item["id"]}
        if item["type"] == "message":
            within |= {"content_index": 0, "logprobs": []}
        events += [{"type": f"response.{kind}.delta", "delta": piece, **within} for piece in halves(text)]
        events.append({"type": "response.output_item.done", "item": item, **place})
    events.append({"type": f"response.{response['status']}", "response": response})
    numbered = [event | {"sequence_number": number} for number, event in enumerate(events)]
    return numbered[:-1], numbered[-1:]
