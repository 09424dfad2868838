"""Whole runs whose sandboxes die: that is never held against the change."""

import sys

import pytest

from orchestra.workspace import builder
from orchestra.workspace.workspace import SandboxWorkspace
from tests.support.puppet import FINISH, FIX, Puppet
from tests.support.runs import CHECK

pytestmark = pytest.mark.slow


class Deaths:
    """Ends a sandbox of the run at a chosen moment, a number of times."""

    def __init__(self, monkeypatch, left, workspace, before):
        self.left = left
        run, set_up = SandboxWorkspace.run, builder.run_redacted

        async def dying_run(this, command, **options):
            if this.name == workspace and before in command and this._live:
                await self._end(this._live.sandbox)
            return await run(this, command, **options)

        async def dying_setup(sandbox, *arguments, **options):
            if workspace == "setup":
                await self._end(sandbox)
            return await set_up(sandbox, *arguments, **options)

        monkeypatch.setattr(SandboxWorkspace, "run", dying_run)
        monkeypatch.setattr(builder, "run_redacted", dying_setup)

    async def _end(self, sandbox):
        if self.left:
            self.left -= 1
            await sandbox.close()


async def start(repo, team):
    options = {"agents": [{"id": "lead"}], "auto_review": False, "checks": [CHECK], "setup": ["true"]}
    run, _ = await team.run(repo, **options)
    return run, await run.run_state()


@pytest.mark.parametrize(
    ("workspace", "before"), [("checks-head", "/reports -type f"), ("checks-evidence", CHECK), ("setup", "")]
)
async def test_one_death_changes_nothing(buggy, monkeypatch, workspace, before):
    deaths, team = Deaths(monkeypatch, 1, workspace, before), Puppet(FIX, FINISH)
    _, run_state = await start(buggy, team)
    assert (deaths.left, run_state.status, run_state.verified, len(team.requests)) == (
        0,
        "succeeded",
        True,
        2,
    )


@pytest.mark.parametrize(
    ("workspace", "before", "message"),
    [("checks-head", CHECK, "Go on"), ("checks-evidence", CHECK, None), ("setup", "", None)],
)
async def test_repeated_deaths_fail_the_run_and_it_can_go_on(buggy, monkeypatch, workspace, before, message):
    deaths, team = Deaths(monkeypatch, sys.maxsize, workspace, before), Puppet(FIX, FINISH, FINISH)
    run, run_state = await start(buggy, team)
    assert run_state.status == "failed" and "died twice" in run_state.reason
    deaths.left = 0
    await (run.send(message) if message else run.resume())
    await run.wait()
    run_state = await run.run_state()
    assert (run_state.status, run_state.verified, len(team.requests)) == (
        "succeeded",
        True,
        3 if message else 2,
    )
