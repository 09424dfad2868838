"""Routers and votes."""

import pytest

from orchestra.agents.routers import by_keyword
from orchestra.agents.topologies.consensus import votes_needed
from orchestra.agents.topologies.vote import comparable
from orchestra.config.schema import Group
from orchestra.core.errors import UsageError
from orchestra.report.lines import lines_of
from tests.support.embeddings import real_model  # noqa: F401
from tests.support.providers import call, say
from tests.support.runs import CHECK, FIX, events_of
from tests.support.shapes import asked_of, changed, play, speakers, talker, write

pytestmark = pytest.mark.usefixtures("in_memory")
DESK = [
    talker("billing", role="Invoices, payments and refunds", keywords=["Refund", "credit card", "请求"]),
    talker("engineer", role="Crashes, bugs and errors in software", keywords=["test", "C++", ".py"]),
    talker("other", role="Gardening"),
]
ANSWERS = {member["id"]: [member["id"]] for member in DESK}


def progress(run_state):
    return [line.strip() for event in events_of(run_state) for line in lines_of(event)]


@pytest.mark.parametrize(
    ("task", "agent"),
    [
        ("REFUNDS, please", "billing"),
        ("my Credit\ncard", "billing"),
        ("这个请求", "billing"),
        ("mend calc.py", "engineer"),
        ("refund the test", "billing"),
        ("refund the c++ test", "engineer"),
        ("the latest news", None),
    ],
)
def test_the_most_keywords_win_and_ties_go_to_the_first(task, agent):
    assert by_keyword(Group(agents=DESK), task).agent == agent


async def test_no_keyword_means_the_default(buggy):
    run_state, _ = await play(buggy, DESK, ANSWERS, {"topology": "router", "default": "other"}, goal="Hello")
    assert run_state.summary == "other"
    assert "Routed to other: no keyword matches" in progress(run_state)


@pytest.mark.parametrize(("confidence", "agent"), [(0.5, "billing"), (0.4, "other")])
async def test_a_cheap_model_routes_and_the_default_takes_what_it_doubts(buggy, confidence, agent):
    route = call("route_to_agent", agent="Billing", reason="Money", confidence=confidence)
    settings = {"type": "router", "strategy": "llm", "default": "other", "router_model": "claude-haiku-4-5"}
    run_state, fake = await play(buggy, DESK, ANSWERS | {"router": [route]}, settings)
    assert run_state.summary == agent
    assert [request.model for request in fake.requests] == ["claude-haiku-4-5", "claude-sonnet-5-5"]


async def test_a_routing_model_that_cannot_be_used_is_refused_before_the_run(buggy):
    settings = {"type": "router", "strategy": "llm", "router_model": "anthropic/unpriced", "max_budget": 1}
    with pytest.raises(UsageError, match="unpriced has no known price"):
        await play(buggy, DESK, {}, settings)


@pytest.mark.usefixtures("real_model")
@pytest.mark.parametrize(
    ("goal", "least", "agent"),
    [
        ("I was charged twice and want my money back", None, "billing"),
        ("The program segfaults when it starts", None, "engineer"),
        ("The program segfaults when it starts", 0.99, "other"),
    ],
)
async def test_a_real_embedding_model_routes_by_meaning(buggy, goal, least, agent):
    settings = {"type": "router", "strategy": "embedding", "default": "other", "min_confidence": least}
    run_state, _ = await play(buggy, DESK, ANSWERS, settings, goal=goal)
    assert run_state.summary == agent


@pytest.mark.slow
async def test_a_repair_goes_back_to_the_same_specialist(buggy):
    def coder(asked):
        return [FIX if "did not pass" in asked.task else write("other.txt"), say("Done.")][asked.step]

    agents = [talker("lured", keywords=["sandbox", "runner"]), {"id": "coder", "keywords": ["fix"]}]
    run_state, fake = await play(buggy, agents, {"coder": coder}, {"type": "router"}, checks=[CHECK])
    assert (run_state.status, set(speakers(fake))) == ("succeeded", {"coder"})


async def test_a_tie_goes_to_the_first_listed_and_a_lone_writer_who_loses_leaves_no_files(buggy):
    scripts = {"a": [say("Red").after(0.3)], "b": [write("b.txt"), "Blue"]}
    run_state, _ = await play(buggy, [talker("a"), "b"], scripts, {"type": "vote"})
    assert (run_state.summary, run_state.branch) == ("Red", None)
    assert [changed(buggy, run_state, kept.ref) for kept in run_state.kept] == [{"b.txt": "x"}]
    assert 'Votes: 1 vote for "Red" (a); 1 vote for "Blue" (b)' in progress(run_state)


async def test_no_quorum_is_a_clear_failure_that_lands_nothing(buggy):
    scripts = {
        id: [write(f"{id}.txt"), answer] for id, answer in zip("abc", ["Yes", "yes", "No"], strict=True)
    }
    run_state, fake = await play(buggy, "abc", scripts, {"type": "consensus", "quorum": 3})
    assert (run_state.status, run_state.branch, len(run_state.kept)) == ("failed", None, 3)
    assert 'a quorum of 3 of 3. Votes: 2 votes for "Yes" (a, b); 1 vote for "No" (c).' in run_state.reason
    assert "Yes" not in asked_of(fake, "c")[-1].text


@pytest.mark.parametrize(
    ("quorum", "voters", "needed"),
    [
        (None, 4, 3),
        (None, 3, 2),
        (2, 5, 2),
        (0.5, 4, 2),
        (0.51, 4, 3),
        (0.67, 3, 2),
        (0.7, 3, 3),
        (0.6, 5, 3),
    ],
)
def test_a_quorum_is_a_number_or_a_share(quorum, voters, needed):
    assert votes_needed(quorum, voters) == needed


def test_answers_are_compared_by_what_they_say():
    assert comparable(" **Yes.**\n") == comparable("yes")
    assert comparable('{"a":1,"b":2}') == comparable('```json\n{"b": 2, "a": 1}\n```')
    assert len({comparable(answer) for answer in ("5", ".5", "-5", "5.5", "C", "C++")}) == 6
