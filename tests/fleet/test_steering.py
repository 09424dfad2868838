"""A fleet's run is watched and steered as any other."""

import asyncio
import json
import os

import pytest

import orchestra
from orchestra.core.home import OrchestraHome
from orchestra.fleet.server import TemporalServer
from orchestra.journal.store import Store
from orchestra.runs.fleet import fleet_settings
from tests.support import runs
from tests.support.fleet import configure, until, worker_here
from tests.support.machines import Machine
from tests.support.providers import call
from tests.support.repos import commit_files, git
from tests.support.runs import FINISH, FIX, serving

pytestmark = pytest.mark.xdist_group("fleet")
NOTE = call("write_file", path="note.txt", content="A note.\n")


def held_at(step, gate, *turns):
    def script(asked):
        if asked.step == step:
            gate.hold()
        return turns[asked.step]

    return script


def workers_of(events):
    return [event.data["epoch"] for event in events if "epoch" in event.data]


async def has_steps(run, steps):
    return (await run.result()).steps >= steps


async def test_a_parked_run_holds_no_worker_and_another_carries_it_on(sender, home):
    turns = [call("update_plan", steps=["Mend the sign"]), FIX, FINISH]
    with serving(turns):
        async with sender.worker("first"):
            run = await sender.submit("Fix the zebra crossing", approve_plan=True)
            assert (await run.wait()).status == "waiting"
        client = (await TemporalServer.connect(fleet_settings(home))).client
        (parked,) = [
            workflow
            async for workflow in client.list_workflows(f"TaskQueue = '{sender.settings['task_queue']}'")
        ]
        handle = client.get_workflow_handle(parked.id)
        assert (await handle.describe()).status.name == "COMPLETED"
        passed = b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)
        assert run.id.encode() in passed and b"zebra" not in passed and b"Mend the sign" not in passed

        async with sender.worker("second"):
            approved = await asyncio.to_thread(runs.orchestra, sender.repo, "approve", run.id[:6], "--json")
    result = json.loads(approved.stdout)
    assert (approved.returncode, result["status"]) == (0, "succeeded")
    assert "epoch 2" in approved.stderr
    assert "a + b" in git(sender.repo, "show", f"{result['branch']}:calc.py")
    assert "Make add add" in (sender.repo / ".orchestra/runs" / run.id / "report.md").read_text()
    for name in ("first", "second"):
        (clone,) = (sender.folder / name).glob("clones/*.git")
        assert git(clone, "for-each-ref", "refs/orchestra", "refs/heads") == ""
        with Store(OrchestraHome(sender.folder / name)) as store:
            assert store.runs() == []


async def test_a_live_run_is_followed_steered_cancelled_and_resumed(sender, gate):
    with serving(held_at(1, gate, FIX, NOTE, FINISH)) as model:
        async with sender.worker():
            run = await sender.submit(max_steps=2)
            await until(lambda: has_steps(run, 1))
            assert [row.status for row in await orchestra.list_runs()] == ["running"]
            assert await run.send("Leave a note too.") is False
            with pytest.raises(orchestra.UsageError, match="live on the fleet"):
                await run.publish()
            assert (await run.cancel()).status == "cancelled"
            assert b"a + b" in await run.patch()

            gate.open()
            await run.resume(max_steps=9)
            kinds = [event.kind async for event in run.stream()]
            assert (await run.wait()).status == "succeeded"
    assert kinds.count("run_ended") == 2
    assert sum("Leave a note too." in message.text for message in model.requests[-1].messages) == 1


async def test_with_no_worker_up_a_run_is_cancelled_from_another_machine_and_keeps_its_messages(sender, home):
    run = await sender.submit()
    assert await run.status() == "queued"
    await run.send("Mind the sign.")

    other = Machine.cloning(sender.remote, sender.folder / "other")
    configure(other.home, sender.settings)
    (row,) = await until(lambda: orchestra.list_runs(repo=other.use()))
    assert (row.id, row.status, row.goal) == (run.id, "queued", "Fix add")
    assert (await (await orchestra.find("last", repo=other.repo)).cancel()).status == "cancelled"

    os.environ["ORCHESTRA_HOME"] = str(home)
    assert (await run.wait()).status == "cancelled"
    with serving([FINISH]) as model:
        await run.resume()
        async with sender.worker():
            assert (await run.wait()).status == "succeeded"
    assert "Mind the sign." in str(model.requests[0].messages)


async def test_cancelling_a_parked_run_shows_on_other_machines(sender, home):
    with serving(["The plan."]):
        async with sender.worker():
            run = await sender.submit(approve_plan=True)
            await run.wait()
    other = Machine.cloning(sender.remote, sender.folder / "other")
    configure(other.home, sender.settings)
    assert (await (await orchestra.find(run.id, repo=other.use())).cancel()).status == "cancelled"
    os.environ["ORCHESTRA_HOME"] = str(home)
    assert await (await orchestra.find(run.id)).status() == "cancelled"


async def test_a_stopped_worker_hands_its_steps_over(sender, gate):
    sender.settings["push_interval"] = 3600
    with serving(held_at(2, gate, FIX, NOTE, FINISH)) as model:
        async with sender.worker("first"):
            run = await sender.submit()
            await gate.reached()
        gate.open()
        async with sender.worker("second"):
            assert (await run.wait()).status == "succeeded"
    events = await run.events()
    assert [asked.step for asked in model.requests] == [0, 1, 2, 2]
    assert workers_of(events) == [1, 2]
    assert [event.data["status"] for event in events if event.kind == "run_ended"] == ["succeeded"]


async def test_a_worker_may_share_the_senders_home_and_a_follow_up_goes_to_it(sender, home):
    with serving([FIX, FINISH, NOTE, FINISH]):
        async with worker_here(home):
            run = await sender.submit()
            await run.wait()
            assert await run.send("Leave a note.") is True
            result = await run.wait()
    assert git(sender.repo, "diff", "--name-only", "HEAD", result.branch).split() == ["calc.py", "note.txt"]
    assert workers_of(await run.events()) == [1, 2]

    git(sender.repo, "switch", "--quiet", result.branch)
    commit_files(sender.repo, {"mine.txt": "Mine."})
    git(sender.repo, "switch", "--quiet", "-")
    with pytest.raises(orchestra.UsageError, match="no worker would see"):
        await run.send("More.")
