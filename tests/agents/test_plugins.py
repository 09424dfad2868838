"""Topologies, routers, agents and subscribers in Python."""

import pytest

from orchestra.agents.routers import Route
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from tests.support.providers import call, quota, say
from tests.support.repos import write_files
from tests.support.runs import by_agent, resume, serving
from tests.support.shapes import changed, play, speakers, talker, write

pytestmark = pytest.mark.usefixtures("in_memory")
SEQUENTIAL = {"topology": "sequential"}
PACKAGE = {
    "shapely_plugin.py": """
async def backwards(context, group, task):
    for member in reversed(group.agents):
        task = (outcome := await context.run(member, task)).text
    return outcome

def last(group, task):
    return group.agents[-1].id

def shout(job):
    return job.task.upper() + job.options["end"]
""",
    "shapely_plugin-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shapely-plugin\nVersion: 1\n",
    "shapely_plugin-1.dist-info/entry_points.txt": """
[orchestra.topologies]
backwards = shapely_plugin:backwards
broken = shapely_plugin:absent
[orchestra.routers]
last = shapely_plugin:last
[orchestra.agents]
shout = shapely_plugin:shout
""",
}


async def test_entry_points_offer_topologies_routers_and_agents(buggy, tmp_path, monkeypatch):
    write_files(tmp_path / "site", PACKAGE)
    monkeypatch.syspath_prepend(tmp_path / "site")
    routed = {"type": "router", "strategy": "last", "agents": [talker("a"), talker("b")]}
    agents = [{"id": "loud", "kind": "shout", "options": {"end": "!"}}, routed]
    run_state, _ = await play(buggy, agents, {"b": ["from b"]}, {"topology": "backwards"})
    assert run_state.summary == "FROM B!"
    with pytest.raises(UsageError, match=r"`broken` \(shapely_plugin:absent\) does not load"):
        await play(buggy, agents, {}, {"topology": "broken"})
    with pytest.raises(UsageError, match="orchestra trust"):
        await play(buggy, agents, {}, {"topology": "backwards"}, trust=False)


async def test_what_code_did_and_chose_is_not_done_again_on_resume(buggy):
    calls, heard = [], []

    async def stamp(job):
        calls.append("stamp")
        await job.workspace.write("stamp.txt", job.state["text"].encode())
        job.post("Stamps", "Stamped.")
        return {"stamped": 1}

    async def choose(group, task):
        calls.append("choose")
        return Route("b", "It is second", 1)

    extensions = Extensions(
        agents={"stamp": stamp},
        routers={"mine": choose},
        subscribers={"stamps": heard.append, "other": calls.append},
    )
    agents = [
        {"id": "code", "kind": "stamp", "tools": ["write_file"], "output_key": "out"},
        {"type": "router", "strategy": "mine", "agents": [talker("a"), talker("b")]},
    ]
    run_state, _ = await play(
        buggy, agents, {"b": [quota()]}, SEQUENTIAL, extensions=extensions, state={"text": "T"}
    )
    with serving(["End"]):
        run_state = await resume(run_state, extensions=extensions)
    assert (run_state.status, run_state.state["out"], calls) == (
        "succeeded",
        {"stamped": 1},
        ["stamp", "choose"],
    )
    assert changed(buggy, run_state) == {"stamp.txt": "T"}
    assert [(post.number, post.agent, post.text) for post in heard] == [(1, "code", "Stamped.")]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda job: 1 / 0, "`code` failed: ZeroDivisionError"),
        (lambda job: job.workspace, "`code` failed: it has no workspace"),
    ],
)
async def test_a_failing_function_is_a_failed_step(buggy, function, cause):
    extensions = Extensions(agents={"mine": function})
    run_state, _ = await play(buggy, [{"id": "code", "kind": "mine"}], {}, extensions=extensions)
    assert (run_state.status, run_state.reason[: len(cause)]) == ("failed", cause)


async def test_a_router_that_names_a_stranger_fails_clearly(buggy):
    extensions = Extensions(routers={"mine": lambda group, task: "codr"})
    settings = {"type": "router", "strategy": "mine"}
    run_state, fake = await play(buggy, [talker("coder")], {}, settings, extensions=extensions)
    assert ("Did you mean `coder`?" in run_state.reason, speakers(fake)) == (True, [])


async def test_the_whiteboard_is_read_by_topic_and_a_read_stays_the_same_on_resume(buggy):
    def post(topic, text):
        return call("post_message", topic=topic, text=text)

    reads = (
        call("read_messages", topic="BUGS")
        + call("read_messages", after=1)
        + call("read_messages", topic="x")
    )
    scripts = {
        "a": [post("bugs", "One") + post("ideas", "Two") + post("", "No topic"), "Posted."],
        "b": [reads, post("bugs", "Three"), quota()],
    }
    agents = [talker(id, tools=["post_message", "read_messages"]) for id in "ab"]
    extensions = Extensions(subscribers={"*": lambda post: 1 / 0})
    run_state, _ = await play(buggy, agents, scripts, SEQUENTIAL, extensions=extensions)
    with serving(by_agent(b=[None, None, say("End")])) as fake:
        run_state = await resume(run_state)
    assert [result.text for result in fake.requests[0].results] == [
        "#1 [bugs] a: One",
        "#2 [ideas] a: Two",
        "No messages. The board's topics: bugs, ideas",
        "Posted.",
    ]
    assert run_state.spec.sandbox is None
    assert any("The subscriber to `*` failed" in warning for warning in run_state.warnings)


async def test_code_and_a_model_write_side_by_side(buggy):
    async def stamp(job):
        await job.workspace.run("echo stamp > stamp.txt", timeout=60)

    agents = [{"id": "code", "kind": "stamp", "tools": ["shell"]}, "a"]
    scripts, extensions = {"a": [write("a.txt"), "Done."]}, Extensions(agents={"stamp": stamp})
    run_state, _ = await play(buggy, agents, scripts, {"type": "parallel"}, extensions=extensions)
    assert changed(buggy, run_state) == {"a.txt": "x", "stamp.txt": "stamp"}
