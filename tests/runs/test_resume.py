import asyncio

import pytest

import orchestra
from orchestra import Agent, Fault, ProviderError, Team, UsageError
from orchestra.cli.summary import next_steps
from orchestra.journal.store import Store
from tests.support.providers import call
from tests.support.puppet import FINISH, FIX, NAME, Gate, Puppet, finish, place_of, use
from tests.support.repos import git
from tests.support.runs import MODEL, serving

pytestmark = pytest.mark.slow

APPEND = use("shell", command="echo once >> log.txt")
LOOK = use("read_file", path="calc.py")


async def refused(run, expected, action):
    """The refusal must leave the run as it was."""
    before = await run.events(), await run.status()
    with pytest.raises(UsageError, match=expected):
        await action
    assert (await run.events(), await run.status()) == before


async def test_a_resume_repeats_no_call_and_no_effect_and_tells_the_agent(buggy):
    model = Puppet(APPEND, FIX, FINISH)
    run, result = await model.run(buggy, max_steps=2)
    assert result.status == "limit_reached"
    assert "resumed" not in model.heard
    await run.resume(max_steps=9)
    result = await run.wait()
    assert (result.status, [place_of(request)[1] for request in model.requests]) == ("succeeded", [0, 1, 2])
    assert git(buggy, "show", f"{result.branch}:log.txt") == "once"
    assert "gone, and so are ignored files and running processes" in model.heard
    assert "limits" in model.heard
    await refused(run, "nothing to resume", run.resume())


@pytest.mark.parametrize(
    ("limit", "flags"),
    [
        ({"max_steps": 2}, "--max-steps 4"),
        ({"max_budget": 0.055}, "--max-budget 0."),
        ({"max_routing_loops": 1}, "--max-routing-loops 2"),
        ({"agents": [{"id": "lead", "max_steps": 1}, {"id": "aide"}]}, "--agent lead --max-steps 2"),
        ({"agents": [{"id": "lead", "max_budget": 0.03}, {"id": "aide"}]}, "--agent lead --max-budget 0."),
    ],
)
async def test_the_same_limit_is_refused_and_the_summary_names_the_flags_that_lift_it(buggy, limit, flags):
    ask = use("delegate", agent="aide", task="Think")
    model = Puppet(ask, ask, ask, finish("Done."), aide=["Thought."])
    run, result = await model.run(buggy, **{"agents": [{"id": "lead"}, {"id": "aide"}], **limit})
    assert result.status == "limit_reached"
    suggested = next(next_steps(await run.run_state()))[0]
    assert suggested.startswith(f"orchestra resume {run.id} {flags}")
    await refused(run, f"would stop again at once.*{flags.split()[-2]}", run.resume())

    words = suggested.split()[3:]
    await run.resume(
        **{name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    )
    assert (await run.wait()).steps > result.steps


async def test_time_counts_from_the_start(buggy):
    gate = Gate("Done.")
    run, result = await Puppet(gate).run(buggy, timeout=0.2, agents=[{"id": "lead", "tools": []}])
    assert result.status == "limit_reached"
    await refused(run, "higher --timeout", run.resume())
    gate.opened.set()
    await run.resume(timeout="5m")
    assert (await run.wait()).status == "succeeded"


async def test_a_failed_run_goes_on_with_another_model_once_that_is_usable(buggy):
    def fail(request):
        raise ProviderError("No credit.", Fault.QUOTA)

    run, result = await Puppet(FIX, fail).run(buggy)
    assert result.status == "failed"
    run = await orchestra.find(run.id)
    await refused(run, "puppet", run.resume())
    await refused(run, "ANTHROPIC_API_KEY", run.resume(model=MODEL))
    await refused(run, "--max-steps", run.resume(max_steps="many"))
    await refused(run, "cannot change `sandbox`", run.resume(sandbox="docker"))
    await refused(run, "Did you mean `lead`", run.resume(agent="led", max_steps=3))
    with serving([call("finish", summary="Done.")]) as fake:
        await run.resume(model=MODEL)
        assert (await run.wait()).status == "succeeded"
    assert fake.requests[0].step == 1


async def test_only_one_of_two_resumes_drives(buggy):
    gate = Gate(FINISH)
    model = Puppet(FIX, gate)
    run, _ = await model.run(buggy, max_steps=1)
    rival = await orchestra.find(run.id, models={NAME: model})
    tries = await asyncio.gather(run.resume(max_steps=5), rival.resume(max_steps=5), return_exceptions=True)
    assert sorted(type(attempt).__name__ for attempt in tries) == ["NoneType", "UsageError"]
    gate.opened.set()
    assert ((await run.wait()).status, len(model.requests)) == ("succeeded", 2)


async def test_a_cancel_keeps_the_work_and_a_stale_one_does_not_reach_the_resume(buggy, home):
    gate = Gate(FINISH)
    run = await Puppet(FIX, gate).start(buggy)
    await gate.reached.wait()
    result = await (await orchestra.find(run.id)).cancel()
    assert result.status == "cancelled"
    assert "a + b" in git(buggy, "show", f"{result.branch}:calc.py")

    with Store(home) as store:
        store.post(run.id, "cancel")
    gate.opened.set()
    await run.resume()
    assert (await run.wait()).status == "succeeded"
    assert (await run.cancel()).status == "succeeded"


async def test_commits_on_the_branch_of_an_unfinished_run_are_found_before_a_call_is_paid_for(buggy):
    run, result = await Puppet(FIX, FINISH).run(buggy, max_steps=1)
    git(buggy, "switch", "--quiet", result.branch)
    git(buggy, "commit", "--quiet", "--allow-empty", "--message", "Mine")
    await refused(run, "is checked out", run.resume(max_steps=5))
    git(buggy, "switch", "--quiet", "main")
    await refused(run, "git branch -m", run.resume(max_steps=5))
    git(buggy, "branch", "-m", result.branch, "mine")
    await run.resume(max_steps=5)
    assert (await run.wait()).status == "succeeded"


async def test_a_run_whose_repository_has_gone_says_so(buggy):
    run, _ = await Puppet(LOOK).run(buggy, max_steps=1, team=Team(agents=[Agent(id="lead")]))
    buggy.rename(buggy.with_name("moved"))
    await refused(run, "no longer at", run.resume(max_steps=5))
