"""Replies recorded from the real services, read through the real SDKs."""

import base64
import json
import re

import pytest
import yaml

from orchestra.core.messages import Stop, Usage, UserMessage
from orchestra.core.model import Fault, ProviderError
from tests.support.needs import shared_data
from tests.support.providers import FakeProvider, verbatim
from tests.support.providers.clients import TASK, Client

TOPIC = ["generate_topic"]
# For each exchange: how its text starts, its calls' names or its stop, its usage. Or a fault and its words.
EXPECTED = {
    "anthropic/test_anthropic_cache_real_api": [
        ("# What is Python?", [], Usage(1114, 406, 1111)),
        ("Python is a beginner", [], Usage(1532, 33, 1111, 418)),
    ],
    "anthropic/test_anthropic_explicit_effort_xhigh_unsupported_model_errors": [(Fault.REJECTED, "'xhigh'")],
    "anthropic/test_anthropic_model_thinking_part_redacted": [
        ("I notice that", [], Usage(92, 196)),
        ("That message appeared", [], Usage(168, 232)),
    ],
    "anthropic/test_anthropic_model_thinking_part_stream": [("Here are the basic steps", [], Usage(43, 282))],
    "anthropic/test_anthropic_native_tool_search_streaming": [
        ("Let me search", ["get_exchange_rate"], Usage(1591, 175)),
        ("The current exchange rate", [], Usage(1007, 59)),
    ],
    "anthropic/test_anthropic_tool_with_thinking": [
        ("I'll help you find", ["get_user_country"], Usage(398, 155)),
        ("Based on the information", [], Usage(566, 126)),
    ],
    "anthropic/test_model_name_suggestion[anthropic]": [(Fault.UNKNOWN_MODEL, "claude-sonet-4-5")],
    "anthropic/test_multiple_parallel_tool_calls": [
        ("I'll help you find out", ["retrieve_entity_info"] * 4, Usage(423, 202)),
        ("Based on the retrieved", [], Usage(771, 77)),
    ],
    "google/test_google_instructions_only_with_tool_calls": [
        ("", TOPIC * 3, Usage(83, 220, reasoning=190)),
        ("", TOPIC, Usage(348, 50, reasoning=40)),
        ("", TOPIC, Usage(415, 115, reasoning=105)),
        ("", TOPIC, Usage(546, 116, reasoning=106)),
        ("", ["final_result"], Usage(679, 300, reasoning=235)),
    ],
    "google/test_google_model_max_tokens_thinking_model_empty_response": [
        ("", Stop.CUT, Usage(15, 2, reasoning=2))
    ],
    "google/test_google_model_safety_settings": [("", Stop.REFUSED, Usage(14))],
    "google/test_google_streaming_tool_call_thought_signature": [
        ("", ["get_country"], Usage(29, 212, reasoning=202)),
        ("The capital of Mexico is Mexico City.", [], Usage(257, 8)),
    ],
    "google/test_google_validated_accepts_strict_incompatible_schema": [
        ("", ["register"], Usage(372, 486, reasoning=414)),
        ("User John Doe", [], Usage(466, 10)),
    ],
    "google/test_model_name_suggestion[google]": [(Fault.UNKNOWN_MODEL, "gemini-3.6-flahs is not found")],
    "google/test_thinking_with_tool_calls_from_other_model": [
        ("", ["get_country"], Usage(37, 272, reasoning=256)),
        ("Mexico City (Ciudad de México).", [], Usage(379, 77, reasoning=64)),
        ("", ["final_result"], Usage(107, 146, reasoning=123)),
    ],
    "openai/test_compatible_api_with_tool_calls_without_id": [
        ("", ["get_current_time"], Usage(35, 74, reasoning=62)),
        ("The current time is Noon.", [], Usage(66, 34, reasoning=28)),
    ],
    "openai/test_ollama_cloud_tool_output": [
        ("Paris.", [], Usage(134, 122)),
        ("", ["final_result"], Usage(206, 194)),
    ],
    "openai/test_openai_responses_model_http_error": [(Fault.REJECTED, "Invalid 'temperature'")],
    "openai/test_openai_responses_model_retry": [
        ("", ["get_location"] * 2, None),
        ("It seems", [], Usage(335, 44)),
    ],
    "openai/test_openai_responses_phase_streamed_on_part_start": [
        ("I\u2019ll check the capital", ["get_capital"], Usage(63, 69, reasoning=26)),
        ("The capital of PotatoLand is **Potato City**.", [], Usage(147, 16)),
    ],
    "openai/test_openai_responses_thinking_with_modified_history": [
        ("A single, final answer", [], Usage(13, 248, reasoning=64)),
        (Fault.REJECTED, "without its required following item"),
        ("Plenty.", [], Usage(142, 355, reasoning=128)),
    ],
    "openai/test_openai_responses_thinking_with_tool_calls": [
        ("", ["update_plan"], Usage(124, 1926, reasoning=1792)),
        ("Softly old fountains", [], Usage(2087, 124, 2048)),
    ],
    "openai/test_run_stream_sync_streams_real_model": [
        ("", ["get_capital"], Usage(53, 15)),
        ("The capital of the UK is London.", [], Usage(78, 9)),
    ],
}
FIRST_ARGUMENTS = {
    "get_exchange_rate": {"from_currency": "USD", "to_currency": "EUR"},
    "retrieve_entity_info": {"name": "Alice"},
    "get_location": {"loc_name": "Londos"},
    "get_country": {},
}
API_OF_PATH = {
    "/messages": "anthropic",
    "/responses": "responses",
    "/chat/": "chat",
    "enerateContent": "gemini",
}


def exchanges(name):
    for interaction in yaml.safe_load(shared_data(f"data/recordings/{name}.yaml").read_text())[
        "interactions"
    ]:
        api = next(api for path, api in API_OF_PATH.items() if path in interaction["request"]["uri"])
        response = interaction["response"]
        yield api, response.get("parsed_body") or response["body"]["string"], response["status"]["code"]


def last_signature(body):
    """The recording's own bytes, found without the adapters."""
    text = body if isinstance(body, str) else json.dumps(body)
    text = text.partition("event: response.completed")[0]
    found = re.findall(r'"(?:signature|data|encrypted_content|thoughtSignature)": ?"([^"]+)"', text)
    return found[-1] if found else None


def test_no_recording_is_left_out():
    folder = shared_data("data/recordings")
    assert {f"{path.parent.name}/{path.stem}" for path in folder.glob("*/*.yaml")} == set(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
async def test_every_exchange(name):
    recorded = list(exchanges(name))
    with FakeProvider([verbatim(body, status) for _, body, status in recorded]) as fake:
        clients = {api: Client(api, fake) for api in {api for api, _, _ in recorded}}
        for (api, body, status), expected in zip(recorded, EXPECTED[name], strict=True):
            if status == 200:
                await check_reply(clients[api], body, *expected)
            else:
                with pytest.raises(ProviderError, match=expected[1]) as caught:
                    await clients[api].ask()
                assert caught.value.fault is expected[0]
        for client in clients.values():
            await client.aclose()


async def check_reply(client, body, text, outcome, usage):
    history = [TASK]
    reply = await client.step(history)
    stop, names = (
        (outcome, []) if isinstance(outcome, Stop) else (Stop.TOOLS if outcome else Stop.DONE, outcome)
    )
    assert (reply.stop, [call.name for call in reply.calls], reply.usage) == (stop, names, usage)
    assert reply.text.startswith(text) and bool(reply.text) == bool(text)
    assert len({call.id for call in reply.calls} - {""}) == len(names)
    if names and names[0] in FIRST_ARGUMENTS:
        assert reply.calls[0].arguments == FIRST_ARGUMENTS[names[0]]
    if signature := last_signature(body):
        # The fake did not sign it and so refuses, which leaves the script where it was.
        with pytest.raises(ProviderError):
            await client.ask(*history, UserMessage("Go on."))
        url_safe = base64.urlsafe_b64encode(base64.urlsafe_b64decode(signature))
        assert signature.encode() in client.fake.refused[-1].raw or url_safe in client.fake.refused[-1].raw
