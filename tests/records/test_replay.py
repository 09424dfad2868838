import asyncio
import sys

import pytest

import orchestra
from orchestra import UsageError
from orchestra.maintenance.demo import set_up_demo
from orchestra.runs.api import launch
from tests.support.puppet import FINISH, FIX, PLAN, Puppet, use
from tests.support.repos import commit_files, git
from tests.support.runs import CHECK

pytestmark = pytest.mark.slow

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("tickets")

@server.tool()
def file_ticket() -> str:
    with open({log!r}, "a") as log:
        log.write("filed\\n")
    return "Ticket 7"

server.run()
"""


def shell(command):
    return use("shell", command=command)


async def replay(run):
    """By a handle that has no model."""
    return await (await orchestra.find(run.id)).replay()


async def test_it_names_the_first_step_whose_difference_lasts(buggy, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("first\n")
    scratch = [shell(f"cp {outside} scratch"), shell("rm scratch")]
    model = Puppet(*scratch, FIX, shell(f"cp {outside} copy"), shell("cp copy again"), FINISH)
    run, first = await model.run(buggy, checks=[CHECK])

    same = await replay(run)
    assert (same.same, same.divergence, same.status) == (True, None, "succeeded")
    result = await (await orchestra.find(same.id)).result()
    assert (result.verified, result.steps, result.cost_usd, first.cost_usd > 0) == (True, 6, 0, True)

    outside.write_text("second\n")
    other = await replay(run)
    assert (other.same, other.divergence.step, other.divergence.paths) == (False, 4, ("copy",))
    assert "lead's `shell cp " in other.divergence.cause
    assert "-first\n+second" in other.divergence.diff
    assert len(model.requests) == 6


async def test_a_replay_whose_setup_fails_is_not_the_same_though_no_file_changed(buggy, tmp_path):
    (tmp_path / "needed").touch()
    run, _ = await Puppet(shell("true"), FINISH).run(buggy, setup=[f"cat {tmp_path}/needed"])
    (tmp_path / "needed").unlink()
    result = await replay(run)
    assert (result.same, result.status, result.divergence.step) == (False, "failed", 1)
    assert "No such file" in result.divergence.cause


async def test_what_people_said_and_committed_is_replayed_too(buggy):
    ask = use("ask_user", question="Which way?")
    model = Puppet(PLAN, ask, FIX, FINISH, shell("cp mine.txt copy.txt"), FINISH)
    run, _ = await model.run(buggy, approve_plan=True, ask_user=True)
    await run.approve()
    await run.wait()
    await run.send("Plus.")
    branch = (await run.wait()).branch
    git(buggy, "switch", "--quiet", branch)
    commit_files(buggy, {"mine.txt": "mine\n"})
    git(buggy, "switch", "--quiet", "main")
    await run.send("Copy my file.")
    await run.wait()
    result = await replay(run)
    assert (result.same, result.status) == (True, "succeeded")
    assert git(buggy, "show", f"orchestra/fix-add-{result.id}:copy.txt") == "mine"


async def test_the_call_in_which_a_run_was_cancelled_is_not_made_again(buggy, tmp_path):
    log = tmp_path / "log"
    run = await Puppet(FIX, shell(f"touch half; echo began >> {log}; sleep 600")).start(buggy)
    while not log.exists():
        await asyncio.sleep(0.02)
    await run.cancel()
    result = await replay(run)
    assert (result.same, result.status, log.read_text()) == (True, "cancelled", "began\n")


async def test_a_service_is_not_called_again_but_python_tools_are(buggy, tmp_path):
    log, script, counted = tmp_path / "log", tmp_path / "server.py", []
    script.write_text(SERVER.format(log=str(log)))

    def count() -> None:
        """Count."""
        counted.append(1)

    def file_ticket(request):
        return use(next(tool.name for tool in request.tools if "file_ticket" in tool.name))

    run, _ = await Puppet(file_ticket, use("count"), FINISH).run(
        buggy,
        tools=[count],
        agents=[{"id": "lead", "tools": ["tickets_mcp_client"]}],
        mcp_servers={"tickets": {"command": sys.executable, "args": [str(script)]}},
    )
    with pytest.raises(UsageError, match="given in Python: count"):
        await replay(run)
    result = await run.replay()
    assert (result.same, result.status, log.read_text(), counted) == (True, "succeeded", "filed\n", [1, 1])


async def test_the_demo_is_a_replay_that_can_diverge(tmp_path, home):
    demo = set_up_demo(tmp_path, home, "host", print)
    run = await launch(demo.request, demo.extensions)
    await run.wait()
    run_state = await run.run_state()
    assert demo.divergence(run_state, home) is None
    demo.outcome["bills.py"] += "# More\n"
    assert demo.divergence(run_state, home).paths == ("bills.py",)
