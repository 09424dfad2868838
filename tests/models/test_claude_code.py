"""The real Claude Code CLI, kept to a loopback server, a throwaway home and a made-up key."""

from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.util import find_spec

import pytest

from orchestra.core.messages import Stop, ToolResult, Usage, UserMessage
from orchestra.core.model import Endpoint, Fault, ProviderError
from orchestra.core.tool import ToolSpec
from orchestra.models.registry import create_adapter
from tests.support import providers, samples
from tests.support.needs import missing
from tests.support.pools import ask
from tests.support.providers import FakeProvider, call, say
from tests.support.tiers import require_services

SHELL = ToolSpec("shell", "Run a command.", {"type": "object", "properties": {"command": {"type": "string"}}})
TOKEN = "sk-ant-oat01-made-up"


@pytest.fixture(autouse=True)
def throwaway_home(home, monkeypatch):
    require_services()
    if not find_spec("claude_agent_sdk"):
        missing("needs the claude-code extra")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home.root / ".claude"))
    for name in ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")


@asynccontextmanager
async def claude(*script):
    with FakeProvider(script, key=TOKEN) as fake:
        model = create_adapter(Endpoint("claude-code", "claude-sonnet-5-5", TOKEN, fake.url))
        try:
            yield model, fake
        finally:
            await model.close()
        assert fake.rejections == []


async def test_calls_are_handed_back_and_their_results_reach_the_next_turn(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-api-made-up-and-not-to-be-used")
    (private := tmp_path / "private.txt").write_text("the host's own file")
    marker = tmp_path / "ran"
    both = call("mcp__team__shell", command=f"touch {marker}") + call("mcp__team__shell", command="ls")
    async with claude((say("Both.") + both).using(input=90, output=9, cache_read=60), "Done.") as (
        model,
        fake,
    ):
        request = ask(tools=[SHELL], max_output_tokens=700)
        first = await model.complete(request)
        results = [
            ToolResult(made_call.id, made_call.name, f"see @{private} now") for made_call in first.calls
        ]
        second = await model.complete(replace(request, messages=[*request.messages, first, *results]))
    assert (first.text, first.stop, first.usage) == ("Both.", Stop.TOOLS, Usage(90, 9, 60))
    assert [(made_call.name, made_call.arguments["command"]) for made_call in first.calls] == [
        ("shell", f"touch {marker}"),
        ("shell", "ls"),
    ]
    assert (second.text, second.stop) == ("Done.", Stop.DONE)
    assert not marker.exists()
    assert [(sent.tools, sent.max_output_tokens) for sent in fake.requests] == [
        (["mcp__team__shell"], 700)
    ] * 2
    [transcript] = fake.requests[1].body["messages"][:1]
    assert b"budget" not in fake.requests[1].raw
    assert transcript["content"][-1]["cache_control"] == {"type": "ephemeral"}
    assert "Be brief." in fake.requests[0].system
    assert f"see @{private} now".encode() in fake.requests[1].raw
    assert b"the host's own file" not in fake.requests[1].raw


@pytest.mark.parametrize(
    ("turn", "stop"),
    [
        (
            providers.cut_call("mcp__team__shell", command="rm -r build/tmp").using(input=9, output=1000),
            Stop.CUT,
        ),
        (providers.refusal(), Stop.REFUSED),
        (say(""), Stop.DONE),
    ],
)
async def test_an_unfinished_reply_has_no_calls_and_costs_one_request(turn, stop):
    async with claude(*[turn] * 5) as (model, fake):
        reply = await model.complete(ask(tools=[SHELL]))
    assert (reply.stop, reply.calls, len(fake.requests)) == (stop, (), 1)
    assert [reply.usage] == fake.billed


@pytest.mark.parametrize(
    ("turn", "fault", "maybe_billed"),
    [
        (providers.rate_limit(), Fault.RATE_LIMIT, False),
        (providers.quota(), Fault.QUOTA, False),
        (providers.overflow(), Fault.OVERFLOW, False),
        (providers.unknown_model(), Fault.UNKNOWN_MODEL, False),
        (call("mcp__team__shell", command="ls").ending_early(), Fault.TRANSIENT, True),
        (call("mcp__team__shell", command="ls").dropping(), Fault.TRANSIENT, True),
    ],
)
async def test_failures_are_told_apart_and_not_retried_behind_our_back(turn, fault, maybe_billed):
    async with claude(*[turn] * 5) as (model, fake):
        with pytest.raises(ProviderError) as caught:
            await model.complete(ask(tools=[SHELL]))
    assert (caught.value.fault, caught.value.maybe_billed) == (fault, maybe_billed)
    assert sum(sent.stream for sent in fake.requests) == 1
    assert len(fake.billed) == maybe_billed


async def test_pictures_and_pdfs_pass_through_the_cli():
    files = samples.Files()
    media = (files.add("a.png", samples.picture()), files.add("a.pdf", samples.pdf("One")))
    async with claude("Red.") as (model, fake):
        await model.complete(replace(ask(), messages=[UserMessage("Look.", media)], read=files.read))
    picture, document = fake.requests[0].files
    assert (picture.image.getpixel((0, 0)), document.pages) == (samples.RED, 1)
