import json
from pathlib import Path

import pytest

import orchestra
from orchestra import UsageError
from orchestra.cli.summary import next_steps
from orchestra.journal.store import Store
from orchestra.runs import executor
from tests.support.puppet import FINISH, FIX, NAME, PLAN, Gate, Puppet, finish, use
from tests.support.repos import commit_files, git

pytestmark = pytest.mark.slow

ASK = use("ask_user", question="Which sign?")
NOTES = use("shell", command="cat mine.txt > notes.txt")


async def commands(run):
    return [command.replace(run.id, "ID") for command, _ in next_steps(await run.run_state())]


@pytest.mark.quick
async def test_a_plan_is_rejected_then_approved_and_nothing_changes_before(buggy):
    model = Puppet(FIX, PLAN, use("update_plan", steps=["Use a plus"]), FIX, FINISH)
    run, result = await model.run(buggy, approve_plan=True)
    assert (result.status, result.branch, await run.patch()) == ("waiting", None, b"")
    assert "Make add add" in Path(result.artifacts, "plan.md").read_text()
    assert await commands(run) == ["orchestra approve ID", 'orchestra reject ID -m "…"']
    with pytest.raises(UsageError, match="orchestra approve"):
        await run.resume()

    await run.reject("Say how.")
    result = await run.wait()
    assert (result.status, "Use a plus" in result.reason, "Say how." in model.heard) == (
        "waiting",
        True,
        True,
    )
    await run.approve("Be brief.")
    result = await run.wait()
    assert (result.status, result.steps, "Be brief." in model.heard) == ("succeeded", 5, True)
    with pytest.raises(UsageError, match="no plan that waits"):
        await run.approve()


async def test_a_message_to_a_waiting_plan_is_no_approval(buggy, home):
    model = Puppet(PLAN, PLAN)
    run, _ = await model.run(buggy, approve_plan=True)
    with Store(home) as store:
        store.post(run.id, "approve", "From a command that died")
    assert await run.send("Mind the tests.")
    assert (await run.wait()).status == "waiting"
    assert "Mind the tests." in model.heard


async def test_a_waiting_run_is_cancelled_without_its_model_and_then_parks_again(buggy):
    run, _ = await Puppet(PLAN).run(buggy, approve_plan=True)
    result = await (await orchestra.find(run.id)).cancel()
    assert (
        result.status
        == json.loads(Path(result.artifacts, "result.json").read_text())["status"]
        == "cancelled"
    )
    assert await commands(run) == ["orchestra resume ID"]
    await run.resume()
    assert ((await run.wait()).status, (await run.run_state()).wants_approval) == ("waiting", True)


async def test_a_question_parks_the_run_until_it_is_answered(buggy, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2-hunter2")
    model = Puppet(ASK, FIX, FINISH)
    run, result = await model.run(buggy, ask_user=True)
    assert (result.status, result.reason) == ("waiting", "Which sign?")
    assert await commands(run) == ['orchestra send ID "…"']
    with pytest.raises(UsageError, match="empty"):
        await run.send(" \r\n")
    await run.send("Plus, and hunter2-hunter2")
    assert (await run.wait()).status == "succeeded"
    assert model.requests[1].messages[2].text.startswith("Plus, and [redacted]\n")
    assert "hunter2" not in str(await run.events())


async def test_of_two_who_ask_the_one_that_was_shown_gets_the_answer(buggy):
    def echo(request):
        return next(
            message.text for message in request.messages if getattr(message, "name", "") == "ask_user"
        )

    slow = Gate(use("ask_user", question="First?"))

    async def quick(request):
        await slow.reached.wait()
        return use("ask_user", question="Second?")

    both = [use("delegate", agent=name, task="Ask") for name in ("first", "second")]
    model = Puppet(both, finish("Done."), first=[slow, echo], second=[quick, echo])
    agents = [{"id": name, "tools": ["ask_user"]} for name in ("lead", "first", "second")]
    run = await model.start(buggy, agents=agents)
    async for event in run.stream():
        if event.kind == "model" and event.agent == "second":
            slow.opened.set()
    for question in ("Second?", "First?"):
        assert (await run.wait()).reason == question
        await run.send(f"To {question}")
    assert (await run.wait()).status == "succeeded"
    assert [message.text for message in model.requests[-1].messages[2:4]] == ["To First?", "To Second?"]


async def test_a_live_run_is_steered_once_at_its_next_step(buggy):
    gate = Gate(use("read_file", path="calc.py"))
    model = Puppet(gate, FIX, FINISH)
    run = await model.start(buggy)
    await gate.reached.wait()
    with pytest.raises(UsageError, match="settings cannot change"):
        await run.send("More", max_steps=9)
    assert not await run.send("Keep it short.")
    gate.opened.set()
    assert (await run.wait()).steps == 3
    assert model.requests[1].messages[-1].text.endswith("Keep it short.")
    assert model.heard.count("Keep it short.") == 1


@pytest.mark.parametrize(
    ("first", "options", "status"),
    [
        (FINISH, {}, "succeeded"),
        (ASK, {"ask_user": True}, "succeeded"),
        (PLAN, {"approve_plan": True}, "waiting"),
    ],
)
async def test_a_message_sent_as_the_run_ends_or_parks_is_read(
    buggy, home, monkeypatch, first, options, status
):
    write, late = executor.write_artifacts, ["One more thing."]

    def write_and_send(run_state, *rest):
        with Store(home) as store:
            assert not late or store.post_if_live(run_state.spec.id, "message", late.pop())
        write(run_state, *rest)

    monkeypatch.setattr(executor, "write_artifacts", write_and_send)
    model = Puppet(first, finish("Seen."))
    started = await model.start(buggy, **options)
    result = await (await orchestra.find(started.id)).wait()
    assert (result.status, result.steps) == (status, 2)
    assert "One more thing." in model.heard


async def test_a_message_that_a_limit_cut_off_waits_for_the_resume(buggy):
    gate = Gate(FIX)
    model = Puppet(gate, FINISH)
    run = await model.start(buggy, max_steps=1)
    await gate.reached.wait()
    await run.send("Late.")
    gate.opened.set()
    await run.wait()
    assert "unread" in (await run.events())[-2].data["text"]
    await run.resume(max_steps=5)
    await run.wait()
    assert "Late." in model.heard


async def test_follow_ups_build_on_the_users_commits(buggy):
    again = use("shell", command="echo again >> notes.txt")
    model = Puppet(FIX, FINISH, NOTES, FINISH, again, FINISH)
    run, first = await model.run(buggy)
    assert (await commands(run))[0] == "orchestra diff ID"
    git(buggy, "switch", "--quiet", first.branch)
    mine = commit_files(buggy, {"mine.txt": "mine\n"})
    with pytest.raises(UsageError, match="checked out"):
        await run.send("Add notes")
    git(buggy, "switch", "--quiet", "main")

    run = await orchestra.find(run.id, models={NAME: model})
    assert await run.send("Add notes")
    second = await run.wait()
    assert (second.status, second.branch) == ("succeeded", first.branch)
    assert git(buggy, "rev-parse", f"{second.branch}^") == mine
    assert "mine.txt" in model.heard.partition("has committed")[2]

    await run.send("Again")
    third = await run.wait()
    assert git(buggy, "show", f"{third.branch}:notes.txt") == "mine\nagain"
    assert git(buggy, "rev-parse", f"{third.branch}^") == second.head
    assert len(model.requests) == 6


async def test_the_answer_to_a_later_question_does_not_replace_the_explanation(buggy):
    notes = use("save_artifact", name="notes.md", content="Notes")
    run, first = await Puppet(FIX, notes, FINISH, use("finish", summary="Yes, it is safe.")).run(buggy)
    await run.send("Is it safe?")
    second = await run.wait()
    report = Path(second.artifacts, "report.md").read_text()
    assert (second.head, second.summary) == (first.head, "Yes, it is safe.")
    assert f"## What changed and why\n\n{first.summary}\n\n## Latest answer\n\nYes, it is safe." in report
    assert "- `notes.md`" in report
