"""Whole runs with an ACP agent: a small one on the SDK, and a published one in Docker."""

import re
import shlex
import sys

import pytest

import orchestra
from tests.support import acp_agent, gptme
from tests.support.docker import base_image
from tests.support.engines import (
    APPENDS,
    KILLS,
    assert_paid_once,
    commands,
    forgive_stale_reasoning,
    run_with_kills,
)
from tests.support.providers import call, quota, say
from tests.support.repos import git
from tests.support.runs import CHECK, MODEL, resume, run, serving

pytestmark = pytest.mark.anyio

SMALL = {"command": shlex.join([sys.executable, acp_agent.__file__]), "state": ".small"}
FIX = "printf 'def add(a, b):\\n    return a + b\\n' >calc.py"
DONE = say("`add` subtracted.\n\nOutcome: done\nTitle: Make add add")


@pytest.mark.slow
async def test_an_agent_continues_its_own_session_after_a_resume_and_for_a_repair(buggy):
    script = [call("sh", command="echo once >>log; echo noted"), quota(), DONE, call("sh", command=FIX), DONE]
    with serving(script) as fake:
        stopped = await run(buggy, engine="acp", acp=SMALL, checks=[CHECK], auto_review=False)
        assert stopped.status == "failed"
        run_state = await resume(stopped)
    assert run_state.status == "succeeded", run_state.reason
    last = fake.requests[-1]
    assert (last.step, last.results[0].text) == (3, "noted\n")
    assert "add is wrong" in last.text
    assert git(buggy, "show", f"{run_state.branch}:log") == "once"


def test_an_agent_killed_at_each_kind_of_step_resumes_to_the_same_files(buggy, soak):
    points = soak(small=("after:tool:1", "before:save:3"), full=KILLS)
    options = {
        "engine": "acp",
        "acp": SMALL,
        "model": MODEL,
        "sandbox": "host",
        "setup": [],
        "auto_setup": False,
    }
    with serving(commands(*APPENDS)) as fake:
        result = orchestra.block(run_with_kills(buggy, options, points).result())
        forgive_stale_reasoning(fake)
    assert git(buggy, "show", f"{result.branch}:log.txt").split() == ["1", "2", "3"]
    assert_paid_once(fake, points)


async def test_gptme_fixes_a_bug_in_docker_and_never_sees_the_key(buggy):
    planted = "sk-ant-planted-5c1e77d09b3a"
    # The brackets keep the command itself, which gptme saves, from matching.
    places = (
        "/proc/[0-9]*/environ /proc/[0-9]*/cmdline /tmp /etc . $HOME/.local $HOME/.config $HOME/.[a-z]*rc"
    )
    count = f"grep -rlas {{}} {places} | wc -l"
    search = (
        f"echo real=$({count.format(f'{planted[:-1]}[{planted[-1]}]')})"
        f" dummy=$({count.format('$GATEWAY_KEY')}) $(command -v gptme || echo hidden)"
        " $(timeout 20 python3 -c 'print(6 * 7)')"
    )
    script = [say(f"```shell\n{command}\n```\n") for command in (search, FIX)]
    with serving([*script, DONE], key=planted) as fake:
        run_state = await run(
            buggy, sandbox="docker", image=base_image(), checks=[CHECK], auto_review=False, **gptme.SETTINGS
        )
    assert (run_state.verified, len(fake.requests)) == (True, 3), run_state.reason
    assert run_state.summary == "`add` subtracted."
    assert re.search(r"real=0 dummy=[1-9]\d* hidden 42", fake.requests[1].text)
