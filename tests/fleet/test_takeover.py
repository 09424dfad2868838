"""Workers die and stall, and every run still ends once."""

import asyncio
import re
import signal
import threading
from contextlib import ExitStack

import pytest

import orchestra
from orchestra.core.home import OrchestraHome
from orchestra.fleet.mirror import Mirror
from orchestra.records.transfer import RecordMoved
from orchestra.workers.lease import Lease
from tests.support.fleet import PATIENCE, WorkerProcess, configure, until
from tests.support.github import FakeGitHub
from tests.support.providers import anthropic, call
from tests.support.repos import git
from tests.support.runs import FINISH, MODEL, serving

pytestmark = pytest.mark.xdist_group("fleet")


class Mishaps:
    """A script that signals each victim once, as it asks for a run's last reply. Its key gives it away."""

    def __init__(self, spared):
        self._spared, self._asking, self._all_asked = spared, set(), threading.Event()
        self.workers, self.struck = {}, {}
        self._signals = {"killed": signal.SIGKILL, "paused": signal.SIGSTOP}
        self._lock = threading.Lock()

    def __call__(self, asked):
        number = int(re.search(r"Append (\d+)", asked.text)[1])
        name = anthropic.key(asked.headers).rpartition("-")[2]
        if asked.step == 0:
            # A worker that starts late must still get one of a few runs.
            self._asking.add(name)
            if len(self._asking) == len(self.workers):
                self._all_asked.set()
            self._all_asked.wait(PATIENCE)
            return call("shell", command=f"echo {number} >> log.txt")
        with self._lock:
            if number >= self._spared and name in self._signals:
                self.workers[name].send_signal(self._signals.pop(name))
                self.struck[name] = number
        return FINISH


@pytest.mark.timeout(600)
async def test_many_runs_each_open_one_pull_request_though_a_worker_dies_and_one_stalls(
    settings, buggy, home, tmp_path, monkeypatch, soak
):
    count = soak(small=6, full=50)
    settings |= {"takeover_after": 8, "push_interval": 3}
    configure(home, settings)
    mishaps = Mishaps(spared=soak(small=0, full=10))
    with FakeGitHub(tmp_path / "hub") as hub, serving(mishaps, key=None), ExitStack() as stack:
        hub.adopt(buggy)
        for name, value in hub.env().items():
            monkeypatch.setenv(name, value)
        for name in ("killed", "paused", "sound"):
            own = configure(OrchestraHome(tmp_path / name), settings, sandbox="host")
            worker = WorkerProcess(own, {"ANTHROPIC_API_KEY": f"sk-fake-key-of-{name}"}, "--slots", "2")
            mishaps.workers[name] = stack.enter_context(worker)
        given = {"repo": buggy, "sandbox": "host", "model": MODEL, "setup": [], "checks": [], "pr": True}
        runs = [await orchestra.start(f"Append {number}", detach=True, **given) for number in range(count)]

        await until(lambda: len(mishaps.struck) == 2)
        stalled, paused = runs[mishaps.struck["paused"]], mishaps.workers["paused"]
        assert (await stalled.wait()).status == "succeeded"
        record = git(hub.bare, "rev-parse", f"refs/orchestra/runs/{stalled.id}")
        # It wakes with the run's last reply in hand, and nothing left to do but publish.
        paused.send_signal(signal.SIGCONT)
        await until(lambda: f"Run {stalled.id}: let go" in paused.log.read_text())
        results = [await run.wait() for run in runs]

    assert git(hub.bare, "rev-parse", f"refs/orchestra/runs/{stalled.id}") == record
    assert [result.status for result in results] == ["succeeded"] * count
    assert sorted(pull["head"]["ref"] for pull in hub.pulls) == sorted(result.branch for result in results)
    for number, result in enumerate(results):
        assert git(hub.bare, "show", f"{result.branch}:log.txt") == str(number)
        assert git(hub.bare, "rev-list", f"main..{result.branch}") == result.head
    for number in mishaps.struck.values():
        drivers = [event.data["worker"] for event in await runs[number].events() if "epoch" in event.data]
        assert len(set(drivers)) > 1


@pytest.mark.parametrize("taken_over", [False, True])
async def test_a_workers_push_counts_only_until_another_takes_the_run(sender, home, taken_over):
    run = await sender.submit()
    payload = Mirror.read(run.id, home).order

    def take(name):
        lease = Lease(payload, configure(OrchestraHome(sender.folder / name), sender.settings), name)
        lease.fetch()
        assert lease.take([])
        return lease

    first = await asyncio.to_thread(take, "first")
    holder = await asyncio.to_thread(take, "second") if taken_over else first
    first.end(orchestra.Status.CANCELLED)
    if taken_over:
        with pytest.raises(RecordMoved):
            first.push()
    else:
        first.push()
    assert git(sender.remote, "rev-parse", f"refs/orchestra/runs/{run.id}") == holder.commit
    first.release(), holder.release()
