"""`browser` and `fetch_url`, in real Chromium and real sandboxes."""

import gzip
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st
from PIL import Image

from orchestra.core.browsing import Download
from orchestra.core.codec import to_json
from orchestra.core.errors import ToolError, UsageError
from orchestra.tools.fetch import text_of, web_address
from orchestra_sandbox.browser.devtools import BrowserError
from orchestra_sandbox.browser.keys import key_event
from tests.support.providers import call, finish
from tests.support.repos import make_repo
from tests.support.runs import BUGGY, events_of, run, serving
from tests.support.shop import BUY, SHOP, START, URL, with_chromium
from tests.support.tools import given, results

SECRET = "hunter2-very-secret-value"
FORM = """<!doctype html><title>Form</title>
<form onsubmit="said.textContent = `Sent ${who.value} ${tea.value}`; return false">
<label>Name <input id=who value=old></label>
<select id=tea aria-label=Tea><option>Green<option>Black</select><button>Send</button></form>
<p id=said></p>
<button onclick="said.textContent = 'Answer ' + confirm('Really?')">Ask</button>
<button onclick="console.error('Oh', 7); fetch('/gone'); missing()">Break</button>
<button onclick="for (;;);">Hang</button>
<a href=about.html target=_blank>More</a>
<iframe srcdoc="<button onclick='this.textContent = `Pressed`'>Inner</button>"></iframe>
<div style="height: 3000px"></div>
<script>onscroll = () => said.textContent = "Scrolled"; onresize = () => document.title = innerWidth</script>
"""


def browse(action, **arguments):
    return call("browser", action=action, **arguments)


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        redirect = {"/moved": "/page", "/loop": "/loop", "/file": "file:///etc/hostname"}.get(self.path)
        body = {
            "/page": b"<h1>Outside</h1><script>hidden()</script><a href='more'>a_b</a>",
            "/long": b"<p>" + b"word " * 5000 + b"END</p>",
            "/huge": gzip.compress(b"x" * 20_000_000, 1) if self.path == "/huge" else b"",
        }.get(self.path)
        self.send_response(302 if redirect else 200 if body else 404)
        self.send_header("Location", redirect or "")
        self.send_header("Content-Type", "text/plain" if self.path == "/huge" else "text/html")
        self.send_header("Content-Encoding", "gzip" if self.path == "/huge" else "identity")
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    """A server outside the sandbox. Its address is not the sandbox's own, so requests to it go through the proxy."""
    with_chromium()
    with ThreadingHTTPServer(("127.0.0.2", 0), Site) as server:
        server.asked, server.url = [], f"http://127.0.0.2:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
async def test_an_agent_uses_the_app(tmp_path):
    repo = make_repo(tmp_path / "shop", SHOP | {"form.html": FORM})
    steps = {
        "too early": browse("click", target="Buy"),
        "not started": browse("open", url=URL),
        "bad start": browse("open", url=URL, start="echo no such module; exit 3"),
        "opened": browse("open", url=URL, start=f"echo $$ > /tmp/pid; exec {START}"),
        "covered": BUY,
        "form": browse("open", url="/form.html"),
        "typed": browse("type", target="Name", text="Zoë"),
        "no option": browse("select", target="#tea", text="Red"),
        "chosen": browse("select", target="#tea", text="Black"),
        "sent": browse("press", target="#who", text="Enter"),
        "asked": browse("click", target="Ask"),
        "broken": browse("click", target="Break"),
        "framed": browse("click", target="Inner"),
        "found": browse("look", text="hang"),
        "scrolled": browse("scroll", text="down"),
        "resized": browse("resize", text="375x667"),
        "followed": browse("click", target="More"),
        "stale": browse("click", target="e9"),
        "back": browse("back"),
        "write": call(
            "shell", command='echo "<p>$API_TOKEN" > key.html; seq 3000 | sed "s/^/<p>/" > long.html'
        ),
        "secret": browse("open", url="/key.html"),
        "long": browse("open", url="/long.html"),
        "app ends": call("shell", command="kill -9 $(cat /tmp/pid) && sleep 0.1"),
        "home": browse("open", url="/"),
        "by reference": browse("click", target="e3"),
    }
    settings = {"sandbox": with_chromium(), "env": {"API_TOKEN": SECRET}, "read_only": True}
    run_state, texts = await results(repo, *steps.values(), **settings)
    said = dict(zip(steps, texts, strict=True))

    assert "Begin with `open`" in said["too early"]
    assert "Give `start`" in said["not started"]
    assert "exited with 3" in said["bad start"] and "no such module" in said["bad start"]
    assert 'button "Buy" [e2]' in said["opened"] and "!" not in said["opened"]
    assert "landed on `p.banner`" in said["covered"] and "The cart is empty" in said["covered"]
    assert re.search('textbox "Name" = "Zoë"', said["typed"])
    assert "Green, Black" in said["no option"]
    assert "Sent Zoë Black" in said["sent"]
    assert "confirm dialog: Really?" in said["asked"] and "Answer true" in said["asked"]
    for remark in ("Console error: Oh 7", "missing is not defined", f"404: GET {URL}gone"):
        assert remark in said["broken"] and remark not in said["framed"]
    assert 'button "Pressed"' in said["framed"]
    assert "Hang" in said["found"] and "Send" not in said["found"]
    assert "Scrolled" in said["scrolled"] and '"375"' in said["resized"]
    assert "We sell tea" in said["followed"] and "no e9" in said["stale"] and "form.html" in said["back"]
    assert "[redacted]" in said["secret"] and "No screenshot" in said["secret"]
    assert "more lines" in said["long"] and len(said["long"]) < 9000
    assert "exit code 0" in said["app ends"] and "Tea shop" in said["home"]
    assert "We sell tea" in said["by reference"]
    used = dict(zip(steps, (event.payload.result for event in events_of(run_state, "tool")), strict=False))
    sizes = {name: [(media.width, media.height) for media in used[name].media] for name in steps}
    assert (sizes["opened"], sizes["resized"], sizes["secret"]) == ([(1280, 800)], [(375, 667)], [])
    assert not events_of(run_state, "network_refused")
    assert SECRET not in to_json([event.data for event in events_of(run_state)])


@pytest.mark.slow
async def test_both_tools_obey_the_network_policy_and_a_hang_ends(tmp_path, site, monkeypatch):
    repo = make_repo(tmp_path / "shop", SHOP | {"form.html": FORM})
    page, team = f"{site.url}/page", given("browser", "fetch_url") | {"sandbox": with_chromium()}
    run_state, refused = await results(repo, browse("open", url=page), call("fetch_url", url=page), **team)
    assert all("may not reach 127.0.0.2" in text for text in refused)
    assert [event.payload.host for event in events_of(run_state, "network_refused")] == ["127.0.0.2"]
    assert site.asked == []

    monkeypatch.setattr("orchestra_sandbox.browser.devtools.ANSWER_SECONDS", 4)
    fetches = [
        call("fetch_url", url=site.url + path) for path in ("/moved", "/loop", "/file", "/none", "/long")
    ]
    fetches += [
        call("fetch_url", url=f"{site.url}/long", offset=20_000),
        call("fetch_url", url=f"{site.url}/huge", offset=3 * 2**20 - 5),
    ]
    hang = [browse("open", url=f"{URL}form.html", start=START), browse("click", target="Hang")]
    _, texts = await results(
        repo, *fetches, *hang, browse("open", url=page), allow_private=["127.0.0.2"], read_only=True, **team
    )
    moved, loop, file, none, first, second, huge, _, hung, seen = texts
    assert moved == f"[{page}]\n# Outside\n\n[a_b]({site.url}/more)"
    assert "more than 10 times" in loop and "not an http" in file and "answered 404" in none
    assert "offset=20000" in first and "END" not in first and second.endswith("END")
    assert huge.endswith("\nxxxxx\n[Only the first 3,145,728 bytes were fetched.]")
    assert "did not answer" in hung
    assert 'heading "Outside"' in seen


@pytest.mark.parametrize(
    ("files", "settings", "offered"),
    [
        (BUGGY, {}, set()),
        (SHOP, {}, {"browser"}),
        (BUGGY, {"preview": {"command": "app", "port": 80}}, {"browser"}),
        (SHOP, {"network": "all"}, {"browser", "fetch_url"}),
        (SHOP, given("shell") | {"network": "all"}, set()),
    ],
)
async def test_the_tools_are_offered_where_they_are_of_use(
    tmp_path, in_memory, monkeypatch, files, settings, offered
):
    monkeypatch.setattr("orchestra.runs.web_tools.find_chromium", lambda kind: "chromium")
    with serving([finish("Done.", outcome="answered")]):
        run_state = await run(make_repo(tmp_path / "project", files), checks=[], **settings)
    started = events_of(run_state, "agent_started")[0]
    tools = [tool for tool in started.payload.tools if tool.name in ("browser", "fetch_url")]
    assert {tool.name for tool in tools} == offered
    assert len(to_json(tools)) < 1300
    assert len(to_json(started.data).encode()) < 10_000


async def test_without_chromium_the_tool_is_not_offered_and_cannot_be_listed(
    tmp_path, in_memory, monkeypatch
):
    monkeypatch.setattr("orchestra.runs.web_tools.find_chromium", lambda kind: None)
    repo = make_repo(tmp_path / "shop", SHOP)
    with serving([finish("Done.", outcome="answered")]) as fake:
        with pytest.raises(UsageError, match="Install Chromium"):
            await run(repo, **given("browser"))
        await run(repo, checks=[])
    assert "browser" not in fake.requests[0].tools and "shell" in fake.requests[0].tools


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/html; charset=ISO-8859-1", "<p>Café".encode("latin-1")),
        ("text/html", "<html><head><meta charset='windows-1252'><body>Café".encode("cp1252")),
        ("text/plain; charset=nonsense", "\ufeffCafé".encode()),
        ("", "<!DOCTYPE html><p>Café".encode("utf-16")),
        ("text/html", b"<div>" * 2000 + "Café".encode()),
    ],
    ids=range(5),
)
def test_a_page_is_read_however_it_was_saved(content_type, body):
    assert text_of(Download("http://site/", 200, content_type, body)) == "Café"


def test_a_picture_is_not_read_as_text():
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "PNG")
    with pytest.raises(ToolError, match="image/png, not text"):
        text_of(Download("http://site/", 200, "image/png", file.getvalue()))


@for_all(
    st.sampled_from(["", "http://", "file://", "localhost:", "javascript:", "http://["]), st.text(max_size=9)
)
def test_an_address_is_http_or_refused(start, rest):
    try:
        assert web_address(start + rest).lower().startswith(("http://", "https://"))
    except ToolError as error:
        assert "http://" in str(error)


def test_keys():
    assert key_event("shift+tab").items() >= {"key": "Tab", "modifiers": 8, "text": ""}.items()
    assert [key_event(key)["text"] for key in ("+", "Control+a", "Return", " ")] == ["+", "", "\r", " "]
    for wrong in ("", "Hyper+a", "Entre"):
        with pytest.raises(BrowserError):
            key_event(wrong)
