"""What does not travel, and what a worker will not do."""

import socket
import subprocess
import sys

import pytest

import orchestra
from orchestra.fleet.payloads import address_key
from orchestra.runs.fleet import fleet_settings
from tests.support import runs
from tests.support.fleet import configure
from tests.support.providers import call
from tests.support.providers.server import KEY
from tests.support.repos import git
from tests.support.runs import FINISH, MODEL, serving

pytestmark = pytest.mark.xdist_group("fleet")


async def test_a_worker_goes_by_its_own_trust_and_not_the_senders(sender, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    with serving([call("shell", command="echo $REGION"), FINISH]) as model:
        async with sender.worker("wary", sandbox=None):
            run = await sender.submit(settings={"env": ["REGION"]}, trust=True)
            refused = await run.wait()
        assert (refused.status, model.requests) == ("failed", [])
        assert "`sandbox: " in refused.reason and "env.REGION" in refused.reason

        async with sender.worker("willing", env=["REGION"]):
            await run.resume()
            assert (await run.wait()).status == "succeeded"
    assert "north" in model.requests[-1].messages[-1].text


async def test_accounts_and_their_budgets_are_each_workers_own(sender, home, monkeypatch):
    def account(budget, key="WORK_KEY"):
        return [{"id": "work", "provider": "anthropic", "key_env": key, "daily_budget": budget}]

    monkeypatch.setenv("WORK_KEY", KEY)
    configure(home, sender.settings, accounts=account(100, "SENDERS_KEY"))
    with serving([FINISH]):
        async with sender.worker("poor", accounts=account(0.000001)):
            run = await sender.submit(account_id="work")
            assert (await run.wait()).status == "limit_reached"
        async with sender.worker("rich", accounts=account(100)):
            await run.resume()
            assert (await run.wait()).status == "succeeded"
    assert "SENDERS_KEY" not in str(await run.events())


async def test_a_worker_clones_only_the_repositories_that_it_serves(sender):
    with serving([FINISH]):
        async with sender.worker(served=[(sender.folder / "another.git").as_uri()]):
            run = await sender.submit()
            refused = await run.wait()
        assert refused.status == "interrupted" and "does not serve" in refused.reason
        assert not (sender.folder / "worker/clones").exists()
        async with sender.worker(served=[sender.remote.as_uri()]):
            await run.resume()
            assert (await run.wait()).status == "succeeded"


async def test_a_secret_in_a_checkpoint_stops_the_run_and_reaches_no_remote(sender):
    write = call("shell", command=f"printf '%s%s' {KEY[:9]} {KEY[9:]} > key.txt")
    with serving([write, FINISH]):
        async with sender.worker():
            result = await (await sender.submit(max_repairs=0)).wait()
    assert result.status == "failed" and "key.txt" in result.reason
    assert KEY not in result.reason
    assert "key.txt" not in git(sender.remote, "rev-list", "--all", "--objects")


async def test_what_cannot_be_sent_is_refused_before_a_run_exists(sender, home):
    async def refuses(match, **more):
        with pytest.raises(orchestra.UsageError, match=match):
            await sender.submit(**more)

    await refuses("DATABASE stays on this machine", env={"DATABASE": "postgres://db/app"})
    await refuses("`manual` model", model="manual")
    await refuses("Python tools", tools=[os_name], model="manual")
    configure(home, sender.settings | {"remote": "records"})
    await refuses("git remote add records")
    configure(home, sender.settings | {"namespace": "absent"})
    await refuses("absent")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(home, {"address": f"127.0.0.1:{closed.getsockname()[1]}"})
        await refuses("Cannot reach Temporal")
    assert await orchestra.list_runs() == []
    assert git(sender.remote, "for-each-ref", "refs/orchestra") == ""


def os_name() -> str:
    """The platform."""
    return sys.platform


async def test_without_temporal_a_live_run_shows_as_last_seen_and_cannot_be_taken(sender, home, caplog):
    run = await sender.submit()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(home, {"address": f"127.0.0.1:{closed.getsockname()[1]}"})
        assert [row.status for row in await orchestra.list_runs()] == ["queued"]
    assert "may be out of date" in caplog.text
    home.config_file.unlink()
    with pytest.raises(orchestra.UsageError, match="was sent to a fleet"):
        await (await orchestra.find(run.id)).resume(model=MODEL)


def test_one_machine_imports_none_of_it(buggy, home):
    home.config_file.write_text("max_concurrent_runs: 2\n")
    listing = [sys.executable, "-X", "importtime", *runs.command("orchestra", "list")]
    imported = subprocess.run(listing, cwd=buggy, capture_output=True, text=True, check=True).stderr
    assert "orchestra.runs.fleet" in imported
    assert not any(name in imported for name in ("temporalio", "orchestra.fleet", "pydantic"))
    refused = runs.orchestra(buggy, "worker")
    assert refused.returncode == 2 and "temporal: {address" in refused.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_setting_is_read_or_refused_however_it_was_saved(home, encoding):
    home.config_file.write_bytes("temporal:\r\n  address: fleet:7233\r\n".encode(encoding))
    try:
        assert fleet_settings(home).address == "fleet:7233"
    except orchestra.UsageError as error:
        assert encoding == "utf-16" and "UTF-" in str(error)


def test_a_repository_is_the_same_by_any_of_its_addresses():
    same = [
        "git@example.com:acme/app.git",
        "https://Example.com/acme/app",
        "ssh://git@example.com:22/acme/app.git/",
    ]
    others = ["https://example.org/acme/app", "https://example.com/acme/app2", "file:///acme/app"]
    assert len(set(map(address_key, same))) == 1
    assert len(set(map(address_key, same + others))) == 4
