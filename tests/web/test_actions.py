"""What a person does to a run, in Chromium."""

import asyncio
import signal
import subprocess
import threading

import pytest
from playwright.sync_api import expect

import orchestra
from orchestra import block
from tests.support import puppet, samples
from tests.support.github import FakeGitHub
from tests.support.providers import call
from tests.support.puppet import Puppet, use
from tests.support.repos import git
from tests.support.runs import CHECK, FINISH, FIX, command, serving
from tests.support.web import comment_on, expect_standing, press, use_fake_model

pytestmark = pytest.mark.xdist_group("web-actions")
PLAN = call("update_plan", steps=["Make add add"]) + call("finish", summary="That is the plan.")
PASTE = """(field) => {
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File(["ERROR 42"], "pasted.log"));
  field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def test_from_a_goal_to_a_pull_request(page, home, buggy, tmp_path, monkeypatch):
    use_fake_model(home)
    document = call("edit_file", path="calc.py", old="    return", new='    """The sum."""\n    return')
    with serving([PLAN, FIX, FINISH, document, FINISH]) as model, FakeGitHub(tmp_path / "hub") as hub:
        hub.adopt(buggy)
        for name, value in hub.env().items():
            monkeypatch.setenv(name, value)
        ui = command("orchestra", "ui", "--port", "0", "--no-open")
        with subprocess.Popen(ui, cwd=buggy, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().strip()
                assert address.startswith("http://127.0.0.1:") and "/?token=" in address
                start_from(page, address)
                expect_standing(page, "Needs approval")
                expect(page.locator("#outcome li.task")).to_have_text("Make add add")
                page.locator("#message").evaluate(PASTE)
                press(page, "Approve plan")
                expect_standing(page, "Verified")
                expect(page.locator(".proof .result")).to_have_text(["failed", "passed"])
                review(page)
                press(page, "Publish")
                link = page.get_by_role("link", name="View pull request").get_attribute("href")
                assert [link] == [pull["html_url"] for pull in hub.pulls]
            finally:
                server.send_signal(signal.SIGINT)
        expect(page.get_by_text("Not connected")).to_be_visible()

    assert [file.size for file in model.requests[0].files] == [(64, 48)]
    assert model.requests[-1].text.count("[The text of pasted.log]\nERROR 42") == 1
    assert "pasted-2.log" not in model.requests[-1].text
    follow_up = model.requests[3].text
    assert "calc.py:1\n> def add(a, b):\nSay what it returns." in follow_up
    assert "calc.py:2 (a removed line)\n> return a - b\nWho relied on this?" in follow_up
    assert '"""The sum."""\n    return a + b' in git(
        hub.bare, "show", f"{hub.pulls[0]['head']['ref']}:calc.py"
    )
    assert git(buggy, "status", "--porcelain") == ""


def start_from(page, address):
    page.goto(address)
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    assert "token" not in page.url
    page.get_by_role("link", name="New run").click()
    page.get_by_label("Goal").fill("Fix add")
    shot = {"name": "shot.png", "mimeType": "image/png", "buffer": samples.picture()}
    page.get_by_label("Attach files").set_input_files(shot)
    page.get_by_label("Approve the plan first").check()
    page.get_by_text("Team, checks and limits").click()
    page.get_by_label("Checks, one per line").fill(CHECK)
    page.get_by_label("Budget").fill("lots")
    press(page, "Start the run")
    expect(page.get_by_role("alert")).to_contain_text("budget")
    expect(page.get_by_label("Goal")).to_have_value("Fix add")
    page.get_by_label("Budget").fill("2")
    press(page, "Start the run")


def review(page):
    page.get_by_role("link", name="Changes").click()
    comment_on(page, "def add", "Say what it returns.")
    page.reload()
    expect(page.get_by_label("Comment")).to_have_value("Say what it returns.")
    comment_on(page, "a - b", "Who relied on this?")
    expect(page.locator("#review")).to_contain_text("2 comments")
    press(page, "Send to the team")
    expect(page.locator("#changes .line.add", has_text="The sum.")).to_be_visible()
    expect(page.get_by_label("Comment")).to_have_count(0)
    expect_standing(page, "Verified")


def test_sending_back_answering_resuming_and_forking(page, site, home, buggy):
    use_fake_model(home)
    ask = call("ask_user", question="Which file?")
    with serving([PLAN, ask, call("read_file", path="calc.py"), PLAN, PLAN]) as model:
        run = block(orchestra.start("Fix add", repo=buggy, approve_plan=True, ask_user=True, max_steps=3))
        page.goto(site.url(f"/runs/{run.id}"))
        expect_standing(page, "Needs approval")
        page.get_by_label("Message to the team").fill("Ask me first.")
        press(page, "Send back")
        expect(page.locator("#outcome")).to_contain_text("Which file?")
        page.get_by_label("Message to the team").fill("The calculator.")
        page.keyboard.press("Control+Enter")
        expect_standing(page, "Stopped at a limit")
        expect(page.get_by_label("Steps")).to_have_value("6")
        press(page, "Resume")
        expect_standing(page, "Needs approval")

        page.locator("#step-3 summary").first.click()
        expect(page.locator("#step-3 .output")).to_contain_text("return a - b")
        page.get_by_text("Fork from this step").click()
        page.get_by_label("A hint for the new run").fill("Keep it short.")
        press(page, "Fork")
        expect(page.locator("#entries")).to_contain_text(f"Forked from run {run.id} at step 3")
        expect_standing(page, "Needs approval")

    assert run.id not in page.url
    assert "Ask me first." in model.requests[1].text
    assert "The calculator." in model.requests[2].text
    assert "Keep it short." in model.requests[4].text


def test_watching_steering_and_cancelling_a_live_run(page, site, buggy):
    gates = [threading.Event(), threading.Event()]

    def held(gate, turn):
        async def wait(_):
            while not gate.is_set():
                await asyncio.sleep(0.02)
            return turn

        return wait

    team = Puppet(
        use("delegate", agent="coder", task="Mend the sum"),
        coder=[
            puppet.FIX,
            held(gates[0], use("write_file", path="about.txt", content="Sums\n")),
            held(gates[1], puppet.FINISH),
        ],
    )
    page.goto(site.url("/"))
    agents = [orchestra.Agent(id="lead"), orchestra.Agent(id="coder")]
    run = block(team.start(buggy, team=orchestra.Team(agents=agents)))
    try:
        page.get_by_role("region", name="At work").get_by_role("link", name="Fix add").click()
        expect(page.locator(".node.working")).to_contain_text(["coder"])
        expect(page.locator(".node.working .task")).to_have_text("Mend the sum")
        expect(page.locator(".node.waiting b")).to_have_text("lead")
        page.get_by_label("Message to the team").fill("Mind the spaces.")
        press(page, "Steer")
        expect(page.get_by_label("Message to the team")).to_have_value("")

        page.get_by_role("link", name="Changes").click()
        comment_on(page, "a + b", "Half a ")
        gates[0].set()
        expect(page.locator("#changes .file")).to_have_count(2)
        page.keyboard.type("thought")
        assert page.get_by_label("Comment").input_value() == "Half a thought"

        press(page, "Cancel run")
        expect_standing(page, "Cancelled")
    finally:
        result = block(run.cancel())
    assert "Mind the spaces." in team.heard
    assert git(buggy, "show", f"{result.branch}:about.txt") == "Sums"
