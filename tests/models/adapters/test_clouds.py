"""Bedrock, Vertex and Azure, through each SDK's own client for them."""

from contextlib import aclosing
from importlib.util import find_spec

import pytest

from orchestra.core.errors import UsageError
from orchestra.core.model import Endpoint, Fault, ProviderError
from orchestra.models.adapters import anthropic, openai_responses
from tests.support.needs import missing
from tests.support.providers import FakeProvider, call
from tests.support.providers.clients import TASK, Client, connected


@pytest.fixture(autouse=True)
def regions(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "project")


def need_aws_libraries():
    if not find_spec("botocore"):
        missing("needs the `bedrock` extra")


@pytest.mark.parametrize(
    ("api", "provider", "path"),
    [
        ("anthropic", "bedrock", "/model/claude-opus-5-6/invoke-with-response-stream"),
        (
            "anthropic",
            "vertex",
            "/locations/global/publishers/anthropic/models/claude-opus-5-6:streamRawPredict",
        ),
        ("gemini", "vertex", "/publishers/google/models/gemini-4-neon:streamGenerateContent?alt=sse"),
        ("responses", "azure", "/openai/v1/responses?api-version=v1"),
        ("chat", "azure", "/openai/v1/chat/completions?api-version=v1"),
    ],
)
async def test_a_conversation_with_a_tool(api, provider, path):
    if provider == "bedrock":
        need_aws_libraries()
    with FakeProvider([call("shell", command="ls"), call("shell", command="pwd"), "Done."]) as fake:
        client = Client(api, fake, provider=provider, base_url=fake.url)
        history = [TASK]
        replies = [await client.step(history) for _ in range(3)]
        await client.aclose()
    assert fake.rejections == []
    assert client.sent.path.endswith(path)
    assert (replies[-1].text, replies[-1].usage) == ("Done.", fake.billed[-1])
    if api == "anthropic":
        assert client.sent.raw.count(b'"signature"') == client.sent.raw.count(b'"cache_control"') == 2
    if provider == "azure":
        assert client.sent.headers["api-key"] == fake.key
        assert len({request.body["prompt_cache_key"] for request in fake.requests}) == 1


async def test_without_a_key_bedrock_requests_are_signed(monkeypatch):
    need_aws_libraries()
    for name in ("AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    with FakeProvider(["Ok"], key=None) as fake:
        async with aclosing(Client("anthropic", fake, provider="bedrock")) as client:
            assert (await client.ask()).text == "Ok"
    assert client.sent.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=made-up-id/")


@pytest.mark.parametrize("api", ["anthropic", "gemini"])
async def test_missing_google_credentials_are_an_authentication_fault(api, monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "absent.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "project")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "global")
    with FakeProvider(key=None) as fake:
        async with aclosing(Client(api, fake, provider="vertex")) as client:
            with pytest.raises(ProviderError, match=r"absent\.json") as caught:
                await client.ask()
    assert (caught.value.fault, fake.requests) == (Fault.AUTH, [])


async def test_a_compatible_server_is_sent_no_field_that_only_openai_knows():
    async with connected("chat", ["Ok"]) as client:
        await client.ask()
    assert set(client.sent.body) == {"model", "messages", "tools", "max_tokens", "stream", "stream_options"}


@pytest.mark.parametrize(
    ("adapter", "provider", "variable"),
    [(anthropic, "vertex", "CLOUD_ML_REGION"), (openai_responses, "azure", "AZURE_OPENAI_ENDPOINT")],
)
def test_a_missing_setting_is_named(adapter, provider, variable, monkeypatch):
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(UsageError, match=variable):
        adapter.create(Endpoint(provider, "model", "key"))
