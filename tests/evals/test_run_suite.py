import asyncio
from xml.etree.ElementTree import fromstring

import pytest

from orchestra import Fault, ProviderError, list_results, list_runs, load_result
from orchestra.core.errors import UsageError
from orchestra.evals.junit import junit
from orchestra.maintenance.gc import collect
from tests.support.puppet import FINISH, FIX, NAME, Gate, Puppet, finish, use
from tests.support.repos import git
from tests.support.runs import CHECK
from tests.support.suites import TALKER, case, misses, run_on, suite_of, task_in

pytestmark = pytest.mark.slow

# What each of the puppet's replies costs.
CALL = 0.011


def out_of_credit(request):
    raise ProviderError("No credit is left.", Fault.QUOTA)


async def test_passes_failures_and_errors_are_told_apart_and_stored(buggy):
    puppet = Puppet(
        lambda request: out_of_credit(request) if "third" in task_in(request) else "<Hi>\x1b\uffff"
    )
    suite = suite_of(
        case("first", contains="hi"), case("second", contains="bye"), case("third", contains="hi")
    )
    result = await run_on(puppet, buggy, suite, agents=TALKER)

    assert [ran.status for ran in result.cases] == ["passed", "failed", "error"]
    assert misses(result.cases[1]) == [('contains "bye"', "<Hi>\x1b\uffff")]
    assert "No credit" in result.cases[2].error and not result.cases[2].assertions
    assert (result.tally.pass_rate, result.cost_usd) == (0.5, pytest.approx(2 * CALL))
    assert load_result("last", buggy) == load_result(result.id[:6]) == result

    report = fromstring(junit([result]))
    assert report.attrib == {"tests": "3", "failures": "1", "errors": "1"}
    assert [element[0].tag for element in report.iter("testcase")] == ["system-out", "failure", "error"]
    assert "actual: <Hi>" in report.find(".//failure").text


async def test_cases_run_side_by_side_and_repeats_give_rates(buggy):
    everyone, answers = asyncio.Barrier(4), iter(["yes", "yes", "no", "yes"])

    async def answer(request):
        await asyncio.wait_for(everyone.wait(), 60)
        return next(answers)

    result = await run_on(Puppet(answer), buggy, suite_of(case("a", contains="yes")), agents=TALKER, repeat=4)
    assert (result.by_case["a"].pass_rate, result.status) == (0.75, "failed")


async def test_an_agent_with_no_tools_starts_no_sandbox(buggy, monkeypatch):
    launched = []

    async def launch(kind, spec):
        launched.append(kind)
        raise UsageError("No sandbox may start.")

    monkeypatch.setattr("orchestra.workspace.builder.launch", launch)
    suite = suite_of(case("a", contains="hi"))
    assert (await run_on(Puppet("Hi"), buggy, suite, agents=TALKER)).status == "passed"
    assert not launched
    await run_on(Puppet(FIX, finish("Hi")), buggy, suite)
    assert launched


async def test_a_change_is_seen_checked_and_judged_but_lands_nowhere(buggy, home):
    puppet = Puppet(use("read_file", path="notes/why.txt"), FIX, FINISH, prompt=['{"score": 1}'])
    wanted = {"tools_called": ["edit_file", "finish"], "files_changed": "calc.py", "checks_pass": True}
    suite = suite_of(
        case("fix", **wanted, files_not_changed="notes/", max_steps=3, max_cost=3 * CALL, judge="It adds"),
        files={"notes/why.txt": "A sign is wrong."},
        checks=[CHECK],
    )
    [result] = (await run_on(puppet, buggy, suite)).cases

    assert (result.status, misses(result), result.cost_usd) == ("passed", [], pytest.approx(4 * CALL))
    assert "A sign is wrong." in puppet.requests[1].messages[-1].text
    assert "+    return a + b" in puppet.heard
    assert (git(buggy, "branch", "--format=%(refname)"), git(buggy, "status", "-s")) == (
        "refs/heads/main",
        "",
    )
    assert await list_runs(repo=buggy) == []
    assert "refs/orchestra" in git(buggy, "for-each-ref")
    await collect(home, 0, unpublished=False, dry_run=False)
    assert "refs/orchestra" not in git(buggy, "for-each-ref")


async def test_state_fills_placeholders_and_the_rest_is_shown(buggy):
    puppet, given = Puppet("Hi"), case("a", contains="hi")
    given["input"]["state"] = {"area": "billing/", "diff": "-old"}
    await run_on(puppet, buggy, suite_of(given), agents=[TALKER[0] | {"instruction": "Guard {area}."}])
    assert "Guard billing/." in puppet.requests[0].system and "-old" in puppet.heard


@pytest.mark.parametrize("limits", [{"max_steps": 2}, {}], ids=["out of steps", "in circles"])
async def test_a_team_that_stops_short_fails_even_a_negative_assertion(buggy, limits):
    puppet = Puppet(*[use("update_plan", steps=["Think"])] * 30)
    suite, agents = suite_of(case("a", not_contains="sorry")), [{"id": "lead", "tools": ["update_plan"]}]
    [result] = (await run_on(puppet, buggy, suite, agents=agents, **limits)).cases
    assert (result.status, [assertion.kind for assertion in result.assertions]) == ("failed", ["finishes"])


@pytest.mark.parametrize(("budget", "all_pass"), [(0.08, False), (0.2, True)])
async def test_one_budget_covers_all_cases(buggy, budget, all_pass):
    puppet, suite = Puppet("Hi"), suite_of(case("a" * 3000, contains="hi"), max_budget=budget)
    result = await run_on(puppet, buggy, suite, agents=TALKER, repeat=6, jobs=6)
    assert result.cost_usd == pytest.approx(len(puppet.requests) * CALL) and 0 < result.cost_usd <= budget
    assert (result.tally.passed == 6, result.tally.failed) == (all_pass, 0)
    assert all("budget" in ran.error for ran in result.cases if ran.error)


async def test_an_unknown_price_is_refused_only_where_money_is_at_stake(buggy):
    puppet, suite = Puppet("Hi"), suite_of(case("a", contains="hi"))
    options = {"models": {NAME: puppet, "own/other": puppet}, "model": None}
    unpriced = TALKER[0] | {"model": "own/other"}
    for more in ({"agents": [unpriced], "max_budget": 1}, {"agents": [unpriced | {"fallback": [NAME]}]}):
        with pytest.raises(UsageError, match="own/other has no known price"):
            await run_on(puppet, buggy, suite, **options, **more)
    result = await run_on(puppet, buggy, suite, **options, agents=[unpriced])
    assert (result.status, result.cost_usd) == ("passed", None)


@pytest.mark.parametrize(
    ("suite", "options", "words"),
    [
        (suite_of(), {}, "has no cases"),
        (suite_of(case("a", checks_pass=True)), {}, "there are no checks"),
        (suite_of(case("a", tools_not_called="shel")), {}, "`shell`"),
        (suite_of(case("a", min_length=1), target={"agent_id": "nobody"}), {}, "nobody"),
        (suite_of(case("a", judge="Good")), {"judge_model": "anthropic/claude-sonnet-5-5"}, "--judge-model"),
        (suite_of(case("a", min_length=1)), {"cases": ["b"]}, "No case is called `b`"),
    ],
)
async def test_what_cannot_work_is_refused_before_any_call(buggy, suite, options, words):
    puppet = Puppet()
    with pytest.raises(UsageError, match=words):
        await run_on(puppet, buggy, suite, **options)
    assert puppet.requests == []


async def test_a_cancelled_suite_keeps_what_it_has(buggy):
    gate = Gate("Hi")
    puppet = Puppet(lambda request: gate(request) if "slow" in task_in(request) else "Hi")
    suite = suite_of(*(case(name, contains="hi") for name in ("quick", "slow", "never")))
    running = asyncio.create_task(run_on(puppet, buggy, suite, agents=TALKER, jobs=1))
    await gate.reached.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    [stored] = list_results(buggy)
    assert ([ran.status for ran in stored.cases], len(puppet.requests)) == (["passed", "error", "error"], 2)


async def test_a_team_that_gives_up_fails_a_case_unless_that_is_expected(buggy):
    suite = suite_of(case("helps", contains="key"), case("declines", contains="key", outcome="blocked"))
    result = await run_on(Puppet(finish("I have no key.", outcome="blocked")), buggy, suite, agents=TALKER)
    assert [ran.status for ran in result.cases] == ["failed", "passed"]
    assert [claim for claim, _ in misses(result.cases[0])] == ["finishes its task"]
    result = await run_on(Puppet(finish("The key.", outcome="answered")), buggy, suite, agents=TALKER)
    assert misses(result.cases[1]) == [("says blocked", "said answered")]
