import random

import pytest

from tests.support.providers import bad_call, call, cut_call, disconnect, rate_limit, say, server_error
from tests.support.repos import commit_files, git
from tests.support.runs import FINISH, events_of, run, serving, team_file

pytestmark = pytest.mark.usefixtures("in_memory")
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


async def test_many_steps_in_a_small_window_with_a_fifth_of_the_calls_failing(buggy, soak):
    steps = soak(small=150, full=1000)
    goal, guidance, plan = "Keep  this goal,\nword for word.", "Guidance stays too.", "The plan stays"
    files = {"AGENTS.md": guidance, "long.txt": "some words on a line\n" * 1100}
    commit_files(buggy, team_file({"id": "lead", "context_window": 8000}) | files)
    faults = [rate_limit(wait=0), server_error(), say("Half").ending_early(), disconnect()]
    dice, answered = random.Random(4), []

    def script(asked):
        assert goal in asked.task
        assert guidance in asked.system
        assert not answered or plan in asked.text + repr(asked.messages)
        if dice.random() < 0.2:
            return dice.choice(faults)
        answered.append(asked)
        if len(answered) == 1:
            return call("update_plan", steps=[plan])
        return (
            FINISH
            if len(answered) == steps
            else call("read_file", path="long.txt", offset=len(answered), limit=30)
        )

    with serving(script, context_window=8000) as fake:
        run_state = await run(buggy, goal, max_steps=steps, max_budget=1000)
    assert (run_state.status, run_state.spending.total.steps, fake.overflows) == ("succeeded", steps, 0)
    assert len(fake.requests) > 1.2 * steps
    assert len(events_of(run_state, "compacted")) > steps / 50


async def test_an_overflow_that_was_not_foreseen_is_compacted_away(buggy):
    commit_files(buggy, {"long.txt": "some words on a line\n" * 400})
    steps = iter(range(1, 100))

    def script(asked):
        step = next(steps)
        return FINISH if step == 12 else call("read_file", path="long.txt", offset=step, limit=150)

    with serving(script, context_window=6000) as fake:
        run_state = await run(buggy)
    assert run_state.status == "succeeded"
    assert fake.overflows > 0


async def test_a_goal_that_can_never_fit_stops_the_run(buggy):
    with serving([], context_window=3000) as fake:
        run_state = await run(buggy, "word " * 5000)
    assert (run_state.status, fake.overflows) == ("failed", 1)
    assert "context window" in run_state.reason


async def test_a_repeating_agent_is_warned_and_then_stopped(buggy):
    with serving(lambda asked: call("shell", command="cat calc.py")) as fake:
        run_state = await run(buggy)
    assert ["repeating" in asked.text for asked in fake.requests] == [False] * 3 + [True] * 3
    assert (run_state.status, "repeating" in run_state.reason) == ("failed", True)


@pytest.mark.parametrize("command", ["echo x >> $TMPDIR/log; wc -l $TMPDIR/log", "echo x >> grows.txt"])
async def test_changing_output_or_files_are_not_a_loop(buggy, command):
    with serving([*[call("shell", command=command)] * 9, FINISH]) as fake:
        assert (await run(buggy)).status == "succeeded"
    assert "repeating" not in fake.requests[-1].text


@pytest.mark.parametrize("broken", [cut_call, bad_call])
async def test_a_broken_call_is_paid_for_but_never_run(buggy, broken):
    script = [
        broken("write_file", path="half.txt", content="half"),
        call("shell", command="touch whole"),
        FINISH,
    ]
    with serving(script):
        run_state = await run(buggy, auto_review=False)
    assert git(buggy, "diff", "--name-only", "main", run_state.branch) == "whole"
    assert run_state.spending.total.steps == 3


async def test_an_answer_must_fit_the_output_schema(buggy):
    commit_files(buggy, team_file({"id": "judge", "tools": [], "output_schema": SCHEMA}))
    script = [
        say("Looks fine"),
        call("finish", summary='{"ok": "yes"}'),
        say('Here:\n```json\n{"ok": true}\n```'),
    ]
    with serving(script) as fake:
        run_state = await run(buggy)
    assert "$.ok" in fake.requests[-1].last.text
    assert (run_state.status, run_state.summary) == ("succeeded", '{"ok": true}')


async def test_an_answer_that_never_fits_is_a_failure_and_not_a_default(buggy):
    commit_files(buggy, team_file({"id": "judge", "tools": [], "output_schema": SCHEMA}))
    with serving(lambda asked: say("No JSON from me")) as fake:
        run_state = await run(buggy)
    assert (run_state.status, run_state.summary, len(fake.requests)) == ("failed", "", 3)
