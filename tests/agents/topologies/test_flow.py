"""Sequences, loops, meshes and turns, and how they nest."""

from pathlib import Path

import pytest

from orchestra.agents.judge_score import stated_score
from orchestra.cli.summary import print_outcome
from orchestra.core.errors import UsageError
from tests.support.providers import call, finish, refusal, say
from tests.support.repos import make_repo
from tests.support.runs import CHECK, FIX, resume, serving
from tests.support.shapes import FIXED, asked_of, changed, play, speakers, talker, write

pytestmark = pytest.mark.usefixtures("in_memory")
EXIT = call("exit_loop", summary="Good enough.")
SEQUENTIAL = {"topology": "sequential"}


def hand(agent):
    return call("handoff_to_agent", agent=agent, message="Yours.")


@pytest.mark.parametrize(("on_error", "status"), [("fail", "failed"), ("continue", "succeeded")])
async def test_a_failed_step_stops_the_sequence_unless_it_may_be_passed_over(buggy, on_error, status):
    agents = [talker("a"), talker("b", on_error=on_error, output_key="out"), talker("c", instruction="{out}")]
    run_state, fake = await play(buggy, agents, {"a": ["Draft"], "b": [refusal()], "c": ["End"]}, SEQUENTIAL)
    assert run_state.status == status
    assert ("c" in speakers(fake)) == (on_error == "continue")
    if on_error == "continue":
        assert "## a\n\nDraft\n\n## b (failed)" in fake.requests[-1].task
        assert "[This step failed." in fake.requests[-1].system
        assert any("Went on without `b`" in warning for warning in run_state.warnings)


@pytest.mark.parametrize("topology", ["sequential", "parallel", "vote"])
async def test_a_team_whose_every_step_failed_has_failed(buggy, topology):
    agents = [talker(id, on_error="continue") for id in "ab"]
    run_state, _ = await play(buggy, agents, {"a": [refusal()], "b": [refusal()]}, {"topology": topology})
    assert run_state.status == "failed"


async def test_an_answer_with_a_schema_enters_the_state_as_data(buggy):
    agents = [
        talker("a", output_key="out", output_schema={"type": "object"}),
        talker("b", instruction="={out}"),
    ]
    run_state, fake = await play(
        buggy, agents, {"a": ['```json\n{"risk": 3}\n```'], "b": ["End"]}, SEQUENTIAL
    )
    assert run_state.state == {"out": {"risk": 3}}
    assert '={"risk": 3}' in fake.requests[-1].system


async def test_an_exit_ends_its_own_loop_at_once_and_no_other(buggy):
    steps = {"type": "sequential", "agents": [talker("quitter"), talker("skipped")]}
    inner = {"id": "inner", "type": "loop", "agents": [steps]}
    scripts = {"quitter": [EXIT], "after": ["Again"]}
    run_state, fake = await play(
        buggy, [inner, talker("after")], scripts, {"topology": "loop", "max_iterations": 2}
    )
    assert speakers(fake) == ["quitter", "after"] * 2
    assert (run_state.status, run_state.summary) == ("incomplete", "Again")
    assert any("ended after 2 rounds" in warning for warning in run_state.warnings)


async def test_a_supervisor_may_exit_a_loop_and_its_workers_may_not(buggy):
    scripts = {"lead": [call("delegate", agent="worker", task="x"), EXIT], "worker": ["Done"]}
    run_state, fake = await play(
        buggy, [talker("lead", team=[talker("worker")])], scripts, {"topology": "loop"}
    )
    assert run_state.summary == "Good enough."
    assert asked_of(fake, "worker")[0].tools == ["finish"]


@pytest.mark.slow
async def test_a_loop_until_checks_goes_on_while_they_fail_as_on_the_base(buggy):
    def coder(asked):
        return [FIX, finish("Done.")][asked.step] if "add is wrong" in asked.task else finish("Later.")

    settings = {"topology": "loop", "until": "checks"}
    run_state, _ = await play(buggy, ["coder"], {"coder": coder}, settings, checks=[CHECK], max_repairs=0)
    assert run_state.verified


@pytest.mark.slow
async def test_a_loop_hears_of_failing_checks_until_they_pass(buggy):
    def coder(asked):
        return [FIX if "add is wrong" in asked.task else write("other.txt"), finish("Done.")][asked.step]

    settings = {"topology": "loop", "until": "checks"}
    run_state, fake = await play(buggy, ["coder"], {"coder": coder}, settings, checks=[CHECK], max_repairs=0)
    assert (run_state.status, len(fake.requests)) == ("succeeded", 4)
    assert changed(buggy, run_state)["calc.py"] == FIXED
    with pytest.raises(UsageError, match="this run has none"):
        await play(buggy, ["coder"], {}, settings, no_checks=True)


async def test_a_judge_that_gives_no_score_passes_nothing(buggy):
    scripts = {"a": ["Work"], "judge": ["Lovely.", "Truly lovely."]}
    run_state, _ = await play(
        buggy, [talker("a"), talker("judge")], scripts, {"topology": "loop", "judge": "judge"}
    )
    assert (run_state.status, run_state.reason) == (
        "failed",
        "The judge `judge` gave no score from 0 to 1, though asked twice.",
    )


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("0.9", 0.9),
        ("**Score:** 0.75. Fine.", 0.75),
        ("My score is 1", 1),
        ('{"score": 0.4, "feedback": "a score of 1 needs tests"}', 0.4),
        ("Score: 1/10", None),
        ("Score: 0,9", None),
        ("Score: 8", None),
        ("Score: 0.2, and a score of 0.9 is far off", None),
        ('{"score": null}', None),
        ("1 test is missing", None),
        ('{"accuracy": 1, "overall": 0.6, "reason": "a score of 1 needs tests"}', 0.6),
        ('```json\n{"Overall_Score": "0.6"}\n```', 0.6),
        ('{"scores": {"style": 1, "overall": 0.6}, "reason": "Fair"}', 0.6),
        ('{"style": {"score": 1}, "overall": {"score": 0.6}}', 0.6),
        ('{"overall": "good", "score": 0.6}', 0.6),
        ('{"evaluation": {"score": 0.6}}', 0.6),
        ('Here it is: {"overall": 0.6}', 0.6),
        ("**Overall:** 0.6", 0.6),
        ('{"verdict": "Score: 0.6"}', 0.6),
        ('It claims {"overall": 1}. Score: 0.2', None),
        ('{"style": {"score": 1}, "reason": "Wrong"}', None),
        ('{"overall": true}', None),
        ('{"overall": 8}', None),
        ("Overall: 1 test is missing", None),
    ],
)
def test_a_score_in_words_counts_only_if_it_is_plain(text, score):
    assert stated_score(text) == score


async def test_handoffs_run_out_and_a_resume_can_allow_more(buggy):
    def b(asked):
        return say("Settled.") if asked.task.count("Yours.") == 3 else hand("A")

    scripts = {"a": [hand("nobody"), hand("b")], "b": b}
    settings = {"topology": "peer-to-peer", "max_routing_loops": 2}
    run_state, fake = await play(buggy, [talker("a"), talker("b")], scripts, settings)
    assert (run_state.status, speakers(fake)) == ("limit_reached", ["a", "a", "b", "a", "a"])
    assert "Choose from: b" in fake.requests[1].last.text
    assert "No handoffs are left" in fake.requests[-1].task
    with serving(b):
        assert (await resume(run_state, max_routing_loops=3)).summary == "Settled."


@pytest.mark.slow
async def test_a_routed_specialist_hands_on_only_if_it_lists_the_tool(buggy):
    agents = [talker("a", tools=["handoff_to_agent"], keywords=["zzz"]), talker("b")]
    run_state, fake = await play(buggy, agents, {"a": [hand("b")], "b": ["Mine."]}, {"topology": "router"})
    assert (run_state.status, run_state.summary, run_state.warnings[1:], run_state.spec.sandbox) == (
        "succeeded",
        "Mine.",
        [],
        None,
    )
    assert [asked.tools for asked in fake.requests] == [["handoff_to_agent", "finish"], ["finish"]]
    assert "## a to b\n\nYours." in fake.requests[1].task


@pytest.mark.slow
async def test_a_listed_tool_that_an_agent_cannot_have_is_named(buggy):
    tools = ["handoff_to_agent", "exit_loop", "delegate", "route_to_agent", "load_skill"]
    run_state, _ = await play(buggy, [talker("a", tools=[*tools, "finish"])], {"a": ["Done."]}, SEQUENTIAL)
    assert [warning.partition(",")[0] for warning in run_state.warnings[1:]] == [
        f"`a` lists `{name}`" for name in tools
    ]


@pytest.mark.slow
async def test_each_named_output_is_in_the_report_and_the_summary(buggy, capsys):
    rater = talker("b", output_key="risks", output_schema={"type": "object"})
    agents = [talker("a", output_key="review"), {"type": "sequential", "agents": [rater]}]
    scripts = {"a": ["# Verdict\nChanges requested."], "b": ['{"risk": 3}'], "c": ["Documented."]}
    settings = {**SEQUENTIAL, "state": {"area": "only-an-input"}}
    run_state, _ = await play(buggy, [*agents, talker("c", output_key="docs")], scripts, settings)
    report = Path(run_state.spec.artifacts, "report.md").read_text()
    assert "### `review`\n\n#### Verdict\nChanges requested.\n\n### `risks`\n\n```json\n{\n" in report
    print_outcome(run_state, as_json=False)
    for text in (report, capsys.readouterr().out):
        assert "Changes requested." in text and '"risk": 3' in text
        assert (text.count("Documented."), text.count("only-an-input")) == (1, 0)


async def test_turns_go_on_across_the_runs_of_one_repository(buggy, tmp_path):
    team = [talker("a"), talker("b")], {"a": ["A"], "b": ["B"]}, {"topology": "round_robin"}
    other = make_repo(tmp_path / "other", {"file": ""})
    assert [(await play(repo, *team))[0].summary for repo in (buggy, other, buggy, buggy)] == list("AABA")


async def test_nested_groups_share_the_run_s_steps(buggy):
    inner = {"type": "loop", "max_iterations": 50, "agents": [talker("a")]}
    run_state, fake = await play(
        buggy, [inner, talker("b")], {"a": ["A"], "b": ["B"]}, {"topology": "parallel"}, max_steps=6
    )
    assert (run_state.status, len(fake.requests)) == ("limit_reached", 6)


async def test_a_group_s_budget_stops_only_that_group(buggy):
    costly = say("A").using(input=100_000, output=10)
    inner = {"type": "loop", "max_budget": 0.1, "on_error": "continue", "agents": [talker("a")]}
    run_state, fake = await play(buggy, [inner, talker("b")], {"a": [costly], "b": ["B"]}, SEQUENTIAL)
    assert (run_state.summary, speakers(fake)) == ("B", ["a", "b"])
