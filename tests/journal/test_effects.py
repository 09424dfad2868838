import asyncio
import sqlite3

import pytest

from orchestra.core.effects import Remembered
from orchestra.core.errors import LimitReached, RunFailed, UsageError
from orchestra.core.status import ReachedLimit, Status
from orchestra.journal.journal import Journal
from orchestra.journal.ownership import Ownership
from orchestra.journal.scope import Scope
from orchestra.journal.store import Store


@pytest.fixture
def reopen(home):
    """Each call is the run as a new process would find it."""
    with Store(home) as store, Ownership.take(home, "run") as ownership:
        store.create("run", "/repo", "Goal", [])
        yield lambda: Scope(Journal(store, "run", store.take_epoch(ownership, Status.RUNNING)))


async def remember(scope, value, series="work", **options):
    async def perform():
        return Remembered(value)

    return (await scope.effect(series, perform, **options)).value


class SlowWorkspace:
    name, head = "main", "old"

    def __init__(self):
        self.release = asyncio.Event()

    async def checkpoint(self):
        await self.release.wait()
        self.head = "new"


async def test_results_are_handed_back_by_path_whatever_the_order(reopen):
    scope = reopen()
    first, second = scope.child("coder"), scope.child("coder")
    await remember(second, "b")
    await remember(first, "a")
    scope = reopen()
    assert [await remember(scope.child("coder"), "live") for _ in range(3)] == ["a", "b", "live"]


async def test_a_new_series_does_not_disturb_old_records(reopen):
    await remember(reopen(), "old")
    scope = reopen()
    assert [await remember(scope, "new", "added"), await remember(scope, "new")] == ["new", "old"]


async def test_only_an_exact_effect_is_done_again_for_other_inputs(reopen):
    for inputs in ("first", "second"):
        scope = reopen()
        loose = await remember(scope, inputs, "loose", inputs=inputs)
        exact = await remember(scope, inputs, "exact", inputs=inputs, exact=True)
    assert (loose, exact) == ("first", "second")


async def test_a_suspension_is_not_a_result(reopen):
    async def stop():
        raise LimitReached("Out of steps", ReachedLimit("max_steps", "run", 1, 1))

    with pytest.raises(LimitReached):
        await reopen().effect("work", stop)
    assert await remember(reopen(), "live") == "live"


async def test_a_checkpoint_overlaps_the_next_call_but_is_recorded_first(reopen):
    scope, workspace = reopen(), SlowWorkspace()
    await remember(scope, "tool", workspace=workspace, changes_files=True)

    async def model_call():
        assert scope.journal.events == []
        workspace.release.set()
        return Remembered("reply")

    await scope.effect("step", model_call, overlaps=True)
    recorded = [(event.data["value"], event.checkpoint) for event in scope.journal.events]
    assert recorded == [("tool", "new"), ("reply", None)]


async def test_a_finished_call_is_saved_even_if_the_run_is_cancelled(reopen):
    scope, workspace = reopen(), SlowWorkspace()
    await remember(scope, "tool", workspace=workspace, changes_files=True)
    call = asyncio.create_task(remember(scope, "paid for", "step", overlaps=True))
    await asyncio.sleep(0)
    call.cancel()
    workspace.release.set()
    await scope.settle_all()
    assert await remember(reopen(), "paid again", "step") == "paid for"


async def test_an_earlier_owner_can_no_longer_write(reopen):
    earlier = reopen()
    await remember(earlier, 1)
    reopen()
    with pytest.raises(RunFailed, match="taken over"):
        await remember(earlier, 2)


def test_a_run_is_interrupted_once_nobody_owns_it(home):
    with Store(home) as store:
        with Ownership.take(home, "abc"):
            store.create("abc", "/repo", "Goal", [])
            assert store.find("a").status == "queued"
            with pytest.raises(UsageError, match="already running"):
                Ownership.take(home, "abc")
        assert store.find("last").status == "interrupted"


def test_a_newer_store_is_refused(home):
    Store(home).close()
    database = sqlite3.connect(home.database)
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(UsageError, match="format 99"):
        Store(home)
