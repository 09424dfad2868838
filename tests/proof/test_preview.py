"""The pictures that the runner takes before and after a change."""

import io
import socket

import pytest
from PIL import Image

from orchestra.core.browsing import App, Browsed, BrowserStep
from orchestra.core.effects import Previewed
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.preview import ScreenComparison
from orchestra.core.status import Status
from orchestra.proof.preview.difference import difference
from orchestra.proof.preview.plan import name_of, plan_of
from orchestra.proof.preview.previewer import breakages
from orchestra.report.verdict import headline
from orchestra.runs.handle import start_replay
from tests.support import runs
from tests.support.providers import call, finish
from tests.support.repos import make_repo
from tests.support.runs import events_of, resume, run, serving
from tests.support.shop import FINISH, FIX, PREVIEW, SHOP, with_chromium
from tests.support.teams import load

RESTLESS = """<!doctype html><style>@keyframes spin { to { rotate: 1turn } }</style>
<h1 style="animation: spin 1s infinite; width: 200px">Wait</h1><input autofocus>
<p><script>document.write(Math.random(), " ", new Date().toISOString())</script>
<p style="margin-top: 900px"><script>document.write(crypto.randomUUID())</script>
"""
MEND = call("edit_file", path="calc.py", old="a + b", new="b + a")
NOTHING = {"command": "echo cannot start; exit 1", "port": 1}


def previews(run_state):
    return [event.payload for event in events_of(run_state, "previewed")]


def png(*boxes, size=(400, 200)):
    image, file = Image.new("RGB", size, "white"), io.BytesIO()
    for box in boxes:
        image.paste("black", box)
    image.save(file, "PNG")
    return file.getvalue()


@pytest.mark.slow
async def test_the_setting_gives_pictures_in_which_only_the_change_differs(tmp_path):
    repo = make_repo(tmp_path / "shop", SHOP | {"restless.html": RESTLESS})
    preview = PREVIEW | {"paths": ["/", "/about.html", "/restless.html"]}
    with serving([FIX, FINISH]) as fake:
        run_state = await run(repo, sandbox=with_chromium(), checks=[], preview=preview)
    (previewed,) = previews(run_state)
    home, about, restless = previewed.comparisons
    assert previewed.commit == events_of(run_state, "judged")[0].payload.proven
    assert home.name == "/" and home.difference and 0.01 < home.changed < 0.1
    assert about.before.commit == about.after.commit and not about.difference
    assert restless.before.commit != restless.after.commit and restless.after.height > 1000
    assert (restless.difference, restless.changed) == (None, 0)
    assert events_of(run_state, "verified")[0].payload.proof.passed is None
    (review,) = fake.reviews
    assert "/about.html: no difference" in review.task and len(review.files) == 3


@pytest.mark.slow
async def test_an_app_that_does_not_start_loses_no_work(buggy):
    with serving([runs.FIX, runs.FINISH]):
        run_state = await run(buggy, checks=[runs.CHECK], preview=NOTHING | {"port": free_port()})
    assert run_state.status is Status.SUCCEEDED
    assert (
        "exited with 1" in previews(run_state)[0].problem and "cannot start" in previews(run_state)[0].problem
    )


SERVER = """\
import http.server, os


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"Hello")


http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Page).serve_forever()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("200", "500", "Request failed with 500"),
        ("200", "404", "Request failed with 404"),
        ("200", "200 +", "SyntaxError"),
        ("503", "500", None),
    ],
)
async def test_an_app_that_fails_only_with_the_change_is_sent_back_and_flagged(tmp_path, before, after, said):
    repo = make_repo(tmp_path / "app", {"app.py": SERVER.replace("200", before)})
    preview = {"command": "python3 app.py", "port": 8123}
    with serving([call("edit_file", path="app.py", old=before, new=after), FINISH, FINISH]) as fake:
        run_state = await run(repo, sandbox=with_chromium(), checks=[], preview=preview)
    flags = [flag.detail for flag in run_state.proof.flags if flag.kind == "app_broken"]
    assert (len(flags), len(fake.requests)) == ((1, 3) if said else (0, 2))
    assert ("the app fails with the change" in headline(run_state)) == bool(said)
    assert all(said in text and text in fake.requests[-1].text for text in flags)


@pytest.mark.slow
@pytest.mark.parametrize(("repair", "is_verified"), [([], False), ([MEND], True)])
async def test_a_broken_app_is_verified_only_once_it_is_mended(buggy, monkeypatch, repair, is_verified):
    failures = ["It is down.", ""]

    async def compare(plan, workspaces, media, base, commit):
        return (ScreenComparison("/", before=media.put("before.png", png()), breakage=failures.pop(0)),)

    monkeypatch.setattr("orchestra.proof.preview.takes.compare", compare)
    with serving([runs.FIX, runs.FINISH, *repair, runs.FINISH]):
        run_state = await run(buggy, checks=[runs.CHECK], preview=NOTHING)
    assert (run_state.status, run_state.verified) == (Status.SUCCEEDED, is_verified)


@pytest.mark.parametrize(
    ("goal", "status", "is_flagged"),
    [
        ("Fix the layout", 404, True),
        ("The /cart page returns 404 after a login", 404, True),
        ("Move the button on the cart page", 404, True),
        ("Remove the page footer", 404, True),
        ("Remove the banner from /cart", 404, True),
        ("Delete the about page.", 404, False),
        ("Remove the old /cart page", 404, False),
        ("Return 404 for an unknown user", 404, False),
        ("Remove the old /cart page", 500, True),
    ],
)
def test_a_goal_can_ask_for_a_404_but_not_for_a_server_error(goal, status, is_flagged):
    screen = ScreenComparison("/cart", breakage=f"Request failed with {status}: GET http://localhost/cart")
    assert len(breakages(Previewed("", (screen, screen)), goal)) == is_flagged


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.slow
async def test_a_program_that_holds_the_hosts_port_is_not_taken_for_the_app(buggy):
    with socket.create_server(("127.0.0.1", 0)) as other, serving([runs.FIX, runs.FINISH]):
        run_state = await run(buggy, checks=[], preview=NOTHING | {"port": other.getsockname()[1]})
    assert "already listens" in previews(run_state)[0].problem


@pytest.fixture
def takes(monkeypatch):
    """The commits that pictures were asked of. No browser starts."""
    commits = []

    async def compare(plan, workspaces, media, base, commit):
        commits.append(commit)
        return (ScreenComparison("/", after=media.put("after.png", png())),)

    monkeypatch.setattr("orchestra.proof.preview.takes.compare", compare)
    return commits


@pytest.mark.slow
async def test_the_last_pictures_are_of_the_work_that_is_delivered(buggy, takes):
    stray = call("write_file", path="calc.py.bak", content="old")
    worse = call("write_file", path="calc.py", content="def add(a, b):\n    return b + a\n")
    reviews = [call("submit_review", meets_goal=meets, findings=["Swap them."]) for meets in (True, False)]
    with serving([runs.FIX + stray, runs.FINISH, worse, finish("Swapped.")], review=reviews):
        run_state = await run(buggy, checks=[runs.CHECK], preview=NOTHING, max_repairs=1)
    first, second = takes
    assert [each.commit for each in previews(run_state)] == [first, second, first]
    assert events_of(run_state, "judged")[0].payload.proven == first


@pytest.mark.slow
async def test_a_resume_keeps_the_pictures_and_a_replay_takes_its_own(buggy, takes, monkeypatch):
    with serving([runs.FIX, runs.FINISH]):
        with monkeypatch.context() as patch:
            patch.setattr("orchestra.runs.delivery.Delivery.record", None)
            stopped = await run(buggy, checks=[runs.CHECK], preview=NOTHING)
        assert stopped.status is not Status.SUCCEEDED and len(takes) == 1
        run_state = await resume(stopped)
    assert run_state.status is Status.SUCCEEDED and len(takes) == len(previews(run_state)) == 1
    replay = await start_replay(run_state.spec.id, Extensions(), orchestra_home(), trust=True)
    await replay.run.wait()
    assert (await replay.result()).same and len(takes) == 2


def test_what_differs_between_two_takes_of_the_base_is_noise():
    clock, wider_clock, button = (10, 10, 30, 20), (10, 10, 50, 20), (200, 100, 240, 120)
    assert difference(png(), png(wider_clock)).share == 400 / 80_000
    assert difference(png(), png(wider_clock), png(clock)) is None
    found = difference(png(), png(wider_clock, button), png(clock))
    assert found.share == 800 / 80_000
    marked = Image.open(io.BytesIO(found.picture))
    assert marked.getpixel((210, 110)) == (255, 0, 64) != marked.getpixel((20, 15))


def test_a_page_that_grew_differs_by_what_it_gained():
    assert difference(png(), png(size=(400, 400))).share == 0.5
    with pytest.raises(ValueError, match="too large"):
        difference(png(), png(size=(1, 5000)))


def test_the_last_walk_through_is_played_with_only_its_own_agents_steps():
    app, opened, click = (
        App("serve", 80),
        BrowserStep("open", "http://localhost:80/a?b"),
        BrowserStep("click", "Go", role="link"),
    )
    browsed = [
        Browsed("lead", "main", click, App("old", 81)),
        Browsed("lead", "main", opened, app),
        Browsed("other", "main", BrowserStep("back")),
        *[Browsed("lead", "main", click)] * 30,
    ]
    plan = plan_of(None, browsed)
    assert plan.app == app and list(map(name_of, plan.steps)) == ["/a?b", *['click link "Go"'] * 19]
    assert plan_of(None, browsed[2:]) is None
    assert name_of(BrowserStep("type", "Password", "hunter2", "textbox")) == 'type in textbox "Password"'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{command: app}", "port"),
        ("{command: app, port: 70000}", "65535"),
        ("{command: app, port: 80, paths: ['http://elsewhere/']}", "starts with `/`"),
        ("{command: app, port: 80, paths: []}", "paths"),
    ],
)
def test_a_bad_setting_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        load(f"preview: {text}")


def test_the_setting_needs_no_trust():
    loaded = load("preview: {command: app, port: '80', paths: /cart}")
    assert loaded.team.preview.paths == ("/cart",) and loaded.risks == []
