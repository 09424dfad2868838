import asyncio
import json
import os
import signal
import threading
from pathlib import Path

import pytest

import orchestra
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from tests.support.providers import call
from tests.support.repos import git, write_files
from tests.support.runs import FINISH, FIX, MODEL, serving

pytestmark = pytest.mark.slow


def detach(repo, goal="Fix add", **settings):
    return orchestra.start(
        goal, repo=repo, detach=True, sandbox="host", model=MODEL, setup=[], auto_setup=False, **settings
    )


def process_of(run):
    """The run's process, which this test started."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if f"orchestra.runs.background\0{run.id}\0" in path.read_text(errors="replace"):
                return int(path.parent.name)
        except OSError:
            continue
    pytest.skip("needs /proc to find the run's process")


@pytest.mark.timeout(1200)
async def test_many_detached_runs_on_one_repository_finish_on_their_own_branches(buggy, home, soak):
    count = soak(small=5, full=20)
    home.config_file.write_text("max_concurrent_runs: 3\n")
    # A process that imported from the repository would die of this.
    write_files(buggy, {"json.py": "raise SystemExit('imported from the repository')"})

    def script(asked):
        name = asked.task.split()[1]
        return call("write_file", path=f"{name}.txt", content=name) + FINISH

    with serving(script), pytest.MonkeyPatch.context() as patch:
        patch.chdir(buggy)
        runs = [await detach(buggy, f"Write n{number}") for number in range(count)]
        results = [await run.wait() for run in runs]

    assert [result.status for result in results] == ["succeeded"] * count
    for number, result in enumerate(results):
        assert git(buggy, "diff", "--name-only", "main", result.branch) == f"n{number}.txt"
    spans = []
    for run in runs:
        times = {event.kind: event.time for event in await run.events()}
        spans.append((times["run_started"], times["run_ended"]))
    for number, (start, _) in enumerate(spans):
        assert sum(end > start for _, end in spans[:number]) < 3


def test_the_queue_is_first_come_first_served_and_skips_the_dead(home):
    with Store(home) as store:
        owners = {name: Ownership.take(home, name) for name in "dcba"}
        for name, owner in owners.items():
            store.create(name, "/repo", "Goal", [])
            store.enqueue(owner)
        assert [store.has_turn(name, 2) for name in "dcba"] == [True, True, False, False]
        owners["d"].release()
        owners["d"] = store.claim("d")
        store.enqueue(owners["d"])
        assert [store.has_turn(name, 2) for name in "cbad"] == [True, True, False, False]
        owners["c"].release()
        assert [store.has_turn(name, 2) for name in "bad"] == [True, True, False]
        for owner in owners.values():
            owner.release()


async def test_a_detached_run_through_a_queue_a_sleep_a_death_and_a_cancel(buggy, home):
    home.config_file.write_text("max_concurrent_runs: 1\n")
    stalled = threading.Event()

    def script(asked):
        if asked.step == 0:
            return FIX
        if stalled.is_set():
            return FINISH
        stalled.set()
        return FINISH.after(600)

    with serving(script) as fake:
        first, second = await detach(buggy), await detach(buggy)
        assert await asyncio.to_thread(stalled.wait, 200)
        assert await second.status() == "queued"
        assert ((await second.cancel()).status, len(fake.requests)) == ("cancelled", 2)

        while not await first.patch():
            await asyncio.sleep(0.05)
        process = process_of(first)
        assert os.getsid(process) != os.getsid(0)
        os.kill(process, signal.SIGSTOP)
        with pytest.raises(orchestra.UsageError, match="already running"):
            await first.resume()
        os.kill(process, signal.SIGKILL)
        assert (await first.wait()).status == "interrupted"
        assert [row.id for row in await orchestra.list_runs(statuses=["interrupted"])] == [first.id]
        assert b"a + b" in await first.patch()

        cancelled = await first.cancel()
        assert "a + b" in git(buggy, "show", f"{cancelled.branch}:calc.py")
        await first.resume(detach=True, max_steps=7)
        result = await first.wait()
    assert (result.status, [asked.step for asked in fake.requests]) == ("succeeded", [0, 1, 1])
    assert json.loads(Path(result.artifacts, "result.json").read_text())["status"] == "succeeded"
    assert [event for event in await first.events() if event.kind == "run_started"][-1].data["settings"] == {
        "max_steps": 7
    }
