import asyncio
import os
import pty
import select
import subprocess
from contextlib import asynccontextmanager

import pytest
from textual.content import Content
from textual.widgets import Input, Select, Static, TextArea

import orchestra
from orchestra.journal.store import Store
from orchestra.tui.app import RunsApp
from orchestra.tui.form import FormDialog
from tests.support import runs
from tests.support.boards import published, store_run
from tests.support.people import hosted
from tests.support.providers import call
from tests.support.puppet import FINISH, FIX, PLAN, Gate, Puppet, use
from tests.support.repos import git, make_repo, write_files
from tests.support.runs import BUGGY, CHECK, MODEL, serving

pytestmark = pytest.mark.slow


class Terminal:
    def __init__(self, pilot):
        self.app, self.pilot = pilot.app, pilot

    @property
    def segments(self):
        return [list(strip) for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join("".join(segment.text for segment in row) for row in self.segments)

    async def until(self, *texts, gone=()):
        try:
            async with asyncio.timeout(90):
                while not all(each in self.text for each in texts) or any(each in self.text for each in gone):
                    await asyncio.sleep(0.2)
        except TimeoutError:
            pytest.fail(f"Wanted {texts} and not {gone} in:\n{self.text}")

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def submit(self, key, text=None):
        await self.press(key)
        await self.until("Back  esc")
        if text is not None:
            self.app.screen.query_one(TextArea).text = text
        await self.press("ctrl+s")
        await self.until(gone=["Back  esc"])


@asynccontextmanager
async def terminal(repo, size=(110, 36), **options):
    async with RunsApp(repo and str(repo), **options).run_test(size=size) as pilot:
        yield Terminal(pilot)


@pytest.fixture
def detached(monkeypatch):
    """Whether each run that was set going was to be detached. It is driven here, which saves a process."""
    asked, take_on = [], orchestra.Run.take_on

    async def here(run, ownership, *, detach, **more):
        asked.append(detach)
        await take_on(run, ownership, **more)

    monkeypatch.setattr(orchestra.Run, "take_on", here)
    return asked


async def test_a_run_from_its_goal_through_its_plan_to_its_proof(buggy, home, detached):
    home.config_file.write_text(f"sandbox: host\nmodel: {MODEL}\nsetup: []\nchecks: [{CHECK}]\n")
    write_files(buggy, {".orchestra/agents/fixer.yaml": "role: Fixes"})
    script = [
        call("update_plan", steps=["Rewrite it all"]),
        call("update_plan", steps=["Flip the sign"]),
        *(runs.FIX, runs.FINISH),
    ]
    with serving(script) as fake:
        async with terminal(buggy) as screen:
            await screen.until("No tasks yet")
            await screen.press("n")
            await screen.until("What should the team do?")
            form = screen.app.screen
            await screen.press("ctrl+s")
            await screen.until("Type a goal")
            await screen.press(*"Fix", "tab", "enter", "down", "enter")
            await screen.pilot.click("#approve_plan")
            assert form.query_one(Select).value.id == "fixer"
            form.query_one("#max_budget", Input).value = "lots"
            await screen.press("ctrl+s")
            await screen.until("cannot be `lots`")
            form.query_one("#max_budget", Input).value = "3"
            form.action_submit()
            form.action_submit()

            await screen.until("The plan to approve", "○ Rewrite it all", "a Approve")
            await screen.submit("r", "Smaller, please")
            await screen.until("○ Flip the sign", "a Approve")
            await screen.submit("a", "Go on")
            await screen.until("the checks pass", f"✓ {CHECK}", "before  failed", gone=["a Approve"])
            await screen.press("3")
            await screen.until("calc.py", "2 -    return a - b", "2 +    return a + b")
    assert detached == [True] * 3
    [row] = await orchestra.list_runs()
    run = await orchestra.find(row.id)
    await run.wait()
    run_state = await run.run_state()
    assert (row.goal, run_state.spec.team["max_budget"], [*run_state.spending.by_agent]) == (
        "Fix",
        3,
        ["fixer", "auto-review"],
    )
    assert "Smaller, please" in str(fake.requests[1]) and "Go on" in str(fake.requests[2])
    assert "a + b" in git(buggy, "show", f"{row.branch}:calc.py")


async def test_a_live_run_is_followed_steered_and_cancelled(buggy):
    first, second = Gate(FIX), Gate(FINISH)
    puppet = Puppet(first, second)
    run = await puppet.start(buggy)
    async with terminal(buggy) as screen:
        await screen.until("1 working", "● Running", "c Cancel")
        await screen.press("a", "u")
        assert not isinstance(screen.app.screen, FormDialog)
        await screen.press("3")
        await screen.until("Nothing has changed.")
        await screen.submit("s", "Mind the tax tables")
        first.opened.set()
        await screen.until("+    return a + b")
        await second.reached.wait()
        assert "Mind the tax tables" in puppet.heard
        await screen.press("2")
        await screen.until("lead: edit_file calc.py")

        await screen.press("c", "escape")
        assert await run.status() == "running"
        await screen.submit("c")
        await screen.until("Stopped: cancelled", "u Resume", gone=["c Cancel"])
    assert (await run.wait()).status == "cancelled"


async def test_a_run_is_resumed_with_a_higher_limit(buggy, detached):
    with serving([runs.FIX, runs.FINISH]):
        await runs.run(buggy, max_steps=1, checks=[])
        async with terminal(buggy) as screen:
            await screen.until("Why it stopped", "used up its steps", "u Resume")
            await screen.press("u", "enter")
            await screen.until("would stop again at once")
            await screen.press("5", "enter")
            await screen.until("Not verified: no checks were run")
            await screen.app.view.run.wait()
    assert detached == [True]


async def test_those_who_wait_come_first_and_the_choice_survives_changes(buggy, tmp_path, home):
    other = make_repo(tmp_path / "other", BUGGY)
    await Puppet(PLAN).run(buggy, goal="Oldest", approve_plan=True)
    wrong = use("write_file", path="calc.py", content="add = max")
    failed, _ = await Puppet(wrong, FINISH).run(buggy, goal="Newer", checks=[CHECK], max_repairs=0)
    away, _ = await Puppet("Forty-two.").run(other, goal="Elsewhere", read_only=True)
    async with terminal(buggy, size=(70, 48)) as screen:
        await screen.until("2 tasks  2 need you", "✗ Newer", gone=["Elsewhere"])
        await screen.press("down")
        await screen.until("The plan to approve")
        await screen.press("up", "e")
        await screen.until("Elsewhere", "· other", f"✗ {CHECK}", "AssertionError: add is wrong")
        assert screen.app.query_one("#tasks").highlighted == 0
        with Store(home) as store, store.claim(failed.id) as ownership:
            store.remove(ownership)
        await screen.until("The plan to approve", gone=["Newer"])
    async with terminal(buggy, first=away.id) as screen:
        await screen.until("Forty-two.", "1 task ")


async def test_a_tasks_runs_are_reached_and_its_pull_request_is_merged(home, tmp_path, monkeypatch):
    with hosted("github", tmp_path, BUGGY) as people:
        for name, value in people.env().items():
            monkeypatch.setenv(name, value)
        issue = people.open_issue("Add subtracts")
        store_run(home, people.repo, "Add subtracts", "failed", issue=issue, ended={"reason": "No luck."})
        pull = published(home, people, people.repo, "Again", issue=issue)
        async with terminal(people.repo) as screen:
            await screen.until("In review · #1 · PR 2 · $0.50 in all · run 2 of 2", "m Merge")
            await screen.press("[")
            await screen.until("run 1 of 2", "No luck.")
            await screen.press("m")
            await screen.until(pull.head_sha[:12])
            assert not people.pulls()[0].merged
            await screen.press("ctrl+s")
            await screen.until("◆ Add subtracts", gone=["m Merge", "in review"])
        assert people.pulls()[0].merged


async def test_a_run_starts_from_a_picked_issue(home, tmp_path, monkeypatch, detached):
    home.config_file.write_text(f"sandbox: host\nmodel: {MODEL}\nsetup: []\nchecks: [{CHECK}]\n")
    with hosted("github", tmp_path, BUGGY) as people, serving([runs.FIX, runs.FINISH]):
        for name, value in people.env().items():
            monkeypatch.setenv(name, value)
        people.open_issue("Add subtracts")
        async with terminal(people.clone(tmp_path / "clone")) as screen:
            await screen.until("No tasks yet")
            await screen.submit("i")
            await screen.until("Add subtracts", "In review · #1", "the checks pass")


async def test_another_attempt_is_taken_and_checked(buggy, detached):
    sums = iter(["a + b", "a * b"])

    def reply(asked):
        if asked.step or "one attempt at this goal" in str(asked.messages):
            return runs.FINISH
        return call("edit_file", path="calc.py", old="a - b", new=next(sums))

    with serving(reply):
        first = await runs.run(buggy, attempts=2, checks=[CHECK], max_repairs=0, auto_review=False)
        async with terminal(buggy) as screen:
            await screen.until("k Take attempt")
            await screen.submit("k")
            await screen.until("run 2 of 2", f"✗ {CHECK}")
    assert "a * b" in git(buggy, "show", f"{first.branch}:calc.py")


MARKUP = "[@click=app.quit]x[/] [link='https://example.com']y[/link] [/unopened]"
ESCAPES = "\x1b]52;c;cHduZWQ=\x07\x1b[2J\x9b31m\u202e"


async def test_what_agents_wrote_is_shown_and_never_obeyed(buggy):
    with pytest.raises(Exception, match="unopened"):
        Content.from_markup(MARKUP)
    assert "\x1b" in Content(ESCAPES).plain

    text = MARKUP + ESCAPES
    write_files(buggy, {".orchestra/agents/[link]x.yaml": "role: r"})
    write = use("write_file", path="[b]\x1b[2J.txt", content=text)
    await Puppet(use("update_plan", steps=[text])).run(buggy, goal=text, approve_plan=True)
    await Puppet(write, use("shell", command=f"#{text}"), use("finish", summary=text)).run(buggy, goal=text)
    async with terminal(buggy, size=(170, 36)) as screen:
        for keys, *shown in [
            ((), f"○ {MARKUP}"),
            (("a",), f"- [ ] {MARKUP[:40]}"),
            (("escape", "down"), "What changed and why", MARKUP),
            (("2",), f"shell #{MARKUP}"),
            (("3",), rf"+{MARKUP}\x1b]52;c;cHduZWQ=\x07\x1b[2J\x9b31m\u202e", r"[b]\033[2J.txt"),
            (("n",), "Back  esc"),
            (("tab", "enter"), "[link]x (agent)"),
        ]:
            await screen.press(*keys)
            await screen.until(*shown)
            assert not set(screen.text) & set("\x1b\x07\x9b\u202e")
            styles = [segment.style for row in screen.segments for segment in row if segment.style]
            assert not any(style.link or "@click" in style.meta for style in styles)


async def test_a_long_diff_scrolls_and_a_lost_repository_is_named(buggy):
    await Puppet(use("shell", command="seq 10000 > numbers"), FINISH).run(buggy)
    async with terminal(None) as screen:
        await screen.until("all repositories", "! Fix add", "not verified ·", gone=["New run"])
        await screen.press("enter", "3")
        await screen.until("    1 +1")
        await screen.press("end")
        await screen.until("10000 +10000")
    buggy.rename(buggy.with_name("moved"))
    async with terminal(None) as screen:
        await screen.press("3")
        await screen.until("is no longer at")
        assert "Not verified" in str(screen.app.query_one("#outcome", Static).content)


def test_the_command_needs_a_terminal_and_q_leaves_it(buggy):
    piped = runs.orchestra(buggy, "tui")
    assert (piped.returncode, "needs a terminal" in piped.stderr) == (2, True)
    ours, theirs = pty.openpty()
    command = runs.command("orchestra", "tui")
    with subprocess.Popen(command, cwd=buggy, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            seen = b""
            while b"No tasks yet" not in seen:
                seen += os.read(ours, 65536)
            os.write(ours, b"q")
            while process.poll() is None:
                if select.select([ours], [], [], 0.1)[0]:
                    os.read(ours, 65536)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert process.returncode == 0
