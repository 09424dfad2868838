"""Which models an engine can be given."""

import pytest

from orchestra.core.errors import UsageError
from orchestra.models.choice import ModelChoice
from tests.support.gateways import body_for
from tests.support.pools import Scripted, new_pool

CLAUDE, GPT = "anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol"


@pytest.fixture
def check(home, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, "sk-for-this-test")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://example.openai.azure.com")

    def check(apis, model, **settings):
        pool, _ = new_pool(home, {"my/object": Scripted()})
        choice = ModelChoice("coder", model=model, context_window=100_000, **settings)
        return pool.check_gateway(choice, apis.split(), "some-engine")

    return check


def test_the_first_api_that_every_model_speaks_is_chosen(check):
    assert check("messages", CLAUDE, fallback=["claude-haiku-4-5"]) == "messages"
    assert check("messages responses chat", GPT, fallback=["azure/gpt-6-luna"]) == "responses"
    assert check("responses chat", "openai/gpt-6-luna", api="chat") == "chat"
    assert check("messages", "ollama/qwen3") == "messages"


@pytest.mark.parametrize(
    ("apis", "model", "settings", "words"),
    [
        ("messages", GPT, {}, "speaks Anthropic Messages.*openai/gpt-6.2-sol.*anthropic or ollama"),
        ("responses", GPT, {"fallback": ["gemini/gemini-4-neon"]}, "cannot reach gemini/"),
        ("responses", "openai/gpt-6-luna", {"api": "chat"}, "Remove `api: chat`"),
        ("messages chat", CLAUDE, {"fallback": [GPT]}, "no API in common"),
        ("messages", "bedrock/claude-sonnet-5-5", {}, "bedrock"),
        ("messages", "manual/me", {}, "cannot reach manual/"),
        ("messages", "my/object", {}, "not behind a model API"),
        ("messages", "claude-code/claude-sonnet-5-5", {}, "subscription's login"),
    ],
)
def test_a_model_that_cannot_be_served_is_explained(check, apis, model, settings, words):
    with pytest.raises(UsageError, match=words):
        check(apis, model, **settings)


@pytest.mark.parametrize(
    ("api", "model", "variable", "token"),
    [
        ("messages", CLAUDE, "ANTHROPIC_API_KEY", "sk-ant-oat01-abc"),
        ("responses", GPT, "OPENAI_API_KEY", "eyJhbGc.a.b"),
    ],
)
def test_a_subscriptions_token_is_refused(check, monkeypatch, api, model, variable, token):
    monkeypatch.setenv(variable, token)
    with pytest.raises(UsageError, match="needs an API key") as raised:
        check(api, model)
    assert token not in str(raised.value)


async def test_a_token_is_not_sent_even_if_nobody_checked(serve):
    async with serve("messages", ["Hi."], key="sk-ant-oat01-abcdefgh") as served:
        assert (await served.post(body_for("messages"))).status_code == 404
    assert served.fake.requests == []
