"""Pictures and PDFs on their way to each provider."""

import json
import threading
from contextlib import aclosing
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import pytest

from orchestra.agents.compaction import MessageHistory
from orchestra.core.messages import Reply, Stop, ToolCall, ToolResult, UserMessage
from orchestra.core.model import Endpoint, Fault, ProviderError, Request
from orchestra.core.secrets import Redactor
from orchestra.models.adapters.ollama import OllamaModel
from orchestra.models.choice import ModelChoice
from orchestra.models.estimate import InputBound
from orchestra.models.media_fitting import MediaFitter, media_in
from orchestra.models.media_limits import MediaLimits, limits_of
from tests.support import samples
from tests.support.needs import missing
from tests.support.pools import open_pool
from tests.support.providers import FakeProvider, call, say, verbatim
from tests.support.providers.clients import SHELL, Client
from tests.support.providers.files import decode_file
from tests.support.runs import MODEL, serving
from tests.support.samples import RED, picture

FILES = samples.Files()
WIDE = FILES.add("wide.bmp", picture(size=(8200, 82), kind="BMP"))
BLUE = FILES.add("blue.tiff", picture((0, 0, 255), kind="TIFF"))
SPEC = FILES.add("spec.pdf", samples.pdf("The total is 42"))


def request(*messages, **settings):
    return Request("Be brief.", messages, (SHELL,), read=FILES.read, **settings)


def screenshots(number):
    for step in range(number):
        yield Reply(calls=(ToolCall(f"c{step}", "shell", {}),), stop=Stop.TOOLS)
        yield ToolResult(f"c{step}", "shell", "Taken.", media=(replace(BLUE, name=f"shot {step}"),))


def names(messages):
    return [media.name for media in media_in(messages)]


@pytest.mark.parametrize(
    ("api", "provider", "role", "takes_pdf"),
    [
        ("anthropic", "anthropic", "tool", True),
        ("anthropic", "bedrock", "tool", True),
        ("anthropic", "vertex", "tool", True),
        ("responses", "openai", "tool", True),
        ("responses", "azure", "tool", True),
        ("chat", "openai", "user", False),
        ("chat", "azure", "user", False),
        ("gemini", "gemini", "user", True),
        ("gemini", "vertex", "user", True),
    ],
)
async def test_each_provider_gets_its_own_form_with_a_stable_beginning(
    api, provider, role, takes_pdf, monkeypatch
):
    if provider == "bedrock" and not find_spec("botocore"):
        missing("needs the `bedrock` extra")
    for name in ("AWS_REGION", "CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"):
        monkeypatch.setenv(name, "global")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    changes = {"name": "llama-4", "api": "chat"} if api == "chat" else {}
    with FakeProvider([call("shell", command="a") + call("shell", command="b"), "Done."]) as fake:
        async with aclosing(Client(api, fake, provider=provider, **changes)) as client:
            limits, history = limits_of(client.model.endpoint), [UserMessage("Fix it.", (WIDE, SPEC))]
            reply = await client.model.complete(MediaFitter().fit(request(*history), limits, 128_000))
            history += [
                reply,
                *(ToolResult(each.id, "shell", "Taken.", media=(BLUE,)) for each in reply.calls),
            ]
            await client.model.complete(MediaFitter().fit(request(*history), limits, 128_000))
            assert fake.rejections == []
            # Unfitted, the same files are refused.
            with pytest.raises(ProviderError, match="unsupported media type"):
                await client.model.complete(request(*history))
    first, second = fake.requests
    wide, *document = first.files
    assert (wide.size[0], wide.image.getpixel((0, 0))) == (limits.side, RED)
    assert [file.pages for file in document] == [1] * takes_pdf
    assert ("The total is 42" in first.text) != takes_pdf
    assert second.files[: len(first.files)] == first.files
    shown = [
        (said.role, file.image.getpixel((0, 0)))
        for said in second.messages
        for file in said.files
        if file.size == (64, 48)
    ]
    assert shown == [(role, (0, 0, 255))] * 2


async def test_ollama_gets_bare_base64_in_a_users_message():
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"capabilities": ["vision"], "message": {"content": "Blue."}, "done": true}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        model = OllamaModel(
            Endpoint("ollama", "llava", base_url=f"http://127.0.0.1:{server.server_port}"), 8192
        )
        await model.complete(
            MediaFitter().fit(request(UserMessage("Look."), *screenshots(1)), MediaLimits(), 8192)
        )
        await model.close()
        server.shutdown()
    *_, result, shown = bodies[-1]["messages"]
    assert (result["role"], shown["role"], shown["content"]) == ("tool", "user", "[shot 0]")
    assert decode_file("image/png", *shown["images"], "image/png").image.getpixel((0, 0)) == (0, 0, 255)


def test_past_a_limit_old_screenshots_go_in_one_batch_and_the_tasks_own_stays():
    fitter, limits = MediaFitter(), MediaLimits(pictures=6)
    history = [UserMessage("Fix it.", (BLUE,)), *screenshots(9)]
    sent = {
        steps: fitter.fit(request(*history[: 1 + 2 * steps]), limits, 10**5).messages for steps in (5, 6, 9)
    }
    assert len(names(sent[5])) == 6
    assert names(sent[6]) == ["blue.tiff", "shot 4", "shot 5"]
    assert "shot 0 is left out" in sent[6][2].text
    assert sent[9][: len(sent[6])] == sent[6]
    one = fitter.fit(request(UserMessage("Two.", (BLUE, WIDE))), MediaLimits(pictures=1), 10**5)
    assert names(one.messages) == ["wide.bmp"]


def test_a_pdf_with_a_secret_goes_as_redacted_text():
    asked, limits = request(UserMessage("Read.", (SPEC,))), MediaLimits(pdf_pages=100)
    assert names(MediaFitter().fit(asked, limits, 10**5).messages) == ["spec.pdf"]
    [message] = MediaFitter().fit(replace(asked, redact=Redactor(["total is 42"])), limits, 10**5).messages
    assert (message.media, "The [redacted]" in message.text) == ((), True)


def test_the_worst_case_counts_pictures_and_pages():
    def bound(model, *media):
        return InputBound().of(model, request(UserMessage("Look.", media)))

    large = replace(BLUE, width=1568, height=1568)
    assert bound(MODEL, large) - bound(MODEL) >= 1568 * 1568 / 750
    assert bound(MODEL, replace(SPEC, pages=10)) - bound(MODEL) >= 10 * 3000
    assert bound("openai/gpt-4o-mini", large) - bound(MODEL) >= 2833 + 4 * 5667


def test_compaction_drops_old_screenshots_first_and_keeps_the_tasks_own():
    history = MessageHistory(0, 100_000)
    history.pin("Fix it.", [BLUE])
    for message in screenshots(10):
        large = [replace(media, width=1400, height=1400) for media in media_in([message])]
        history.add(replace(message, media=tuple(large)) if large else message)
    assert history.tokens > 25_000
    history.apply(history.compaction(20_000, ""))
    assert (len(history.messages), names(history.messages)) == (21, ["blue.tiff", "shot 8", "shot 9"])
    assert "No longer shown" in history.messages[2].text
    history.apply(history.compaction(3_000, ""))
    assert (len(history.messages), names(history.messages)) == (1, ["blue.tiff"])


def refusing(status, message, most=0):
    def answer(asked):
        refusal = {"error": {"type": "invalid_request_error", "message": message}}
        return verbatim(refusal, status) if len(asked.files) > most else say("Done.")

    return answer


@pytest.mark.parametrize(
    ("script", "name", "requests", "shown"),
    [
        (refusing(400, "unknown variant `image_url`, expected `text`"), "mystery", 3, 0),
        (refusing(404, "No endpoints found for this model that support image input"), "mystery", 3, 0),
        (
            refusing(500, "image input is not supported - hint: you may need to provide the mmproj"),
            "mystery",
            3,
            0,
        ),
        (refusing(400, "At most 1 image(s) may be provided in one request.", most=1), "mystery", 3, 1),
        (refusing(400, "Never asked."), "gpt-oss-120b", 2, 0),
    ],
)
async def test_a_model_that_refuses_pictures_goes_on_and_is_not_asked_again(
    home, script, name, requests, shown
):
    with serving(script) as fake:
        async with open_pool(home) as (pool, notes):
            model = pool.for_agent(ModelChoice("a", model=f"openai/{name}"))
            for _ in range(2):
                assert (await model.complete(request(UserMessage("Look.", (WIDE, BLUE))))).text == "Done."
    assert (len(fake.requests), len(fake.requests[-1].files)) == (requests, shown)
    assert ("you cannot see pictures" in fake.requests[-1].task) == (not shown)
    assert notes.texts("warning").count("cannot see pictures") == (not shown)


async def test_a_refusal_for_another_cause_does_not_make_the_model_blind(home):
    refused = verbatim({"error": {"type": "invalid_request_error", "message": "Bad option."}}, 400)
    with serving([refused, refused, "Done."]) as fake:
        async with open_pool(home) as (pool, _):
            model, asked = (
                pool.for_agent(ModelChoice("a", model=MODEL)),
                request(UserMessage("Look.", (BLUE,))),
            )
            with pytest.raises(ProviderError, match="Bad option") as failure:
                await model.complete(asked)
            await model.complete(asked)
    assert (failure.value.fault, len(fake.requests[-1].files)) == (Fault.REJECTED, 1)
