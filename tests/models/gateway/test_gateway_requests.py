"""Which requests the gateway takes, and the most that it expects them to cost."""

import base64
import copy
import json
from contextlib import suppress
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.core.secrets import Redactor
from orchestra.models.adapters.openai_base import OpenAIAdapter
from orchestra.models.adapters.wire import digest, encode
from orchestra.models.agent_model import GatewayMemory
from orchestra.models.gateway.body import MAX_DEPTH, MAX_VALUES, RequestRefused, parse, redacted
from orchestra.models.gateway.bound import input_bound, typical_input
from orchestra.models.gateway.gateway import APIS
from orchestra.models.gateway.request import check_request
from tests.support import samples
from tests.support.gateways import body_for

OPENAI = Mock(OpenAIAdapter, is_openai=True, chat_limit_field="max_tokens")
NAMES = ("claude-sonnet-5-5", "gpt-6.2-sol", "qwen3-coder")
ADDRESS = "https://example.com/a.png"
PICTURE = base64.b64encode(samples.picture(size=(2800, 2800))).decode()
HOUR = {"type": "ephemeral", "ttl": "1h"}
SCHEMA = {"type": "object", "properties": {"ttl": {"type": "string"}}}


def checked(api, body):
    return check_request(APIS[api], json.dumps(body).encode(), {}, NAMES, str)


def bound(api, body, memory=None):
    return input_bound(APIS[api], checked(api, body).body, {}, "a/b", memory or GatewayMemory())


def with_part(api, part):
    return body_for(api, [part])


def with_entry(api, entry):
    body = body_for(api)
    body[APIS[api].history_field].append(entry)
    return body


def image(source):
    return {"type": "image", "source": source}


def result(*content):
    return {"type": "tool_result", "tool_use_id": "a", "content": list(content)}


HOSTED = ("web_search", "web_search_preview", "file_search", "code_interpreter", "mcp", "image_generation")
OPENAI_TOOLS = [
    *({"type": kind} for kind in (*HOSTED, "programmatic_tool_calling", "tool_search")),
    {"type": "shell", "environment": {"type": "container_auto"}},
    {"type": "namespace", "name": "a", "tools": [{"type": "web_search"}]},
]
CLAUDE_TOOLS = [
    {"type": kind, "name": "a"}
    for kind in (
        "web_search_20250305",
        "web_fetch_20260318",
        "code_execution_20260521",
        "advisor_20260301",
        "mcp_toolset",
    )
]
FORBIDDEN = {
    "messages": [
        *(body_for("messages", tools=[tool]) for tool in CLAUDE_TOOLS),
        *(
            with_part(
                "messages", {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}
            )
            for tool in CLAUDE_TOOLS
        ),
        *(
            body_for("messages", **{name: "x"})
            for name in ("mcp_servers", "container", "fallbacks", "thread", "compaction")
        ),
        body_for("messages", model="claude-opus-5-6"),
        body_for("messages", speed="fast"),
        body_for("messages", inference_geo="us"),
        body_for("messages", max_tokens=-1),
        body_for("messages", max_tokens="9"),
        body_for("messages", context_management={"edits": [{"type": "compact_20260112"}]}),
        with_part("messages", image({"type": "url", "url": ADDRESS})),
        with_part("messages", result(image({"type": "file", "file_id": "a"}))),
        with_part(
            "messages",
            {"type": "document", "source": {"type": "content", "content": [image({"type": "url"})]}},
        ),
        with_part("messages", {"type": "container_upload", "file_id": "a"}),
    ],
    "responses": [
        *(body_for("responses", tools=[tool]) for tool in OPENAI_TOOLS),
        *(
            with_entry("responses", {"type": kind, "role": "developer", "tools": [tool]})
            for tool in OPENAI_TOOLS
            for kind in ("additional_tools", "tool_search_output")
        ),
        *(
            body_for("responses", **{name: "x"})
            for name in ("previous_response_id", "conversation", "prompt")
        ),
        *(body_for("responses", **{name: True}) for name in ("background", "store")),
        *(body_for("responses", service_tier=tier) for tier in ("priority", "fast", "scale")),
        body_for("responses", model="gpt-6.3-astra"),
        body_for("responses", reasoning={"mode": "pro"}),
        body_for("responses", tool_choice={"type": "image_generation"}),
        body_for("responses", context_management=[{"type": "compaction"}]),
        with_entry("responses", {"id": "msg_1"}),
        with_entry("responses", {"type": "item_reference", "id": "msg_1"}),
        with_entry("responses", {"type": "configuration_update", "tools": {"add": [{"type": "web_search"}]}}),
        with_entry(
            "responses",
            {"type": "function_call_output", "output": [{"type": "input_image", "image_url": ADDRESS}]},
        ),
        with_part("responses", {"type": "input_image", "file_id": "a"}),
        with_part("responses", {"type": "input_file", "file_url": ADDRESS}),
        with_part("responses", {"type": "input_audio"}),
    ],
    "chat": [
        body_for("chat", n=2),
        body_for("chat", model="qwen3-coder:online"),
        body_for("chat", service_tier="priority"),
        *(
            body_for("chat", **{name: {}})
            for name in ("web_search_options", "audio", "prediction", "plugins", "models")
        ),
        body_for("chat", tools=[{"type": "web_search"}]),
        with_entry("chat", {"role": "assistant", "audio": {"id": "a"}}),
        with_part("chat", {"type": "image_url", "image_url": {"url": ADDRESS}}),
        with_part("chat", {"type": "text", "text": "a", "image_url": {"url": ADDRESS}}),
        with_part("chat", {"type": "file", "file": {"file_id": "a"}}),
    ],
}
SMALL = base64.b64encode(samples.picture(size=(2, 2))).decode()
RICH = {
    "messages": body_for(
        "messages",
        system=[{"type": "text", "text": "Be brief.", "cache_control": HOUR}],
        cache_control=HOUR,
        tools=[
            {"name": "a", "input_schema": SCHEMA, "cache_control": HOUR},
            {"type": "bash_20250124", "name": "bash"},
        ],
        thinking={"type": "enabled", "budget_tokens": 2000},
        output_config={"effort": "high"},
        context_management={"edits": [{"type": "clear_thinking_20251015"}]},
        messages=[
            {"role": "user", "content": "Go."},
            {
                "role": "system",
                "content": [{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "a"}}],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "", "signature": "s"},
                    {"type": "tool_use", "id": "a", "name": "a", "input": {"cache_control": {"ttl": "mine"}}},
                ],
            },
            {
                "role": "user",
                "content": [result(image({"type": "base64", "data": SMALL}) | {"cache_control": HOUR})],
            },
        ],
    ),
    "responses": body_for(
        "responses",
        instructions="Be brief.",
        prompt_cache_options={"ttl": "12h"},
        reasoning={"effort": "low"},
        tool_choice={"type": "allowed_tools", "tools": [{"type": "function", "name": "a"}]},
        tools=[
            {"type": "function", "name": "a", "parameters": SCHEMA},
            {"type": "shell", "environment": {"type": "local"}},
        ],
        input=[
            {
                "type": "additional_tools",
                "tools": [{"type": "namespace", "tools": [{"type": "custom", "name": "b"}]}],
            },
            {
                "role": "user",
                "content": [{"type": "input_text", "text": "Go.", "prompt_cache_breakpoint": {"ttl": "12h"}}],
            },
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "s"},
            {"type": "function_call", "call_id": "a", "name": "a", "arguments": '{"ttl": "mine"}'},
            {"type": "custom_tool_call", "call_id": "b", "name": "b", "input": "text"},
            {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": "a", "stderr": ""}]},
            {
                "type": "function_call_output",
                "call_id": "a",
                "output": [{"type": "input_image", "image_url": f"data:image/png;base64,{SMALL}"}],
            },
        ],
    ),
    "chat": body_for(
        "chat",
        n=1,
        max_tokens=100,
        reasoning_effort="low",
        stream_options={"include_usage": True},
        tools=[{"type": "function", "function": {"name": "a", "parameters": SCHEMA}}],
        messages=[
            {"role": "system", "content": [{"type": "text", "text": "Be brief.", "cache_control": HOUR}]},
            {
                "role": "user",
                "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{SMALL}"}}],
            },
            {
                "role": "assistant",
                "tool_calls": [{"id": "a", "function": {"name": "a", "arguments": '{"ttl": "mine"}'}}],
            },
            {"role": "tool", "tool_call_id": "a", "content": "a"},
        ],
    ),
}
WORDS = st.sampled_from(
    ["type", "text", "content", "role", "user", "image", "document", "tools", "namespace", "\ud800", ""]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 10**30) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("api", APIS)
def test_whatever_gets_round_the_network_policy_or_the_price_is_refused(api):
    checked(api, RICH[api])
    passed = []
    for body in FORBIDDEN[api]:
        with suppress(RequestRefused):
            passed.append(checked(api, body).body)
    assert passed == []


@pytest.mark.parametrize("api", APIS)
def test_cache_marks_lose_their_dearer_lifetime_and_nothing_else_does(api):
    before, after = json.dumps(RICH[api]), json.dumps(checked(api, RICH[api]).body)
    assert any(lifetime in before for lifetime in ('"1h"', '"12h"'))
    assert not any(lifetime in after for lifetime in ('"1h"', '"12h"'))
    assert "mine" in after
    assert json.dumps(SCHEMA) in after


def test_reasoning_that_names_only_a_stored_item_never_reaches_openai():
    body = with_entry("responses", {"type": "reasoning", "id": "rs_stored", "summary": []})
    sent = APIS["responses"].limited(checked("responses", body).body, 100, OPENAI)
    assert "rs_stored" not in json.dumps(sent)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not JSON"),
        (b"[]", "not a JSON object"),
        (b'{"a": NaN}', "not JSON"),
        (b'{"a": 1e999}', "not JSON"),
        (b'{"a": "\xff"}', "not JSON"),
        (b'{"a": ' + b"9" * 5000 + b"}", "not JSON"),
        (b'{"a":' + b"[" * MAX_DEPTH + b"]" * MAX_DEPTH + b"}", "nested"),
        (b'{"a":' + b"[" * 200_000, "nested|not JSON"),
        (b'{"a":[' + b"0," * MAX_VALUES + b"0]}", "values"),
    ],
    ids=range(9),
)
def test_json_past_a_limit_is_refused(data, cause):
    with pytest.raises(RequestRefused, match=cause):
        parse(data)


def places_in(value, path=()):
    yield path
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, each in inner:
        yield from places_in(each, (*path, key))


def changed(body, path, value):
    holder = body = copy.deepcopy(body)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return body


def refused_or_prepared(api, body):
    try:
        request = checked(api, body)
    except RequestRefused:
        return
    wire = request.api
    assert all(isinstance(text, str) for text in [request.system, *(each.text for each in request.messages)])
    sent = wire.for_model(
        request.with_texts((place, "More.") for place in request.places), "claude-haiku-4-5"
    )
    sent |= {wire.history_field: wire.without_reasoning(sent[wire.history_field], {"s"})}
    assert input_bound(wire, sent, {}, "a/b", GatewayMemory()).tokens > 0
    assert typical_input(wire, request.body, 1000) > 0
    assert wire.is_cumulative(sent) in (True, False)
    assert wire.output_limit(json.loads(encode(wire.limited(sent, 300, OPENAI)))) == 300
    assert wire.overflow(request.body, 1000).content


@pytest.mark.parametrize("api", APIS)
def test_a_value_of_the_wrong_type_anywhere_is_refused_or_harmless(api):
    for path in list(places_in(RICH[api]))[1:]:
        for value in (None, 1, "a", [{}], {"type": []}):
            refused_or_prepared(api, changed(RICH[api], path, value))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from([(api, path) for api in APIS for path in places_in(RICH[api]) if path]), VALUES)
def test_a_damaged_request_is_refused_or_can_be_forwarded(where, value):
    api, path = where
    refused_or_prepared(api, changed(RICH[api], path, value))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(VALUES, st.text('"\\\né/a', max_size=4))
def test_a_secret_is_redacted_however_json_spells_it(value, odd):
    secret = f"hunter{odd}-2-secret"
    data = json.dumps({"a": [value, f"<{secret}>"], secret: value}).replace("hunter", "\\u0068unter")
    assert "hunter" in repr(parse(data))
    assert "hunter" not in repr(redacted(parse(data), Redactor([secret])))


def test_a_picture_counts_by_its_pixels_and_an_unreadable_one_as_the_largest():
    def tokens(data):
        return bound("messages", with_part("messages", image({"type": "base64", "data": data}))).tokens

    assert 3_300 < tokens(SMALL) < 3_600
    assert 21_000 < tokens(PICTURE) < 21_300
    assert tokens("AAAA") > 160_000


def test_each_reference_to_a_tool_counts_its_whole_definition():
    tools = [{"name": "a", "description": "x" * 50_000, "input_schema": SCHEMA, "defer_loading": True}]
    body = with_part("messages", result(*[{"type": "tool_reference", "tool_name": "a"}] * 10)) | {
        "tools": tools
    }
    assert bound("messages", body).tokens > 550_000


def test_signed_reasoning_counts_what_it_cost_to_write_each_time_it_comes_back():
    thought = {"type": "reasoning", "summary": [], "encrypted_content": "short"}
    body = body_for("responses", input=[thought] * 3)
    assert bound("responses", body, GatewayMemory(reasoning_tokens={digest("short"): 9000})).tokens > 27_000
    assert bound("responses", body).tokens < 2000


def test_the_providers_count_stands_for_the_same_start_only():
    text = "word " * 10_000
    first = with_part("messages", {"type": "text", "text": text, "cache_control": HOUR})
    memory = GatewayMemory({bound("messages", first).key: 12_000})
    later = body_for("messages", text, max_tokens=5)
    later["messages"] += [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "More."}]
    assert 12_000 < bound("messages", later, memory).tokens < 12_200
    assert bound("messages", later | {"system": "Other."}, memory).tokens > 50_000
    assert bound("messages", changed(later, ("messages", 0, "content"), text + "!"), memory).tokens > 50_000
