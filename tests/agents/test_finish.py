"""What agents say of their task, and what each topology makes of it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.agents.control_tools import FINISH
from orchestra.agents.outcome import OUTCOMES, Outcome, outcome_named, worst_of
from orchestra.core.extensions import Extensions
from tests.support.providers import call
from tests.support.runs import events_of
from tests.support.shapes import play, talker, write

pytestmark = pytest.mark.usefixtures("in_memory")


def ends(outcome, summary="Said.", **more):
    return call("finish", summary=summary, outcome=outcome, **more)


def said(run_state):
    """The outcome and the reason for changed tests that the team's first task ended with."""
    ended = next(event.payload for event in events_of(run_state, "task_ended") if not event.path)
    return ended.outcome, ended.test_changes


def test_models_are_shown_that_the_outcome_is_required():
    schema = FINISH.spec.parameters
    assert schema["required"] == ["summary", "outcome"]
    assert schema["properties"]["outcome"]["enum"] == ["done", "answered", "not_needed", "partial", "blocked"]


@pytest.mark.parametrize("typed", ["not_needed", " NOT_NEEDED\n", "Not needed", "not-needed"])
def test_letter_case_and_spacing_are_tolerated(typed):
    assert outcome_named(typed) == "not_needed"


async def test_an_unknown_outcome_goes_back_to_the_model_and_none_is_accepted(buggy):
    run_state, fake = await play(
        buggy, [talker("a")], {"a": [ends("success"), call("finish", summary="Hm.")]}
    )
    error = events_of(run_state, "tool")[0].payload.result
    assert error.is_error
    assert "Choose from: done, answered, not_needed, partial, blocked" in error.text
    assert (said(run_state), len(fake.requests)) == ((None, ""), 2)


async def test_a_supervisor_hears_its_workers_outcome_and_gives_the_teams(buggy):
    scripts = {
        "lead": [call("delegate", agent="w", task="Go"), ends("answered", test_changes="Mine.")],
        "w": [ends("blocked", "No access.", test_changes="It was wrong.")],
    }
    run_state, _ = await play(buggy, [talker("lead"), talker("w")], scripts)
    report = next(
        event.payload.result.text for event in events_of(run_state, "tool") if event.path == "lead#1"
    )
    assert "[Outcome: blocked]" in report
    assert "It was wrong." in report
    assert said(run_state) == ("answered", "Mine.")


@pytest.mark.parametrize("topology", ["sequential", "parallel"])
async def test_a_pipeline_or_fan_out_has_the_worst_outcome_and_says_what_is_left(buggy, topology):
    scripts = {
        "a": [ends("partial", "mul is left.", test_changes="One.")],
        "b": [ends("done", "All good.", test_changes="Two.")],
    }
    run_state, _ = await play(buggy, [talker("a"), talker("b")], scripts, {"topology": topology})
    outcome, reasons = said(run_state)
    assert (outcome, sorted(reasons.split())) == ("partial", ["One.", "Two."])
    assert run_state.summary.count("mul is left.") == 1


async def test_a_synthesis_does_not_hide_a_blocked_step(buggy):
    scripts = {"a": [ends("blocked", "No access.")], "b": [ends("done", "All good.")]}
    settings = {"topology": "parallel", "synthesizer": "b"}
    run_state, _ = await play(buggy, [talker("a"), talker("b")], scripts, settings)
    assert said(run_state)[0] == "blocked"
    assert "No access." in run_state.summary


async def test_a_readers_answer_does_not_disown_a_silent_writers_change(buggy):
    scripts = {"a": [write("new.txt"), "Written."], "b": [ends("answered")]}
    run_state, _ = await play(buggy, ["a", talker("b")], scripts, {"topology": "sequential"}, checks=[])
    assert said(run_state)[0] == "done"


@pytest.mark.parametrize(
    ("votes", "outcome"),
    [
        ([("blocked", "No."), ("blocked", "no"), ("answered", "5")], "blocked"),
        ([("blocked", "No."), ("answered", "5"), ("answered", "5")], "answered"),
        ([("blocked", "No."), ("answered", "5"), ("partial", "4?")], "answered"),
    ],
)
async def test_a_vote_has_its_winners_outcome(buggy, votes, outcome):
    scripts = {name: [ends(*vote)] for name, vote in zip("abc", votes, strict=True)}
    run_state, _ = await play(buggy, list(map(talker, "abc")), scripts, {"topology": "vote"})
    assert said(run_state)[0] == outcome


@pytest.mark.parametrize(
    ("revision", "judge", "outcome"),
    [("answered", "done", "answered"), ("partial", "done", "partial"), ("answered", "partial", "partial")],
)
async def test_a_debate_has_the_proposers_outcome_unless_the_judge_finds_it_wanting(
    buggy, revision, judge, outcome
):
    scripts = {
        "a": [ends("partial", test_changes="Why."), ends(revision)],
        "b": [ends("blocked")],
        "c": [ends(judge)],
    }
    run_state, _ = await play(buggy, list(map(talker, "abc")), scripts, {"topology": "debate", "judge": "c"})
    assert said(run_state) == (outcome, "Why.")


@pytest.mark.parametrize("topology", ["router", "round_robin", "mesh"])
async def test_whoever_takes_the_task_gives_the_outcome(buggy, topology):
    agents = [talker("a", keywords=["add"]), talker("b")]
    run_state, _ = await play(
        buggy, agents, {"a": [ends("blocked", test_changes="Why.")]}, {"topology": topology}
    )
    assert said(run_state) == ("blocked", "Why.")


@pytest.mark.parametrize(
    ("critic", "outcome"), [(ends("answered"), "partial"), (call("exit_loop"), "answered")]
)
async def test_a_loop_that_never_met_its_condition_is_partial(buggy, critic, outcome):
    settings = {"topology": "loop", "max_iterations": 2}
    run_state, _ = await play(
        buggy, [talker("a"), talker("b")], {"a": [ends("answered")], "b": [critic]}, settings
    )
    assert said(run_state)[0] == outcome


@pytest.mark.parametrize(
    ("turn", "outcome", "kept"),
    [
        (ends("answered", '{"n": 1}'), "answered", {"n": 1}),
        (ends("partial", '```json\n{"n": 1}\n```'), "partial", {"n": 1}),
        (ends("blocked", "There is no such file."), "blocked", "There is no such file."),
    ],
)
async def test_an_agent_with_a_schema_need_not_invent_json_to_give_up(buggy, turn, outcome, kept):
    agent = talker("a", output_schema={"type": "object"}, output_key="found")
    run_state, _ = await play(buggy, [agent], {"a": [turn]})
    assert (said(run_state)[0], run_state.state["found"]) == (outcome, kept)


async def test_an_agent_that_is_code_gives_an_outcome_by_returning_one(buggy):
    code = Extensions(agents={"gate": lambda job: Outcome("No licence.", outcome="blocked")})
    run_state, _ = await play(
        buggy, [{"id": "a", "kind": "gate"}], {}, {"topology": "sequential"}, extensions=code
    )
    assert (said(run_state)[0], run_state.summary) == ("blocked", "No licence.")


@given(st.lists(st.sampled_from([None, *OUTCOMES]), min_size=1), st.randoms())
def test_the_worst_outcome_ignores_order_and_never_hides_an_incomplete_step(outcomes, random):
    steps = [Outcome(f"<{number}>", outcome=said_outcome) for number, said_outcome in enumerate(outcomes)]
    worst = worst_of(steps, steps[-1])
    assert worst.is_incomplete == any(step.is_incomplete for step in steps)
    assert all(step.text in worst.text for step in steps if step.is_incomplete)
    random.shuffle(steps)
    assert worst_of(steps, steps[-1]).outcome == worst.outcome
