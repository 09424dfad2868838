import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

import orchestra
from tests.support import runs
from tests.support.fleet import until
from tests.support.repos import commit_files, git
from tests.support.runs import FINISH, FIX, MODEL, serving

pytestmark = pytest.mark.xdist_group("fleet")
GOAL = ("--goal", "Fix add", "--sandbox", "host", "--model", MODEL, "--no-checks")


async def schedule(sender, *arguments):
    return await asyncio.to_thread(runs.orchestra, sender.repo, "schedule", *arguments)


async def test_each_turn_is_a_run_from_the_remote_as_it_is_then(sender):
    added = await schedule(sender, "add", "weekly", "--cron", "0 6 * * MON", *GOAL, "--json")
    assert json.loads(added.stdout)["next"].endswith("T06:00:00+00:00")
    commit_files(sender.repo, {"later.txt": "Pushed after the schedule was made."})
    git(sender.repo, "push", "--quiet", "origin", "HEAD")

    with serving([FIX, FINISH]):
        async with sender.worker():
            assert (await schedule(sender, "trigger", "weekly")).returncode == 0
            (row,) = await until(lambda: orchestra.list_runs(repo=sender.repo))
            result = await (await orchestra.find(row.id)).wait()
    assert (result.status, result.goal) == ("succeeded", "Fix add")
    assert result.base == git(sender.repo, "rev-parse", "HEAD")

    async def listed():
        return json.loads((await schedule(sender, "list", "--json")).stdout)

    (row,) = await until(listed)
    assert (row["name"], row["goal"], row["turns"], row["problem"]) == ("weekly", "Fix add", 1, "")
    assert (await schedule(sender, "remove", "weekly")).returncode == 0
    assert await listed() == []
    assert git(sender.remote, "for-each-ref", "refs/orchestra/schedules") == ""


async def test_either_day_counts_as_in_cron_and_a_live_turn_refuses_another(sender):
    added = await schedule(sender, "add", "both", "--cron", "0 6 13 * FRI", *GOAL, "--json")
    first, now = datetime.fromisoformat(json.loads(added.stdout)["next"]), datetime.now(UTC)
    assert (first.day == 13 or first.weekday() == 4) and first - now <= timedelta(days=7)

    async def is_refused():
        return "still live" in (await schedule(sender, "trigger", "both")).stderr

    # With no worker, the first turn stays live.
    assert not await is_refused()
    await until(is_refused)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("add", "nightly", "--cron", "at dusk", *GOAL), "five fields"),
        (("add", "../nightly", "--cron", "@daily", *GOAL), "letters, digits"),
        (("add", "nightly", "--cron", "@daily", "--include-dirty", *GOAL), "cannot be scheduled"),
        (("trigger", "nightly"), "no schedule `nightly`"),
    ],
)
async def test_a_bad_schedule_is_refused_and_leaves_nothing(sender, arguments, cause):
    refused = await schedule(sender, *arguments)
    assert refused.returncode == 2 and cause in refused.stderr
    assert git(sender.remote, "for-each-ref", "refs/orchestra") == ""
