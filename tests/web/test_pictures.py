"""Screenshots, attachments and diagrams on the run page and in report.html."""

import io
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from orchestra.core.media import Attachment, Media
from orchestra.report.html import diagrams, pictures
from orchestra.report.html.diagrams import Diagrams
from orchestra.report.stored_files import as_picture
from tests.support.puppet import FINISH, FIX, Puppet, use
from tests.support.repos import git
from tests.support.screenshots import add_preview, png
from tests.support.web import finished

pytestmark = pytest.mark.xdist_group("web-pictures")
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>throw new Error("it ran")</script></svg>'
CHART = 'flowchart LR\n  A["Cart <img src=x onerror=alert(1)>"] --> B[Pay]'


def colours(place):
    """What is seen at a quarter and at three quarters of the width."""
    image = Image.open(io.BytesIO(place.screenshot())).convert("RGB")
    names = {(255, 0, 0): "red", (0, 128, 0): "green"}
    return [names[image.getpixel((image.width * part // 4, image.height * 3 // 4))] for part in (1, 3)]


def expect_loaded(images, number):
    expect(images).to_have_count(number)
    for image in images.all():
        image.scroll_into_view_if_needed()
        expect(image).not_to_have_js_property("naturalWidth", 0)


def test_the_slider_the_timeline_and_diagrams_with_and_without_a_server(page, site, buggy):
    (buggy / "logo.png").write_bytes(png("yellow"))
    git(buggy, "add", "logo.png")
    git(buggy, "commit", "--quiet", "-m", "Add a logo")
    saved = {"a.mmd": CHART, "b.md": f"Flow:\n\n```mermaid\n{CHART}\n```", "c.mmd": "<b>not a diagram"}
    team = Puppet(
        use("read_file", path="logo.png"),
        [FIX, *(use("save_artifact", name=name, content=text) for name, text in saved.items())],
        FINISH,
    )
    result = finished(team, buggy, attach=[Attachment("bug.png", png("blue")), Attachment("a.svg", SVG)])
    run_state = add_preview(result.id, size=(600, 300), name="/cart <script>throw 1</script>")

    for url in (site.url(f"/runs/{result.id}"), Path(result.artifacts, "report.html").as_uri()):
        page.goto(url)
        layers, slider = page.locator(".layers"), page.get_by_role("slider")
        expect_loaded(layers.locator("img"), 2)
        assert colours(layers) == ["red", "green"]
        slider.press("End")
        assert colours(layers) == ["red", "red"]
        slider.press("ArrowLeft")
        expect(slider).to_have_attribute("aria-valuetext", "99% before, 1% after")
        slider.click(position={"x": 60, "y": 20})
        assert colours(layers) == ["green", "green"]
        expect(page.locator(".screen:not([open])")).to_have_count(2)

        page.get_by_role("link", name="Timeline").click()
        page.locator("#step-1 summary").first.click()
        expect_loaded(page.locator("#timeline .media img"), 2)
        expect(page.locator("#timeline figcaption")).to_contain_text(["bug.png", "a.svg", "logo.png"])

        page.get_by_role("link", name="Artifacts").click()
        expect_loaded(page.locator("#artifacts .picture img"), 2)
        expect(page.locator("#artifacts .undrawn + pre")).to_have_text("<b>not a diagram")

    # A record may call anything a picture, and name any commit.
    drawing = run_state.spec.attachments[1]
    for commit in (drawing.commit, "HEAD"):
        posing = replace(drawing, media_type="image/svg+xml", commit=commit)
        add_preview(result.id, change=lambda each, posing=posing: replace(each, after=posing))
        assert (
            "image/svg" not in Path(result.artifacts, "report.html").read_text().partition('id="changes"')[0]
        )
    assert not any(SVG in path.read_bytes() for path in Path(result.artifacts, "screenshots").iterdir())
    reply = site.ask(f"/runs/{result.id}/media/{drawing.commit}")
    assert (reply.text.encode(), reply.headers["Content-Type"]) == (SVG, "application/octet-stream")
    assert reply.headers["Content-Disposition"].startswith("attachment")
    assert [site.ask(f"/runs/{result.id}/media/{each}").status for each in ("HEAD", result.head)] == [
        404,
        404,
    ]
    assert site.ask(f"/runs/{result.id}/media/{drawing.commit}", token=False).status == 401


def test_a_standalone_page_holds_pictures_only_up_to_its_limit(monkeypatch):
    data = png("red")
    monkeypatch.setattr(pictures, "MAX_INLINE_BYTES", 2 * len(data))
    sources = pictures.InlineSources(lambda media: as_picture(data))
    understated = Media("a.png", "image/png", "a" * 40, 0)
    assert [bool(sources.picture(understated)) for _ in range(3)] == [True, True, False]


def test_a_diagram_that_is_not_drawn_says_why(monkeypatch):
    assert "over 50,000" in Diagrams().draw("x" * 50_001).problem
    monkeypatch.setattr(diagrams, "MAX_SECONDS", 0.001)
    assert "could not be drawn" in Diagrams().draw("flowchart LR\n  Slow --> B").problem
    monkeypatch.setattr(diagrams.importlib.util, "find_spec", lambda name: None)
    page = Diagrams()
    problems = [page.draw(f"flowchart LR\n  Without{number}").problem for number in range(11)]
    assert "`diagrams` extra" in problems[0] and "first 10" in problems[-1]
