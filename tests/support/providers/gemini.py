"""Gemini's generateContent API, also as Vertex serves it."""

import base64
import json
import re

from tests.support.providers.asked import Call, Said
from tests.support.providers.files import decode_file
from tests.support.providers.rules import (
    NO_TOOLS,
    OVERLOADED,
    halves,
    new_id,
    require,
    require_known,
    require_tools,
    sign,
    text_of,
)

FIELDS = "contents systemInstruction tools toolConfig generationConfig safetySettings cachedContent labels"
PLACEHOLDERS = (b"skip_thought_signature_validator", b"context_engineering_is_the_way_to_go")
STOPS = {
    "done": "STOP",
    "cut": "MAX_TOKENS",
    "refused": "SAFETY",
    "paused": "CONTINUATION",
    "bad_call": "MALFORMED_FUNCTION_CALL",
}
EXHAUSTED = "You exceeded your current quota, please check your plan and billing details."
ERRORS = {
    "invalid": (400, "INVALID_ARGUMENT", ""),
    "auth": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    "unknown_model": (404, "NOT_FOUND", "models/{model} is not found for API version v1."),
    "rate_limit": (429, "RESOURCE_EXHAUSTED", EXHAUSTED),
    "quota": (429, "RESOURCE_EXHAUSTED", EXHAUSTED),
    "overflow": (
        400,
        "INVALID_ARGUMENT",
        "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).",
    ),
    "no_tools": (400, "INVALID_ARGUMENT", NO_TOOLS),
    "server": (500, "INTERNAL", "An internal error has occurred."),
    "overloaded": (503, "UNAVAILABLE", OVERLOADED),
}
RPC = "type.googleapis.com/google.rpc"


def key(headers):
    return headers.get("x-goog-api-key")


def _camel(fields):
    """The service takes either spelling of a field."""
    return {re.sub(r"_(.)", lambda found: found[1].upper(), name): value for name, value in fields.items()}


def read(asked):
    body = _camel(asked.body)
    require_known(body, FIELDS, "body")
    asked.model = re.search(r"/models/([^:]+):", asked.path)[1]
    asked.stream = ":streamGenerateContent" in asked.path
    asked.system = text_of(body.get("systemInstruction", {}).get("parts"))
    config = _camel(body.get("generationConfig", {}))
    asked.max_output_tokens = config.get("maxOutputTokens")
    if asked.model.startswith("gemini-4"):
        thinking = _camel(config.get("thinkingConfig", {}))
        require("thinkingBudget" not in thinking, "thinking_budget is not supported by this model")
        require(thinking.get("thinkingLevel") != "MINIMAL", "thinking level MINIMAL is not supported")
        require(not {"presencePenalty", "frequencyPenalty"} & set(config), "penalties are not supported")
    functions = [
        _camel(each) for tool in body.get("tools", []) for each in _camel(tool)["functionDeclarations"]
    ]
    asked.tools = [each["name"] for each in functions]
    require_tools(asked.tools, r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
    for each in functions:
        require(not {"parameters", "parametersJsonSchema"} <= set(each), "give one schema, not both")
    _read_contents(asked, body["contents"])
    require(len(asked.raw) <= 20 * 2**20, "Request payload size exceeds the limit: 20971520 bytes.")


def _read_contents(asked, contents):
    require(contents and contents[-1]["role"] == "user", "contents must end with a user turn")
    waiting = ()
    for content in contents:
        parts = content.get("parts")
        require(parts, "contents.parts must not be empty")
        answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
        require(
            len(answers) == len(waiting), "the number of function response parts must equal that of calls"
        )
        for answer, call in zip(answers, waiting, strict=True):
            require(
                (answer["name"], answer.get("id")) == (call.name, call.id), "a response must echo its call"
            )
            response = answer["response"]
            require(isinstance(response, dict), "function_response.response must be an object")
            text = response.get("output", response.get("error", json.dumps(response)))
            asked.messages.append(Said("tool", text, name=call.name, is_error="error" in response))
        waiting = ()
        if content["role"] == "model":
            waiting = _read_reply(asked, parts)
        else:
            texts = [part["text"] for part in parts if "text" in part]
            require(all(texts), "a text part must not be empty")
            asked.messages += [Said("user", text) for text in texts]
            for blob in (_camel(part)["inlineData"] for part in parts if "inlineData" in _camel(part)):
                types = "image/png image/jpeg image/webp image/heic image/heif application/pdf"
                file = decode_file(_camel(blob)["mimeType"], blob["data"], types)
                asked.messages.append(Said("user", files=(file,)))


def _read_reply(asked, parts):
    calling = [part for part in parts if "functionCall" in part]
    if calling:
        require(asked.messages and asked.last.role != "assistant", "a function call must follow a user turn")
        require("thoughtSignature" in calling[0], "function call is missing a thought_signature")
    for part in parts:
        if "thoughtSignature" in part:
            signature = base64.urlsafe_b64decode(part["thoughtSignature"])
            own = base64.b64decode(sign(asked.model, part.get("functionCall", {}).get("name")))
            require(signature in (own, *PLACEHOLDERS), "corrupted thought signature")
    functions = [part["functionCall"] for part in calling]
    calls = tuple(Call(each["name"], each.get("args", {}), each.get("id")) for each in functions)
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    asked.messages.append(Said("assistant", text, calls))
    return calls


def error(fault, message, wait):
    code, status, usual = ERRORS[fault]
    detail = {"code": code, "message": message or usual, "status": status}
    if fault == "auth":
        detail["details"] = [{"@type": f"{RPC}.ErrorInfo", "reason": "API_KEY_INVALID"}]
    if code == 429:
        period = "Day" if fault == "quota" else "Minute"
        violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
        detail["details"] = [{"@type": f"{RPC}.QuotaFailure", "violations": [violation]}]
        if (delay := 36 if fault == "quota" else wait) is not None:
            detail["details"].append({"@type": f"{RPC}.RetryInfo", "retryDelay": f"{delay:g}s"})
    return code, {"error": detail}, {}


def stream_error():
    return error("overloaded", "", None)[1]


def _parts(asked, turn):
    parts = [{"text": piece} for piece in halves(turn.text)]
    if turn.stop != "done":
        return parts
    calls = [
        {"functionCall": {"name": each.name, "args": each.arguments, **({"id": each.id} if each.id else {})}}
        for each in turn.calls
    ]
    first, *rest = calls or [{"text": ""}]
    signature = sign(asked.model, turn.calls[0].name if calls else None)
    return [*parts, first | {"thoughtSignature": signature}, *rest]


def _chunk(asked, parts, usage, **ending):
    content = {"role": "model", **({"parts": parts} if parts else {})}
    chunk = {"candidates": [{"content": content, "index": 0, **ending}]}
    if usage:
        chunk["usageMetadata"] = {
            "promptTokenCount": usage.input,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.total,
        }
    return chunk | {"modelVersion": asked.model, "responseId": new_id("r")}


def whole(asked, turn, usage):
    return _chunk(asked, _parts(asked, turn), usage, finishReason=STOPS.get(turn.stop, turn.stop))


def stream(asked, turn, usage):
    events = [_chunk(asked, [part], usage) for part in _parts(asked, turn)]
    return events, [_chunk(asked, [{"text": ""}], usage, finishReason=STOPS.get(turn.stop, turn.stop))]
