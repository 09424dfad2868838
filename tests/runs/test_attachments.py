"""Attachments in whole runs."""

import pytest

from orchestra import Agent, Attachment, Team, UsageError, start
from orchestra.config.run_request import RunRequest
from orchestra.core.extensions import Extensions
from orchestra.models.media_fitting import media_in
from orchestra.runs.prepare import prepare
from tests.support import puppet, samples
from tests.support.providers import call
from tests.support.puppet import Gate, Puppet, use
from tests.support.repos import git
from tests.support.runs import CHECK, FINISH, FIX, run, serving

pytestmark = pytest.mark.slow

SHOT = Attachment("shot.png", samples.picture())
SECRET = "correct-horse-battery-staple"
LOG = Attachment("server log.txt", f"started with {SECRET}\n".encode() + b"fine\n" * 3000 + b"ERROR 42\n")


def colours(asked):
    return [file.image.getpixel((0, 0)) for file in asked.files if not file.pages]


async def test_attachments_reach_the_team_and_the_reviewer_and_stay_out_of_the_change(buggy, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", SECRET)
    grep = call("shell", command="grep -v fine ~/attachments/server_log.txt")
    script = [grep, call("shell", command="rm -r ~/attachments"), grep, FIX, FINISH]
    documents = [Attachment("a.pdf", samples.pdf("Add")), Attachment("book.pdf", samples.pdf(*"12345678901"))]
    with serving(script) as fake:
        state = await run(buggy, attach=[SHOT, LOG, *documents], checks=[CHECK])
    assert state.status == "succeeded"
    first, last = fake.requests[0], fake.requests[-1]
    assert colours(first) == colours(last) == colours(fake.reviews[0]) == [samples.RED]
    assert [file.pages for file in first.files] == [0, 1]
    assert "~/attachments/server_log.txt (text, 15,033 bytes; not shown)" in first.task
    assert "book.pdf (PDF, 11 pages; not shown)" in first.task
    for result in (last.results[0], last.results[2]):
        assert "started with [redacted]\nERROR 42" in result.text
    assert git(buggy, "diff", "--name-only", "HEAD", state.branch).split() == ["calc.py"]


@pytest.mark.quick
async def test_bad_attachments_are_refused_together_before_anything_is_spent(buggy, tmp_path):
    with serving([]) as fake, pytest.raises(UsageError) as refusal:
        await run(buggy, attach=[tmp_path / "gone.png", tmp_path, Attachment("cut.png", SHOT.data[:60])])
    causes = [problem.cause for problem in refusal.value.problems]
    assert ["No such file" in causes[0], "folder" in causes[1], "damaged" in causes[2]] == [True] * 3
    assert fake.requests == []


def seen(request):
    return [media.name for media in media_in(request.messages)]


async def test_workers_see_attachments_and_a_message_brings_more_to_a_live_or_finished_run(buggy, tmp_path):
    gate = Gate(use("delegate", agent="coder", task="Fix it."))
    read = use("read_file", path="~/attachments/shot-2.png")
    lead = (gate, puppet.FINISH, [read, use("shell", command="ls ~/attachments")], puppet.FINISH)
    model = Puppet(*lead, coder=[puppet.FIX, puppet.FINISH])
    started = await model.start(buggy, attach=[SHOT], agents=[{"id": "lead"}, {"id": "coder"}])
    await gate.reached.wait()
    (tmp_path / "shot.png").write_bytes(samples.picture((0, 0, 255)))
    assert not await started.send("This too.", attach=[tmp_path / "shot.png"])
    gate.opened.set()
    assert (await started.wait()).status == "succeeded"
    assert [seen(request) for request in model.requests[:2]] == [["shot.png"], ["shot.png", "shot-2.png"]]

    with pytest.raises(UsageError, match="No such file"):
        await started.send("More.", attach=[tmp_path / "gone.log"])
    assert await started.send("", attach=[Attachment("short.log", b"ERROR 43\n")])
    await started.wait()
    assert seen(model.requests[-1]) == ["shot.png", "shot-2.png", "~/attachments/shot-2.png"]
    assert "[The text of short.log]\nERROR 43" in model.heard
    assert "short.log\nshot-2.png\nshot.png" in model.heard


async def test_an_agent_in_code_gets_the_attachments(buggy):
    def measure(job):
        return {file.name: file.data == SHOT.data for file in job.attachments()}

    team = Team(topology="sequential", agents=[Agent(id="a", kind="measure", output_key="seen")])
    started = await start(
        "Look", team=team, repo=buggy, agents={"measure": measure}, attach=[SHOT], read_only=True
    )
    assert (await started.wait()).state["seen"] == {"shot.png": True}


@pytest.mark.quick
@pytest.mark.parametrize("from_client", [False, True])
async def test_only_the_user_learns_that_a_path_in_the_goal_exists(buggy, home, tmp_path, from_client):
    (tmp_path / "shot.png").touch()
    settings = {"sandbox": "host", "model": "manual"}
    request = RunRequest(
        goal=f"See {tmp_path}/shot.png", repo=buggy, settings=settings, from_client=from_client
    )
    warnings = (await prepare(request, Extensions(), home)).warnings
    assert any("--attach" in warning.text for warning in warnings) != from_client
