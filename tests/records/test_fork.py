import pytest

import orchestra
from orchestra import UsageError
from orchestra.models.recorded import RecordedModel, replies_of
from tests.support.puppet import FINISH, FIX, NAME, Gate, Puppet, place_of, use
from tests.support.repos import git

pytestmark = pytest.mark.slow


def append(word):
    return use("shell", command=f"echo {word} >> log.txt")


async def test_a_fork_keeps_the_step_s_files_and_conversation_and_reads_the_hint(buggy):
    model = Puppet(append("one"), append("two"), FINISH)
    run, first = await model.run(buggy)
    before = await run.events()
    model.scripts["lead"], model.requests = (None, append("other"), FINISH), []
    fork = await run.fork(1, hint="Try the other way.")
    second = await fork.wait()
    assert (second.status, second.steps) == ("succeeded", 3)
    assert [place_of(each)[1] for each in model.requests] == [1, 2]
    assert "[Message from the user] Try the other way." in model.heard
    assert git(buggy, "show", f"{second.branch}:log.txt").split() == ["one", "other"]
    assert git(buggy, "show", f"{first.branch}:log.txt").split() == ["one", "two"]
    assert f"Forked from run {run.id} at step 1." in second.warnings
    assert second.artifacts.endswith(fork.id)
    assert await run.events() == before
    assert (await orchestra.find(repo=buggy)).id == fork.id


async def test_a_run_s_replies_play_again_with_no_model(buggy):
    model = Puppet(use("delegate", agent="coder", task="Fix it"), FINISH, coder=[FIX, "Fixed."])
    team = {"agents": [{"id": "lead"}, {"id": "coder"}]}
    run, first = await model.run(buggy, **team)
    recorded = {NAME: RecordedModel(replies_of(await run.events()))}
    _, second = await model.run(buggy, **team, models=recorded)
    assert (second.status, len(model.requests)) == ("succeeded", 4)
    assert git(buggy, "diff", first.branch, second.branch) == ""


async def test_a_fork_from_the_start_takes_another_model_and_the_original_s_variables(buggy):
    old, new = Puppet(FIX, FINISH), Puppet(append("$COLOUR"), FINISH)
    prices = {name: {"input": 1, "output": 1} for name in (NAME, "puppet/two")}
    run, _ = await old.run(
        buggy, models={NAME: old, "puppet/two": new}, prices=prices, env={"COLOUR": "teal"}
    )
    result = await (await run.fork(0, model="puppet/two")).wait()
    assert (len(old.requests), result.agents[0].model) == (2, "puppet/two")
    assert git(buggy, "diff", "--name-only", "main", result.branch) == "log.txt"
    assert git(buggy, "show", f"{result.branch}:log.txt") == "teal"


async def test_a_fork_that_could_not_work_is_refused_and_leaves_nothing(buggy):
    run, _ = await Puppet(FIX, FINISH).run(buggy, max_steps=1)
    for at, changes, cause in (
        (2, {}, "has taken 1 step"),
        (-1, {}, "has taken 1 step"),
        (1, {}, "Pass a higher --max-steps"),
        (0, {"model": "anthropic/claude-sonnet-5-5"}, "no key"),
    ):
        with pytest.raises(UsageError, match=cause):
            await run.fork(at, **changes)
    assert len(await orchestra.list_runs()) == 1
    result = await (await run.fork(1, max_steps=5)).wait()
    assert git(buggy, "log", "--format=%s", f"main..{result.branch}") == "Make add add"


async def test_at_the_last_step_a_hint_is_a_follow_up_and_no_hint_costs_no_call(buggy):
    model = Puppet(FIX, FINISH, append("more"), FINISH)
    run, first = await model.run(buggy)
    copy = await (await run.fork(2)).wait()
    assert (copy.status, copy.head, len(model.requests)) == ("succeeded", first.head, 2)
    assert git(buggy, "rev-parse", copy.branch) == first.head != copy.branch
    more = await (await run.fork(2, hint="Log it.")).wait()
    assert git(buggy, "rev-parse", f"{more.branch}^", first.branch).split() == [first.head] * 2


async def test_a_live_run_is_forked_with_the_steering_that_only_its_worker_had_read(buggy):
    first, second = Gate(FIX), Gate("Done.")
    model = Puppet(use("delegate", agent="coder", task="Fix it"), FINISH, coder=[first, append("x"), second])
    run = await model.start(buggy, agents=[{"id": "lead"}, {"id": "coder"}])
    await first.reached.wait()
    await run.send("Mind the tabs.")
    first.opened.set()
    await second.reached.wait()
    model.scripts["coder"][2], model.requests = "Done.", []
    assert (await (await run.fork(3)).wait()).status == "succeeded"
    told = [sum("Mind the tabs." in each.text for each in request.messages) for request in model.requests]
    assert told == [1, 1]
    await run.cancel()
