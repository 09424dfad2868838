from pathlib import Path

import pytest

import orchestra
from orchestra.maintenance.gc import collect, retention_of
from tests.support.puppet import FINISH, FIX, PLAN, Gate, Puppet, finish, use
from tests.support.repos import git

pytestmark = pytest.mark.slow


async def test_only_old_runs_whose_work_is_safe_go_unasked(buggy, home):
    runs = {
        "answered": await Puppet(finish("It subtracts.")).run(buggy),
        "unmerged": await Puppet(use("write_file", path="new", content="x"), FINISH).run(buggy),
        "stopped": await Puppet(use("write_file", path="half", content="x")).run(buggy, max_steps=1),
        "waiting": await Puppet(PLAN).run(buggy, approve_plan=True),
        "merged": await Puppet(FIX, FINISH).run(buggy),
    }
    git(buggy, "merge", "--quiet", runs["merged"][1].branch)
    names = {run.id: name for name, (run, _) in runs.items()}
    gate = Gate(finish("Done."))
    live = await Puppet(gate).start(buggy)
    await gate.reached.wait()

    async def removed(retention, unpublished=False, dry_run=False):
        done = await collect(home, retention, unpublished=unpublished, dry_run=dry_run)
        return {names[run.id] for run in done.removed}, {names[kept.id] for kept in done.kept}

    spared = {"unmerged", "stopped", "waiting"}
    assert await removed(3600, unpublished=True) == (set(), set())
    assert await removed(0, dry_run=True) == ({"answered", "merged"}, spared)
    assert len(await orchestra.list_runs()) == 6
    assert await removed(0) == ({"answered", "merged"}, spared)
    assert {name for name, (_, result) in runs.items() if Path(result.artifacts).exists()} == spared
    assert b"half" in await runs["stopped"][0].patch()

    assert await removed(0, unpublished=True) == (spared, set())
    assert git(buggy, "show", f"{runs['unmerged'][1].branch}:new") == "x"
    assert {path.stem for path in (*home.root.glob("runs/*"), *home.root.glob("checkpoints/*"))} == {live.id}
    assert git(buggy, "for-each-ref", "--format=%(refname:lstrip=-1)", "refs/orchestra") == live.id
    gate.opened.set()
    assert (await live.wait()).status == "succeeded"


async def test_work_that_only_the_checkpoints_hold_is_kept(buggy, home):
    run, _ = await Puppet(FIX, FINISH).run(buggy)
    buggy.rename(buggy.with_name("moved"))
    done = await collect(home, 0, unpublished=False, dry_run=False)
    assert (done.removed, [kept.id for kept in done.kept]) == ([], [run.id])
    assert len((await collect(home, 0, unpublished=True, dry_run=False)).removed) == 1


def test_the_retention_is_the_flags_then_the_users(home):
    assert retention_of(None, home) == 30 * 86400
    home.config_file.write_text("retention: 2d\nmodel: anthropic\n")
    assert [retention_of(given, home) for given in (None, "12h", "0")] == [2 * 86400, 12 * 3600, 0]
    with pytest.raises(orchestra.UsageError, match="--older-than"):
        retention_of("soon", home)
