import threading
from pathlib import Path

import pytest

from orchestra.core.codec import to_json
from tests.support.providers import call, finish, refusal, say
from tests.support.repos import commit_files
from tests.support.runs import FINISH, FIX, by_agent, events_of, run, serving, speaker, team_file

pytestmark = pytest.mark.usefixtures("in_memory")
READER = {"id": "reader", "tools": ["read_file"]}


def requests_of(fake, agent):
    return [asked for asked in fake.requests if speaker(asked) == agent]


async def test_a_worker_sees_only_its_task_and_the_guidance_and_hands_back_reply_and_files(buggy):
    commit_files(buggy, team_file("lead", "coder") | {"AGENTS.md": "Money is Decimal."})
    script = by_agent(
        lead=[say("Private musing.") + call("delegate", agent="coder", task="Mend calc.py"), FINISH],
        coder=[FIX, say("Mended  it,\n*verbatim*.")],
    )
    with serving(script) as fake:
        run_state = await run(buggy, "The whole goal")
    worker = requests_of(fake, "coder")[0]
    assert [message.text for message in worker.messages] == ["Mend calc.py"]
    assert "Money is Decimal." in worker.system
    assert "delegate" not in worker.tools
    assert fake.requests[-1].last.text == "Mended  it,\n*verbatim*.\n\n[Files changed: calc.py]"
    steps = {agent: spent.steps for agent, spent in run_state.spending.by_agent.items()}
    assert steps == {"lead": 2, "coder": 2, "auto-review": 1}


async def test_mistakes_go_back_to_the_model(buggy):
    commit_files(buggy, team_file("lead", "coder"))
    mistakes = (
        call("delegate", agent="codr", task="x")
        + call("shel", command="ls")
        + call("read_file", pth="calc.py")
        + call("delegate", agent="coder", task="Do it")
        + FINISH
    )
    with serving(by_agent(lead=[mistakes, finish("Gave up.")], coder=[refusal()])) as fake:
        run_state = await run(buggy)
    results = fake.requests[-1].results
    assert [result.is_error for result in results] == [True] * 5
    for result, expected in zip(
        results, ["`coder`?", "`shell`?", "`path`?", "refused", "goes on"], strict=True
    ):
        assert expected in result.text
    assert run_state.summary == "Gave up."


async def test_delegations_in_one_reply_run_side_by_side(buggy):
    commit_files(buggy, team_file("lead", READER))
    both_asked = threading.Barrier(2, timeout=60)

    def reader(asked):
        both_asked.wait()
        return say(f"Read {asked.task}")

    delegations = call("delegate", agent="reader", task="A") + call("delegate", agent="reader", task="B")
    with serving(by_agent(lead=[delegations, FINISH], reader=reader)) as fake:
        await run(buggy)
    assert [result.text for result in fake.requests[-1].results] == ["Read A", "Read B"]


async def test_a_long_reply_becomes_an_artifact_that_others_can_read(buggy):
    commit_files(buggy, team_file("lead", READER))
    long = "\n".join(f"finding {number}" for number in range(3000))
    read = call("read_file", path="artifact:reader-reply-1.md", offset=1501, limit=1)
    script = by_agent(lead=[call("delegate", agent="reader", task="All"), read, FINISH], reader=[say(long)])
    with serving(script) as fake:
        run_state = await run(buggy)
    handed_back, paged = fake.requests[-1].results
    assert "finding 1500\n" not in handed_back.text
    assert "artifact:reader-reply-1.md" in handed_back.text
    assert "finding 1500\n" in paged.text
    assert Path(run_state.spec.artifacts, "artifacts/reader-reply-1.md").read_text() == long


async def test_nested_guidance_arrives_once_when_a_file_beneath_it_is_touched(buggy):
    commit_files(buggy, {"web/AGENTS.md": "Use tabs here.", "web/app.js": "1"})
    reads = [call("read_file", path=path) for path in ("calc.py", "web/app.js", "web/app.js")]
    with serving([*reads, FINISH]) as fake:
        await run(buggy)
    assert ["Use tabs here." in result.text for result in fake.requests[-1].results] == [False, True, False]


async def test_state_fills_the_instruction_and_other_keys_come_with_the_task(buggy):
    commit_files(
        buggy, team_file({"id": "lead", "instruction": "In {area}, MERGE {id: 1} {x}", "output_key": "out"})
    )
    with serving([finish("Answer")]) as fake:
        run_state = await run(buggy, state={"area": "src/", "diff": "-a"})
    assert "In src/, MERGE {id: 1} {x}" in fake.requests[0].system
    assert fake.requests[0].task == "Fix add\n\n# Shared state\n\n## diff\n-a"
    assert run_state.state["out"] == "Answer"


async def test_the_built_in_prompt_and_tools_stay_under_10_kb(buggy):
    with serving([finish("Done.")]):
        run_state = await run(buggy, checks=["true"])
    assert len(to_json(events_of(run_state, "agent_started")[0].data).encode()) < 10_000


async def test_an_agent_with_no_tools_needs_no_sandbox(buggy):
    commit_files(buggy, team_file({"id": "poet", "tools": []}))
    with serving([say("A poem.")]) as fake:
        run_state = await run(buggy, sandbox=None, setup=["false"])
    assert (run_state.status, run_state.spec.sandbox, fake.requests[0].tools) == (
        "succeeded",
        None,
        ["finish"],
    )


async def test_a_reviewer_with_no_shell_is_shown_the_change_so_far(buggy):
    review = call("delegate", agent="reviewer", task="Review it.")
    with serving(by_agent(lead=[review, FIX, review, FINISH], reviewer=[say("Fine.")])) as fake:
        await run(buggy)
    before, after = (request.text for request in fake.requests if speaker(request) == "reviewer")
    assert "change so far" not in before
    assert "-    return a - b\n+    return a + b" in after
