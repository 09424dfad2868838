"""Every failure is one attempt, and a `ProviderError` that says what would cure it."""

import asyncio
import threading
import time
from contextlib import aclosing
from email.utils import formatdate

import pytest

from orchestra.core.model import Fault, ProviderError
from orchestra.models.adapters import base
from orchestra.models.adapters.errors import ErrorResponse
from tests.support import providers
from tests.support.providers import FakeProvider, call, say, verbatim
from tests.support.providers.clients import APIS, Client, connected

every_api = pytest.mark.parametrize("api", APIS)


async def failure_of(client):
    with pytest.raises(ProviderError) as caught:
        await client.ask()
    return caught.value


@every_api
async def test_refusals_are_told_apart_and_never_retried(api):
    cases = [
        (providers.rate_limit(wait=7), Fault.RATE_LIMIT),
        (providers.quota(), Fault.QUOTA),
        (providers.server_error(), Fault.TRANSIENT),
        (providers.overloaded(), Fault.TRANSIENT),
        (providers.overflow(), Fault.OVERFLOW),
        (providers.unknown_model(), Fault.UNKNOWN_MODEL),
        (providers.no_tools(), Fault.NO_TOOLS),
        (providers.disconnect(), Fault.TRANSIENT),
        (verbatim("<html>Bad gateway</html>", 502), Fault.TRANSIENT),
        (verbatim({"error": {"message": "No such \x1b[31mfield"}}, 400), Fault.REJECTED),
    ]
    async with connected(api, [turn for turn, _ in cases]) as client:
        errors = [await failure_of(client) for _ in cases]
    assert [error.fault for error in errors] == [fault for _, fault in cases]
    assert len(client.fake.requests) == len(cases)
    assert not any(error.maybe_billed or error.usage for error in errors)
    assert (errors[0].retry_after, errors[2].retry_after) == (7, None)
    assert client.fake.url.removeprefix("http://") in str(errors[7])
    assert str(errors[-1]) == f"{'/'.join(APIS[api][1:3])}: No such field (HTTP 400)"


@every_api
async def test_a_broken_stream_is_transient_and_may_have_been_billed(api):
    turn = (say("Deleting.") + call("shell", command="rm x")).using(input=50, output=9)
    broken = [turn.ending_early(), turn.dropping(), turn.failing_midway(), verbatim("data: {]\nevent: x\n\n")]
    async with connected(api, [*broken, turn]) as client:
        errors = [await failure_of(client) for _ in broken]
        assert (await client.ask()).calls
    assert {(error.fault, error.maybe_billed) for error in errors} == {(Fault.TRANSIENT, True)}
    assert "overloaded" in str(errors[2]).lower()
    if api in ("anthropic", "gemini"):
        assert [error.usage.input for error in errors[:3]] == [50, 50, 50]


@every_api
async def test_a_silent_server_times_out(api, monkeypatch):
    monkeypatch.setattr(base, "SILENCE_SECONDS", 0.2)
    async with connected(api, [say("Late").after(120)]) as client:
        error = await failure_of(client)
    assert (error.fault, "Timeout" in str(error)) == (Fault.TRANSIENT, True)


@every_api
async def test_a_cancelled_call_leaves_the_adapter_usable(api):
    arrived = threading.Event()

    def script(asked):
        turn = say("Now") if arrived.is_set() else say("Late").after(120)
        arrived.set()
        return turn

    async with connected(api, script) as client:
        waiting = asyncio.create_task(client.ask())
        await asyncio.to_thread(arrived.wait, 60)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        assert (await client.ask()).text == "Now"


@every_api
async def test_a_wrong_key_is_named_and_the_environment_s_key_is_not_sent_in_its_place(api, monkeypatch):
    with FakeProvider(["Ok"]) as fake:
        for name, value in (fake.env() | {"ANTHROPIC_AUTH_TOKEN": fake.key}).items():
            monkeypatch.setenv(name, value)
        async with aclosing(Client(api, fake, api_key=None)) as client:
            assert (await failure_of(client)).fault is Fault.AUTH
        async with aclosing(Client(api, fake, api_key=None, base_url=None)) as client:
            assert (await client.ask()).text == "Ok"


async def test_a_base_url_without_its_version_gets_a_remedy():
    with FakeProvider() as fake:
        async with aclosing(Client("chat", fake, base_url=fake.url)) as client:
            assert "end in /v1" in str(await failure_of(client))


async def test_a_key_never_shows_in_a_message():
    key = "sk-secret-0123456789"
    with FakeProvider([verbatim({"error": {"message": f"Bad key {key}"}}, 401)], key=None) as fake:
        async with aclosing(Client("chat", fake, api_key=key)) as client:
            assert "Bad key [redacted]" in str(await failure_of(client))
        async with aclosing(Client("chat", fake, api_key=f"{key}\nx")) as client:
            assert "secret" not in str(await failure_of(client))


async def test_errors_that_arrive_with_status_200():
    failed = {
        "status": "failed",
        "output": [],
        "error": {"code": "context_length_exceeded", "message": "Long"},
    }
    limited = {"error": {"code": 429, "message": "Slow down"}}
    async with connected("responses", [verbatim(failed), verbatim(limited)]) as client:
        assert [(await failure_of(client)).fault for _ in range(2)] == [Fault.OVERFLOW, Fault.RATE_LIMIT]


@pytest.mark.parametrize(
    ("status", "error", "fault"),
    [
        (402, {"message": "Pay up"}, Fault.QUOTA),
        (400, {"message": "Your credit balance is too low to access the API"}, Fault.QUOTA),
        (429, {"code": "credit_balance_exhausted"}, Fault.QUOTA),
        (429, {"code": "project_spend_limit_exceeded"}, Fault.QUOTA),
        (429, {"code": "organization_usage_limit_exceeded"}, Fault.QUOTA),
        (429, {"message": "Too many tokens, please wait"}, Fault.RATE_LIMIT),
        (429, {"message": "Request too large for gpt-6 on tokens per min"}, Fault.OVERFLOW),
        (400, {"message": "the request exceeds the available context size"}, Fault.OVERFLOW),
        (400, {"message": "This model's maximum context length is 8192 tokens"}, Fault.OVERFLOW),
        (413, "Payload too large", Fault.OVERFLOW),
        (404, {"message": "No endpoints found that support tool use"}, Fault.NO_TOOLS),
        (404, "model 'x' not found", Fault.UNKNOWN_MODEL),
        (404, "page not found", Fault.REJECTED),
        (403, {"message": "Forbidden"}, Fault.AUTH),
        (408, None, Fault.TRANSIENT),
        (409, None, Fault.TRANSIENT),
        (200, {"type": "invalid_request_error"}, Fault.REJECTED),
        (200, {"type": "throttlingException"}, Fault.RATE_LIMIT),
    ],
)
def test_other_wordings(status, error, fault):
    assert ErrorResponse({"error": error}, status).fault is fault


def test_the_wait_in_each_of_its_spellings():
    def wait(**headers):
        return ErrorResponse(
            {}, 429, {name.replace("_", "-"): value for name, value in headers.items()}
        ).retry_after

    assert wait(retry_after_ms="250", retry_after="1") == 0.25
    assert 3000 < wait(retry_after=formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert [wait(retry_after=value) for value in ("0", "-3", "soon", "inf")] == [0, 0, None, None]
