"""Each example runs to the same end, whether or not its process is killed again and again on the way."""

import asyncio
import itertools
import os
import signal
import traceback
from dataclasses import dataclass
from pathlib import Path

import pytest

from orchestra.config.schema import TOPOLOGIES
from orchestra.core.extensions import Extensions
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.report.run_state import RunState
from orchestra.runs.executor import drive
from tests.support.providers import call, finish, say
from tests.support.runs import FIX, by_agent, run, serving
from tests.support.shapes import FIXED, changed, talker, write

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[3] / "examples/topologies"
EFFECTS_PER_LIFE = 7
TEST, NOTES = write("proof.txt", "test\n"), write("NOTES.md", "notes\n")


@dataclass
class Expected:
    scripts: dict
    summary: str
    files: dict
    steps: int


def delegate(*agents):
    return sum((call("delegate", agent=agent, task="Your part") for agent in agents), say(""))


def when(words, then, otherwise):
    return lambda asked: (then if words in asked.text else otherwise)[asked.step]


def hand(agent, message):
    return call("handoff_to_agent", agent=agent, message=message)


BOTH = "def add(a, b):\n    return a + b  # Adds."
CASES = {
    "hierarchical": Expected(
        {
            "lead": [delegate("engineering", "writer"), finish("All done.")],
            "engineering": [delegate("coder", "tester"), finish("Fixed and tested.")],
            "coder": [FIX, say("Fixed.")],
            "tester": [TEST, say("Tested.")],
            "writer": [NOTES, say("Noted.")],
        },
        "All done.",
        {"calc.py": FIXED, "proof.txt": "test", "NOTES.md": "notes"},
        10,
    ),
    "sequential": Expected(
        {
            "analyst": [say("calc.py:2")],
            "coder": when("nothing else: calc.py:2", [FIX, say("Mended add.")], []),
            "writer": when("Mended add.", [NOTES, say("Noted.")], []),
        },
        "Noted.",
        {"calc.py": FIXED, "NOTES.md": "notes"},
        5,
    ),
    "parallel": Expected(
        {
            "coder": [FIX + call("post_message", topic="changes", text="It adds."), say("Fixed.")],
            "writer": [call("edit_file", path="calc.py", old="a - b", new="a - b  # Adds."), say("Noted.")],
            "merger": [write("calc.py", BOTH), say("Kept both.")],
            "editor": lambda asked: say(asked.results[0].text) if asked.step else call("read_messages"),
        },
        "#1 [changes] coder: It adds.",
        {"calc.py": BOTH},
        8,
    ),
    "loop": Expected(
        {
            "coder": when("Add a test.", [TEST, say("Now tested.")], [FIX, say("Fixed.")]),
            "judge": when(
                "Now tested.",
                [call("give_score", score=0.8, feedback="Good.")],
                [call("give_score", score=0.5, feedback="Add a test.")],
            ),
        },
        "Now tested.",
        {"calc.py": FIXED, "proof.txt": "test"},
        6,
    ),
    "router": Expected(
        {
            "router": [call("route_to_agent", agent="coder", reason="A bug", confidence=0.9)],
            "coder": [FIX, say("Fixed.")],
        },
        "Fixed.",
        {"calc.py": FIXED},
        3,
    ),
    "mesh": Expected(
        {
            "tester": when("Try it now.", [say("It passes.")], [TEST, hand("coder", "It fails.")]),
            "coder": when("It fails.", [FIX, hand("tester", "Try it now.")], []),
        },
        "It passes.",
        {"calc.py": FIXED, "proof.txt": "test"},
        5,
    ),
    "vote": Expected(
        {"skimmer": [NOTES, say("main")], "prober": [FIX, say("add")], "historian": [TEST, say("`Add`.")]},
        "add",
        {"calc.py": FIXED},
        6,
    ),
    "consensus": Expected(
        {"security": [say("Yes")], "quality": [say("No")], "docs": [say("no")]}, "No", {}, 3
    ),
    "round_robin": Expected({"coder": [FIX, say("Fixed.")]}, "Fixed.", {"calc.py": FIXED}, 2),
    "debate": Expected(
        {
            "coder": when("No test!", [0, 0, TEST, say("Now tested.")], [FIX, say("Fixed.")]),
            "sceptic": [NOTES, say("No test!")],
            "judge": when("Now tested.", [say("Sound.")], []),
        },
        "Sound.",
        {"calc.py": FIXED, "proof.txt": "test"},
        7,
    ),
}


def in_a_process(work):
    """Whether it was killed. A fork, since importing everything again would take most of the time."""
    if (child := os.fork()) == 0:
        try:
            asyncio.run(work())
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


@pytest.mark.parametrize(
    "killed", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["whole", "killed"]
)
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_example_runs(buggy, home, topology, killed):
    expected, effects = CASES[topology], itertools.count(1)

    def killer(event):
        if killed and event.key and next(effects) == EFFECTS_PER_LIFE:
            os.kill(os.getpid(), signal.SIGKILL)

    def events():
        with Store(home) as store:
            return store.events(store.find("last", None).id)

    async def start():
        config = EXAMPLES / f"{topology}.yaml"
        await run(buggy, None, config=config, listeners=[killer], checks=[], max_budget=100)

    async def resume():
        with Ownership.take(home, events()[0].payload.id) as ownership:
            await drive(ownership, home, Extensions(), listeners=[killer])

    kills = 0
    if killed:
        # A first run imports what the forks would each have to.
        with serving(["Done."]):
            asyncio.run(run(buggy, agents=[talker("first")]))
    with serving(by_agent(**expected.scripts)):
        if not killed:
            asyncio.run(start())
        while killed and in_a_process(resume if kills else start):
            kills += 1
    run_state = RunState.of(events())
    assert (run_state.status, run_state.reason, run_state.summary) == ("succeeded", "", expected.summary)
    assert changed(buggy, run_state) == expected.files
    assert run_state.spending.total.steps == expected.steps + bool(run_state.review)
    assert bool(run_state.review) == bool(expected.files)
    assert bool(kills) == killed
