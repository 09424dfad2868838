"""An agent that answers for the run, and stops with plain text, is asked once for its outcome."""

import asyncio
import json

import pytest

from orchestra import find
from orchestra.core.effects import TaskEnded
from tests.support import runs
from tests.support.providers import finish
from tests.support.puppet import FIX, Puppet, use
from tests.support.repos import commit_files
from tests.support.runs import CHECK, orchestra, team_file

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_memory")]
ASK = "You stopped without calling `finish`"
DONE = use("finish", summary="It adds now.", outcome="done")
READS = [use("read_file", path="calc.py", limit=number) for number in range(1, 9)]
GAVE_UP = "I could not finish this."


async def ending_of(run):
    return TaskEnded.all_in(await run.events())[-1]


async def test_an_agent_that_only_narrates_is_asked_and_goes_on(buggy):
    puppet = Puppet("I will now fix it.", FIX, DONE)
    run, result = await puppet.run(buggy, checks=[CHECK])
    assert puppet.heard.count(ASK) == 1
    assert (result.status, result.summary, result.steps) == ("succeeded", "It adds now.", 3)
    assert (await ending_of(run)).outcome == "done"


async def test_plain_text_a_second_time_ends_the_turn_with_no_outcome(buggy):
    run, result = await Puppet("It subtracts.", "As I said, it subtracts.").run(buggy)
    assert (result.status, result.summary, result.steps) == ("succeeded", "As I said, it subtracts.", 2)
    assert (await ending_of(run)).outcome is None


@pytest.mark.parametrize(
    ("ending", "is_shown"), [([GAVE_UP, GAVE_UP], True), ([finish(GAVE_UP, outcome="done")], False)]
)
async def test_the_reviewer_reads_the_last_message_only_if_it_has_no_outcome(buggy, ending, is_shown):
    with runs.serving([runs.FIX, *ending]) as fake:
        await runs.run(buggy, checks=[CHECK])
    assert (GAVE_UP in fake.reviews[0].task) == is_shown


@pytest.mark.parametrize(
    ("team", "options", "steps"),
    [
        (team_file("lead"), {}, 2),
        (team_file("lead", topology="sequential"), {}, 2),
        (team_file({"id": "lead", "tools": []}, "coder"), {}, 2),
        (team_file("lead"), {"read_only": True}, 1),
        (team_file({"id": "lead", "tools": ["read_file"]}), {}, 1),
        (team_file({"id": "lead", "output_schema": {"type": "integer"}}), {}, 1),
        (team_file("lead", "coder", topology="sequential"), {}, 2),
    ],
    ids=["alone", "alone in a pipeline", "its worker writes", "read-only", "reader", "schema", "two steps"],
)
async def test_only_a_supervisor_or_lone_agent_that_can_write_is_asked(buggy, team, options, steps):
    commit_files(buggy, team)
    _, result = await Puppet("5", "5", coder=["5", "5"]).run(buggy, **options)
    assert (result.status, result.steps) == ("succeeded", steps)


async def test_a_worker_is_not_asked(buggy):
    commit_files(buggy, team_file("lead", "coder"))
    puppet = Puppet(use("delegate", agent="coder", task="Fix it"), DONE, coder=[FIX, "Fixed."])
    _, result = await puppet.run(buggy)
    assert (result.status, result.steps) == ("succeeded", 4)


@pytest.mark.parametrize(
    ("agent", "limit"),
    [({}, {"max_steps": 2}), ({"max_steps": 2}, {}), ({}, {"max_budget": 0.07}), ({"max_budget": 0.07}, {})],
)
async def test_the_ask_is_skipped_where_it_would_not_fit(buggy, agent, limit):
    commit_files(buggy, team_file({"id": "lead", "tools": ["edit_file"], **agent}))
    _, result = await Puppet(FIX, "Fixed.", DONE).run(buggy, checks=[CHECK], **limit)
    assert (result.status, result.summary, result.steps) == ("succeeded", "Fixed.", 2)


async def test_the_ask_is_skipped_once_the_time_limit_is_near(buggy, monkeypatch):
    def late(request):
        monkeypatch.setattr("orchestra.agents.limits.TeamLimits.seconds_left", 100)
        return "Fixed."

    _, result = await Puppet(FIX, late, DONE).run(buggy, checks=[CHECK])
    assert (result.status, result.summary, result.steps) == ("succeeded", "Fixed.", 2)


async def test_running_out_of_steps_after_the_ask_leaves_passing_work_standing(buggy):
    run, result = await Puppet(FIX, "Fixed.", *READS).run(buggy, checks=[CHECK], max_steps=4)
    assert (result.status, result.summary, result.steps) == ("succeeded", "Fixed.", 4)
    assert any("`lead` did not say whether its task is done" in warning for warning in result.warnings)

    again = Puppet(FIX, "Fixed.", *READS[:2], use("finish", summary="Yes.", outcome="done"))
    run = await find(run.id, models=again.options(buggy)["models"])
    await run.send("Are you sure?", max_steps=20)
    result = await run.wait()
    assert (result.status, result.summary, len(again.requests)) == ("succeeded", "Yes.", 1)


async def test_a_reply_that_would_outlast_the_time_limit_is_not_waited_for(buggy, monkeypatch):
    spare = iter([1000.0])

    def fixed(request):
        monkeypatch.setattr(
            "orchestra.agents.limits.TeamLimits.spare_seconds", property(lambda _: next(spare, 0.01))
        )
        return "Fixed."

    _, result = await Puppet(FIX, fixed, lambda request: asyncio.Event().wait()).run(buggy, checks=[CHECK])
    assert (result.status, result.summary) == ("succeeded", "Fixed.")


async def test_useless_replies_to_the_ask_leave_passing_work_standing(buggy):
    _, result = await Puppet(FIX, "Fixed.", "").run(buggy, checks=[CHECK])
    assert (result.status, result.summary, result.steps) == ("succeeded", "Fixed.", 5)


async def test_narration_that_runs_out_while_doing_the_work_has_reached_its_limit(buggy):
    _, result = await Puppet("Let me look.", *READS).run(buggy, max_steps=3)
    assert result.status == "limit_reached"


EDIT = "@edit_file calc.py\nold: a - b\nnew: a + b\n.\n"


@pytest.mark.parametrize(
    ("rest", "summary"),
    [("", "Fixed."), ("\n\n", "Fixed."), ("@finish It adds.\noutcome: Done\n.\n", "It adds.")],
    ids=["ended", "blank lines", "answers"],
)
def test_a_piped_script_is_asked_only_if_it_has_more(buggy, rest, summary):
    options = ["--model", "manual", "--sandbox", "host", "--check", CHECK, "--json"]
    ran = orchestra(buggy, "run", "--goal", "Fix add", *options, stdin=f"{EDIT}Fixed.\n.\n{rest}")
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["summary"] == summary
    assert (ASK in ran.stderr) == bool(rest)
