"""What agents wrote stays text, on the server's pages and in report.html, which needs nothing else."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.forge_server import Reply, serve
from tests.support.puppet import FINISH, FIX, Puppet, use
from tests.support.runs import CHECK
from tests.support.web import finished, press

pytestmark = pytest.mark.xdist_group("web-text")
SCRIPT = "console.log('it ran')"
TAGS = f'"\'></textarea></title></pre><img src="data:," onerror="{SCRIPT}"><script>{SCRIPT}</script>'
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture
def listener():
    """A server that no page should ever ask for anything."""
    asked = []
    server = serve(lambda request: asked.append(request.path) or Reply(404))
    server.asked = asked
    yield server
    server.shutdown()
    server.server_close()


def watched(context):
    page, logged = context.new_page(), []
    page.on("console", lambda message: logged.append(message.text))
    return page, logged


def open_everything(page):
    for tab in ("Changes", "Timeline", "Artifacts"):
        page.get_by_role("link", name=tab).click()
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        if tab == "Timeline":
            page.set_viewport_size({"width": 1280, "height": 3000})
            expect(page.locator(".step-body")).to_have_count(3)


def test_no_script_runs_and_nothing_is_loaded(browser, site, buggy, listener):
    text = f"{TAGS} \x1b[31mred\x1b]0;x\x07 [link](javascript:{SCRIPT}) ![picture]({listener.url}/picture)"
    drawing = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>{SCRIPT}</script>'
        f'<image width="7" height="7" href="{listener.url}/drawing"/></svg>'
    )
    saved = {"a.svg": drawing, "a.png": PIXEL, "a.html": text, "a.md": f"# Notes\n\n{text}", "a.log": text}
    team = Puppet(
        [
            use("update_plan", steps=[text]),
            *(use("save_artifact", name=n, content=c) for n, c in saved.items()),
        ],
        [use("write_file", path=path, content=text) for path in ("page.html", TAGS.replace("/", ""))],
        use("finish", summary=text, title=TAGS),
    )
    lead = {"id": "lead", "role": TAGS}
    result = finished(team, buggy, goal=text, agents=[lead], checks=["cat page.html; false"], max_repairs=0)

    # The policy is switched off, so that this is a test of the escaping alone.
    with browser.new_context(bypass_csp=True) as context:
        page, logged = watched(context)
        for url in (site.url(f"/runs/{result.id}"), Path(result.artifacts, "report.html").as_uri()):
            page.goto(url)
            open_everything(page)
            for place in ("h1", "#outcome", "#plan", "#team", "#changes", "#timeline", "#artifacts"):
                expect(page.locator(place).first).to_contain_text('<img src="data:,"')
            expect(page.locator("#artifacts h1")).to_have_text("Notes")
            expect(page.locator("#changes")).to_contain_text("<U+001B>[31mred")
            assert page.evaluate("[...document.images].map((each) => each.naturalWidth)") == [7, 1]
            assert page.locator("a[href^=javascript], body script").count() == 0
            assert not {"\x1b", "\x07"} & set(page.content())
        page.goto(site.url("/"))
        expect(page.locator(".row b")).to_contain_text('<img src="data:,"')
        assert (logged, listener.asked) == ([], [])

        # Opened by themselves, the same files do run and load.
        for name in ("a.html", "a.svg"):
            page.goto(Path(result.artifacts, "artifacts", name).as_uri())
        assert (logged.count("it ran"), listener.asked) == (3, ["/drawing"])


def test_the_policy_would_stop_what_escaping_missed(browser, site, buggy, listener):
    result = finished(Puppet(FINISH), buggy)
    slip_in = """(html) => new Promise((done) => {
      document.body.innerHTML = html;
      document.images[0].addEventListener("error", done);
    })"""
    for url in (site.url(f"/runs/{result.id}"), Path(result.artifacts, "report.html").as_uri()):
        for unguarded in (False, True):
            listener.asked.clear()
            with browser.new_context(bypass_csp=unguarded) as context:
                page, logged = watched(context)
                page.goto(url)
                page.evaluate(slip_in, f'<img src="{listener.url}/slip" onerror="{SCRIPT}">')
                assert ("it ran" in logged, bool(listener.asked)) == (unguarded, unguarded)


def test_the_report_works_alone_and_holds_no_key(page, buggy, tmp_path, monkeypatch):
    key = "sk-<made&up>-0123456789"
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    team = Puppet(FIX, use("finish", summary=f"The key was {key} here."))
    result = finished(team, buggy, checks=[CHECK])
    alone = Path(shutil.copy(Path(result.artifacts, "report.html"), tmp_path))
    requests, logged = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: logged.append(message.text))
    page.goto(alone.as_uri())

    expect(page.locator(".proof .result")).to_have_text(["failed", "passed"])
    expect(page.locator("#outcome")).to_contain_text("The key was [redacted] here.")
    press(page, "Split")
    expect(page.locator(".twin")).to_be_visible()
    page.get_by_role("link", name="Timeline").click()
    page.locator("#step-1 summary").click()
    expect(page.locator("#step-1 .call")).to_contain_text("a + b")
    for scheme, colour in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(15, 18, 23)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("html")).to_have_css("background-color", colour)
    assert (requests, logged) == ([alone.as_uri()], [])
    assert "0123456789" not in alone.read_text("utf-8")
