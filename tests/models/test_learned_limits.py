"""A model that is smaller than was assumed is asked for less."""

import pytest

from orchestra.core.messages import Reply, Stop, Usage
from orchestra.core.model import Fault, ProviderError, StatedLimits
from orchestra.models.choice import ModelChoice
from tests.support.pools import Scripted, ask, open_pool
from tests.support.providers import verbatim
from tests.support.repos import git, make_repo
from tests.support.runs import BUGGY, CHECK, run, serving


def refusal(fault, **limits):
    error = ProviderError("too much", fault)
    error.limits = StatedLimits(**limits)
    return error


async def test_a_cap_on_output_is_learned_once(home):
    server = Scripted(refusal(Fault.REJECTED, output=400))
    async with open_pool(home, {"x/m": server}) as (pool, _):
        for _ in range(2):
            await pool.for_agent(ModelChoice("a")).complete(ask())
    assert [request.max_output_tokens for request in server.requests] == [1000, 400, 400]


async def test_a_prompt_that_leaves_no_room_is_given_up_on(home):
    server = Scripted(*[refusal(Fault.OVERFLOW, window=4096, counts_output=True)] * 9)
    async with open_pool(home, {"x/m": server}) as (pool, _):
        model = pool.for_agent(ModelChoice("a"))
        with pytest.raises(ProviderError, match="too much"):
            await model.complete(ask(max_output_tokens=16_000))
    assert [request.max_output_tokens for request in server.requests] == [16_000, 1024, 512, 256]
    assert model.context_window == 4096


@pytest.mark.parametrize(("second", "window"), [(Usage(3030, 1066), 4096), (Usage(3030, 1096), 128_000)])
async def test_two_replies_cut_at_the_same_total_show_the_window(home, second, window):
    server = Scripted(*(Reply("So", stop=Stop.CUT, usage=usage) for usage in (Usage(3000, 1096), second)))
    async with open_pool(home, {"x/m": server}) as (pool, _):
        model = pool.for_agent(ModelChoice("a"))
        for _ in range(2):
            await model.complete(ask(max_output_tokens=16_000))
    assert model.context_window == window


@pytest.mark.slow
async def test_a_whole_run_on_a_small_server_that_parses_nothing(tmp_path):
    edit = '{"name": "edit_file", "arguments": {"path": "calc.py", "old": "a - b", "new": "a + b"}}'
    turns = [f"I would send:\n```json\n{edit}\n```", f"<tool_call>{edit}</tool_call>"]
    turns += ["<think>Private musing.</think>It adds now."] * 2
    too_much = (
        "This model's maximum context length is 16384 tokens. However, you requested 17546 tokens (1546 in the"
        " messages, 16000 in the completion)."
    )

    def script(asked):
        if asked.tokens + asked.max_output_tokens > 16_384:
            return verbatim({"error": {"message": too_much}}, 400)
        return turns.pop(0)

    repo = make_repo(tmp_path / "repo", BUGGY)
    with serving(script) as fake:
        run_state = await run(repo, checks=[CHECK], model="openai/qwen3-coder", auto_review=False)
    assert run_state.status == "succeeded"
    assert [request.max_output_tokens for request in fake.requests][:3] == [16_000, 4096, 4096]
    assert "written in the reply's text" in fake.requests[2].last.text
    log = git(repo, "log", "--all", "--patch")
    assert ("+    return a + b" in log, "It adds now." in log, "musing" in log) == (True, True, False)
