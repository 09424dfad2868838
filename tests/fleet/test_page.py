"""The web page shows and steers a fleet's runs, whoever sent them."""

import asyncio
import urllib.request

import pytest

from tests.support.fleet import configure, until
from tests.support.machines import Machine
from tests.support.providers import call
from tests.support.runs import FINISH, FIX, serving
from tests.support.web import running_site

pytestmark = pytest.mark.xdist_group("fleet")


async def test_an_open_page_follows_a_run_from_another_machine_and_approves_it(sender):
    async def shows(path, words):
        return words in (await asyncio.to_thread(page.ask, path)).text

    with serving([call("update_plan", steps=["Mend the sign"]), FIX, FINISH]):
        async with sender.worker():
            run = await sender.submit("Fix the zebra crossing", approve_plan=True)
            other = Machine.cloning(sender.remote, sender.folder / "other")
            with running_site(configure(other.home, sender.settings), other.use()) as page:
                assert not await shows("/", "zebra")
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page.url("/live")):
                    await until(lambda: shows("/", "Needs approval"))
                    approved = await asyncio.to_thread(page.ask, f"/runs/{run.id}/approve", "{}")
                    assert approved.status == 200
                    await until(lambda: shows(f"/runs/{run.id}", "now it adds"))
