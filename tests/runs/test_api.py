import asyncio
import subprocess
import sys

import pytest

import orchestra
from orchestra import Agent, Team, UsageError
from tests.support.puppet import FINISH, FIX, NAME, Gate, Puppet, finish, use
from tests.support.repos import commit_files, git, make_repo
from tests.support.runs import BUGGY, CHECK, team_file


def rate(currency: str) -> float:
    """Today's exchange rate."""
    return {"EUR": 1.25}[currency]


def test_every_public_name_exists_and_none_is_imported_early():
    assert all(getattr(orchestra, name) for name in orchestra.__all__)
    probe = "import orchestra, sys; print([name for name in sys.modules if name.startswith('orchestra.')])"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "[]"


async def test_a_run_is_followed_from_another_handle(buggy):
    gate, heard = Gate(FINISH), []
    started = await Puppet(FIX, gate).start(buggy, checks=[CHECK], on_event=heard.append)
    await gate.reached.wait()
    run = await orchestra.find(started.id[:6].upper())
    assert await run.status() == "running"

    streamed = []
    async for event in run.stream():
        streamed.append(event)
        if event.kind == "tool" and not gate.opened.is_set():
            assert b"+    return a + b" in await run.patch()
            gate.opened.set()
    result = await run.wait()
    assert (result.status, result.verified, result.steps) == ("succeeded", True, 2)
    assert streamed == heard == await run.events()
    assert await run.events(after=3) == streamed[3:]


async def test_last_and_lists_are_by_repository(buggy, tmp_path):
    other = make_repo(tmp_path / "other", {**BUGGY, "sub/a": ""})
    first, _ = await Puppet("Yes.").run(buggy, read_only=True)
    second, _ = await Puppet(use("search", pattern="add")).run(other, read_only=True, max_steps=1)

    async def ids(**filters):
        return [row.id for row in await orchestra.list_runs(**filters)]

    assert [(await orchestra.find(repo=repo)).id for repo in (buggy, other / "sub", None)] == [
        first.id,
        second.id,
        second.id,
    ]
    assert await ids() == [second.id, first.id]
    assert await ids(repo=buggy) == await ids(statuses=["succeeded"]) == [first.id]
    with pytest.raises(UsageError, match="no run `zz`"):
        await orchestra.find("zz")


async def test_a_team_built_in_code_wins_over_the_repositorys_and_calls_python(buggy):
    commit_files(buggy, team_file("theirs", "other", topology="sequential"))
    team = Team(agents=[Agent(id="lead", tools=[]), Agent(id="clerk", role="Knows rates", tools=["rate"])])
    model = Puppet(
        use("delegate", agent="clerk", task="EUR?"),
        lambda request: request.messages[-1].text,
        clerk=[use("rate", currency="EUR"), lambda request: f"It is {request.messages[-1].text}"],
    )
    _, result = await model.run(buggy, team=team, tools=[rate])
    assert (result.status, result.summary) == ("succeeded", "It is 1.25")


async def test_a_tool_that_no_agent_names_goes_to_the_lead_and_is_needed_for_a_resume(buggy):
    model = Puppet(use("rate", currency="EUR"), finish("Done."))
    run, _ = await model.run(buggy, tools=[rate], max_steps=1)
    with pytest.raises(UsageError, match="given in Python: rate"):
        await (await orchestra.find(run.id, models={NAME: model})).resume(max_steps=5)
    run = await orchestra.find(run.id, models={NAME: model}, tools=[rate])
    await run.resume(max_steps=5)
    assert (await run.wait()).status == "succeeded"
    assert "1.25" in model.heard


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_stpes": 3}, "`max_steps`?"),
        ({"detach": True}, "cannot be detached"),
        ({"goal": " "}, "no goal"),
    ],
)
async def test_bad_options_leave_no_run_behind(buggy, options, expected):
    with pytest.raises(UsageError) as refusal:
        await Puppet().start(buggy, **options)
    assert expected in str(refusal.value)
    assert await orchestra.list_runs() == []


async def test_the_blocking_form_works_inside_a_running_loop(buggy):
    assert orchestra.run("Fix add", **Puppet(FIX, FINISH).options(buggy)).status == "succeeded"
    run = orchestra.block(Puppet(FIX, FINISH).start(buggy))
    assert [event.kind for event in orchestra.block(run.stream())][-1] == "run_ended"
    assert "a + b" in git(buggy, "show", f"{orchestra.block(run.wait()).branch}:calc.py")


async def test_neither_a_broken_listener_nor_an_impatient_waiter_stops_the_run(buggy, caplog):
    gate = Gate(finish("Done."))
    run = await Puppet(gate).start(buggy, on_event=lambda event: 1 / 0)
    await gate.reached.wait()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run.wait(), 0.01)
    gate.opened.set()
    assert (await run.wait()).status == "succeeded"
    assert caplog.text.count("A listener failed") == 1
