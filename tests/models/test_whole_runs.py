"""Budgets, fallbacks and the manual model, as a whole run shows them."""

import json
import os
import signal
import subprocess
from unittest import mock

import pytest

from orchestra.report.result import result_of
from tests.support.providers import FakeProvider, call, quota
from tests.support.repos import make_repo
from tests.support.runs import BUGGY, CHECK, FINISH, FIX, command, events_of, orchestra, resume, run, serving

pytestmark = pytest.mark.slow

MANUAL = ("run", "--goal", "Fix add", "--model", "manual", "--sandbox", "host", "--check", CHECK, "--json")
EDIT = "@edit_file calc.py\nold: a - b\nnew: a + b\n.\n"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", BUGGY)


async def test_a_conversation_moves_to_another_provider_in_mid_run(repo):
    with serving([call("read_file", path="calc.py"), quota(), FIX, FINISH]) as fake:
        options = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
        run_state = await run(repo, checks=[CHECK], fallback=["gemini"], provider_options=options)
    assert run_state.status == "succeeded"
    assert [asked.api for asked in fake.requests] == ["anthropic", "anthropic", "gemini", "gemini"]
    assert [b'"1h"' in asked.raw for asked in fake.requests] == [True, True, False, False]


async def test_a_run_stops_inside_its_budget_and_a_resume_counts_each_call_once(repo):
    dear = [step.using(input=1000, output=9000) for step in (call("read_file", path="calc.py"), FIX, FINISH)]
    with serving(dear) as fake:
        run_state = await run(repo, checks=[CHECK], max_budget=0.11, auto_review=False)
        assert (run_state.status, len(fake.billed)) == ("limit_reached", 1)
        run_state = await resume(run_state, max_budget=1)
    assert (run_state.status, events_of(run_state, "charge")) == ("succeeded", [])
    assert result_of(run_state).cost_usd == pytest.approx(3 * 0.092)


@pytest.mark.parametrize(
    ("typed", "code", "status"), [(f"{EDIT}@finish It adds.\n.\n", 0, "succeeded"), (EDIT, 6, "waiting")]
)
def test_replies_can_be_piped_in(repo, typed, code, status):
    done = orchestra(repo, *MANUAL, stdin=typed)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["cost_usd"]) == (code, status, 0)
    assert result["branch"]


def test_ctrl_c_ends_a_run_that_waits_for_a_typed_reply(repo):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command("orchestra", *MANUAL), cwd=repo, text=True, **pipes) as process:
        assert any("reply as" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


@pytest.mark.parametrize(
    ("key", "advice"), [("wrong", "Check OPENAI_API_KEY."), ("", "It was sent no key: set OPENAI_API_KEY.")]
)
async def test_a_refused_key_names_its_variable(buggy, in_memory, key, advice):
    with FakeProvider() as fake, mock.patch.dict(os.environ, fake.env() | {"OPENAI_API_KEY": key}):
        run_state = await run(buggy, model="openai/gpt-5.5")
    assert (run_state.status, advice in run_state.reason) == ("failed", True)
