"""What is sent to each model, held to pydantic-ai's model profiles, which its authors check against the services."""

import re
from contextlib import asynccontextmanager
from typing import get_args

import pytest

from orchestra.core.model import Endpoint, Fault, ProviderError, Request
from orchestra.models.profiles import EFFORTS, claude_profile, gemini_profile, openai_profile
from orchestra.models.registry import BUILT_IN, create_adapter
from tests.support.providers import FakeProvider, verbatim
from tests.support.providers.clients import SHELL, TASK, connected

NOT_FOR_AGENTS = re.compile("image|banana|audio|search|-live|tts")


def known_names(provider, *more):
    from pydantic_ai.models import KnownModelName

    listed = (name.partition(":") for name in get_args(KnownModelName.__value__))
    names = {name for maker, _, name in listed if maker == provider}
    assert names
    return sorted(name for name in names | set(more) if not NOT_FOR_AGENTS.search(name))


def sent_efforts(profile):
    return {profile.effort(wanted) for wanted in EFFORTS} - {None}


@pytest.mark.slow
def test_openai_models_get_the_efforts_and_the_api_that_the_table_gives_them():
    from openai.types import ChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    names = [name for name in get_args(ChatModel) if re.match(r"gpt|o\d", name)]
    for name in known_names("openai", *names, "gpt-5-pro", "gpt-5.5-pro", BUILT_IN["openai"].default_model):
        ours, table = openai_profile(name), OpenAIProvider.model_profile(name)
        sent = sent_efforts(ours)
        assert ours.is_openai_reasoner == bool(sent) == table["openai_supports_reasoning"], name
        needs_off = table.get("openai_chat_function_tools_require_reasoning_off", False)
        assert ours.chat_tools_need_no_reasoning == needs_off, name
        if pinned := table.get("openai_reasoning_efforts"):
            assert sent == pinned, name
        elif sent:
            assert ("none" in sent) == table["openai_supports_reasoning_effort_none"], name
            assert "minimal" not in sent or table["openai_supports_minimal_reasoning_effort"], name
            assert ("max" in sent) == table.get("openai_responses_supports_max_reasoning_effort", False), name


@pytest.mark.slow
def test_claude_models_get_the_thinking_and_the_efforts_that_the_table_gives_them():
    from anthropic.types import Model
    from pydantic_ai.profiles.anthropic import anthropic_model_profile

    names = get_args(get_args(Model)[0])
    for name in known_names(
        "anthropic", *names, "claude-sonnet-4-20250514", BUILT_IN["anthropic"].default_model
    ):
        ours, table = claude_profile(name), anthropic_model_profile(name)
        assert ours.adaptive_thinking == table["anthropic_supports_adaptive_thinking"], name
        assert ours.adaptive_thinking != bool(ours.thinking_tokens("high", 16_000)), name
        highest = {effort for effort in ("xhigh", "max") if table[f"anthropic_supports_{effort}_effort"]}
        accepted = {"low", "medium", "high", *highest} if table["anthropic_supports_effort"] else set()
        assert sent_efforts(ours) == accepted, name
        assert claude_profile(f"us.anthropic.{name}-v1:0") == claude_profile(f"{name}@20251001") == ours


@pytest.mark.slow
def test_gemini_models_get_the_thinking_that_the_table_gives_them():
    from pydantic_ai.profiles.google import GOOGLE_THINKING_LEVELS, google_model_profile

    older = (
        "2.0-flash",
        "2.5-flash",
        "2.5-pro",
        "3-pro-preview",
        "3-flash-preview",
        "3.6-flash",
        "3.7-flash",
    )
    for name in known_names(
        "google", *(f"gemini-{version}" for version in older), BUILT_IN["gemini"].default_model
    ):
        ours, table = gemini_profile(name), google_model_profile(name)
        has_levels = table["google_supports_thinking_level"]
        levels = table.get("google_thinking_levels", GOOGLE_THINKING_LEVELS) if has_levels else ()
        assert {effort.upper() for effort in sent_efforts(ours)} == set(levels), name
        least = ours.thinking_tokens("none", 16_000)
        assert (least is not None) == (table["supports_thinking"] and not has_levels), name
        assert least != 0 or not table["thinking_always_enabled"], name


def budget(tokens):
    return {"type": "enabled", "budget_tokens": tokens}


@pytest.mark.parametrize(
    ("api", "name", "effort", "limit", "sent"),
    [
        ("anthropic", "claude-haiku-4-5", "high", 16_000, {"thinking": budget(8000), "output_config": None}),
        ("anthropic", "claude-haiku-4-5", "high", 1500, {"thinking": budget(1024)}),
        ("anthropic", "claude-haiku-4-5", "high", 1024, {"thinking": None}),
        ("anthropic", "claude-haiku-4-5", "none", 16_000, {"thinking": None, "output_config": None}),
        ("anthropic", "claude-sonnet-4-6", "xhigh", 16_000, {"output_config": {"effort": "max"}}),
        (
            "anthropic",
            "claude-opus-5-6",
            "none",
            16_000,
            {"thinking": None, "output_config": {"effort": "low"}},
        ),
        ("responses", "gpt-6.2-sol", "none", 99, {"reasoning": {"effort": "low"}, "temperature": None}),
        ("responses", "gpt-6-luna", "none", 99, {"reasoning": {"effort": "none"}, "temperature": 0.5}),
        ("responses", "gpt-4.1", "high", 99, {"reasoning": None, "temperature": 0.5}),
        ("chat", "gpt-5.5", "max", 99, {"reasoning_effort": "xhigh"}),
        ("chat", "gpt-oss-120b", "minimal", 99, {"reasoning_effort": "minimal"}),
        ("gemini", "gemini-3.8-flash", "max", 99, {"thinkingConfig": {"thinkingLevel": "HIGH"}}),
        ("gemini", "gemini-2.5-flash", "none", 99, {"thinkingConfig": {"thinkingBudget": 0}}),
    ],
)
async def test_an_effort_is_sent_in_the_form_that_the_model_takes(api, name, effort, limit, sent):
    async with connected(api, ["Ok"], name=name) as client:
        await client.ask(reasoning_effort=effort, max_output_tokens=limit, temperature=0.5)
    body = client.sent.body.get("generationConfig", client.sent.body)
    assert {key: body.get(key) for key in sent} == sent


@asynccontextmanager
async def openai_at(url, name, key):
    model = create_adapter(Endpoint("openai", name, key, url))
    try:
        yield model
    finally:
        await model.close()


@pytest.mark.parametrize("url", [None, "https://api.openai.com/v1", "https://EU.api.openai.com/v1/"])
async def test_openais_own_address_gets_responses(url):
    async with openai_at(url, "gpt-6.2-sol", "key") as model:
        assert model.dialect.api == "responses"


NO_SUCH_PATH = verbatim({"error": {"message": "Not Found"}}, 404)


async def ask_twice(name, fake):
    async with openai_at(f"{fake.url}/v1", name, fake.key) as model:
        for _ in range(2):
            assert (await model.complete(Request("", [TASK], [SHELL]))).text == "Ok"


@pytest.mark.parametrize(
    ("name", "has_responses", "apis", "effort"),
    [
        ("qwen3", True, ["chat", "chat"], None),
        ("gpt-5.5", True, ["chat", "chat"], None),
        ("gpt-6.2-sol", True, ["responses", "responses"], None),
        ("gpt-6-luna", True, ["responses", "responses"], None),
        ("gpt-6-luna", False, ["responses", "chat", "chat"], "none"),
    ],
)
async def test_another_server_gets_the_api_on_which_the_model_takes_tools(name, has_responses, apis, effort):
    with FakeProvider(lambda asked: "Ok" if has_responses or asked.api == "chat" else NO_SUCH_PATH) as fake:
        await ask_twice(name, fake)
    assert [asked.api for asked in fake.requests] == apis
    assert fake.requests[-1].body.get("reasoning_effort") == effort
    assert (fake.sent_to_responses, fake.rejections) == (int("responses" in apis), [])


async def test_where_neither_api_takes_the_model_both_refusals_are_told():
    with (
        FakeProvider([NO_SUCH_PATH]) as fake,
        pytest.raises(ProviderError, match=r"/v1/responses.*Not Found"),
    ):
        await ask_twice("gpt-6.2-sol", fake)


@pytest.mark.parametrize(("limit", "fault"), [(0, Fault.QUOTA), (10, Fault.RATE_LIMIT)])
async def test_a_free_gemini_key_is_told_of_billing_and_of_a_model_that_it_can_use(limit, fault):
    metric = "generativelanguage.googleapis.com/generate_content_free_tier_requests"
    message = (
        f"You exceeded your current quota.\n* Quota exceeded for metric: {metric}, limit: {limit}, model: m"
    )
    refused = verbatim({"error": {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED"}}, 429)
    async with connected("gemini", [refused]) as client:
        with pytest.raises(ProviderError) as caught:
            await client.ask()
    assert caught.value.fault is fault
    advised = re.search(r"billing.*`--model gemini/gemini-3.5-flash-lite`", str(caught.value))
    assert bool(advised) == (limit == 0)
