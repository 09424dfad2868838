import orchestra
from orchestra.runs.recorded_model import RecordedModel, replies_of
from tests.support.puppet import FINISH, FIX, NAME, Puppet, place_of, use
from tests.support.repos import git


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
