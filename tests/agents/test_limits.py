import pytest

from orchestra.core.status import ReachedLimit
from tests.support.providers import call, say
from tests.support.repos import commit_files, git
from tests.support.runs import FINISH, FIX, by_agent, events_of, resume, run, serving, speaker, team_file

pytestmark = pytest.mark.usefixtures("in_memory")


def busy(asked):
    return call("write_file", path=f"file{asked.step}.txt", content="x")


def limit_of(run_state):
    return events_of(run_state, "run_ended")[-1].payload.limit


async def test_max_steps_is_exact_is_announced_and_keeps_the_work(buggy):
    with serving(busy) as fake:
        run_state = await run(buggy, max_steps=6)
    assert (run_state.status, run_state.status.exit_code, len(fake.requests)) == ("limit_reached", 4, 6)
    assert limit_of(run_state) == ReachedLimit("max_steps", "run", 6, used=6, needed=1)
    assert ["step limit is near" in asked.text for asked in fake.requests] == [False] * 3 + [True] * 3
    assert "last step" in fake.requests[-1].last.text
    assert len(git(buggy, "diff", "--name-only", "main", run_state.branch).split()) == 6


async def test_finishing_on_the_last_step_is_a_success(buggy):
    with serving([FIX, FINISH]):
        assert (await run(buggy, max_steps=2)).status == "succeeded"


async def test_agents_side_by_side_share_one_count(buggy):
    commit_files(buggy, team_file("lead", {"id": "reader", "tools": ["search"]}))
    three = sum(
        (call("delegate", agent="reader", task=task) for task in "BC"),
        call("delegate", agent="reader", task="A"),
    )
    script = by_agent(lead=[three], reader=lambda asked: call("search", pattern=f"x{asked.step}"))
    with serving(script) as fake:
        run_state = await run(buggy, max_steps=9)
    assert (run_state.status, len(fake.requests), run_state.spending.total.steps) == ("limit_reached", 9, 9)


async def test_a_workers_own_limit_goes_back_to_its_supervisor(buggy):
    commit_files(buggy, team_file("lead", {"id": "coder", "max_steps": 2}))
    with serving(by_agent(lead=[call("delegate", agent="coder", task="Go"), FINISH], coder=busy)) as fake:
        run_state = await run(buggy)
    assert [speaker(asked) for asked in fake.requests] == ["lead", "coder", "coder", "lead"]
    assert "max_steps: 2" in fake.requests[-1].last.text
    assert "file0.txt, file1.txt" in fake.requests[-1].last.text
    assert run_state.status == "succeeded"


async def test_the_supervisors_own_limit_stops_the_run(buggy):
    commit_files(buggy, team_file({"id": "lead", "max_steps": 2}))
    with serving(busy) as fake:
        run_state = await run(buggy)
    assert (run_state.status, len(fake.requests)) == ("limit_reached", 2)
    assert limit_of(run_state) == ReachedLimit("max_steps", "agent", 2, used=2, needed=1, owner="lead")


async def test_rounds_of_delegation_are_exact(buggy):
    commit_files(buggy, team_file("lead", "coder", max_routing_loops=3))
    script = by_agent(
        lead=lambda asked: call("delegate", agent="coder", task=f"{asked.step}"), coder=[say("Ok")]
    )
    with serving(script) as fake:
        run_state = await run(buggy)
    assert run_state.status == "limit_reached"
    assert [speaker(asked) for asked in fake.requests].count("coder") == 3
    assert "0 rounds left" in fake.requests[-1].last.text


@pytest.mark.slow
@pytest.mark.parametrize("stalled", [call("shell", command="sleep 600"), say("Late.").after(600)])
async def test_the_timeout_ends_a_command_or_a_call_in_flight(buggy, stalled):
    with serving([FIX, say("Done.").stopping("cut"), stalled]):
        # The first part takes as long as the machine needs; only the stall has to fit in the time left.
        run_state = await run(buggy, max_steps=2)
        run_state = await resume(run_state, max_steps=10, timeout=run_state.seconds + 3)
    assert (run_state.status, "timeout" in run_state.reason) == ("limit_reached", True)
    assert "a + b" in git(buggy, "show", f"{run_state.branch}:calc.py")


async def test_a_resume_with_a_higher_limit_pays_for_no_call_twice(buggy):
    script = [call("shell", command="echo once >> log.txt"), FIX, FINISH]
    with serving(script) as fake:
        stopped = await run(buggy, max_steps=1)
        run_state = await resume(stopped, max_steps=5)
    assert (run_state.status, len(fake.requests)) == ("succeeded", 3)
    assert git(buggy, "show", f"{run_state.branch}:log.txt") == "once"
    assert git(buggy, "rev-parse", f"{run_state.branch}^") == stopped.head
