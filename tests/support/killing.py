"""Drives team runs in processes that die by SIGKILL, and prints what became of each as JSON.

    python -m tests.support.killing REPOSITORY [KILLS]

With KILLS it kills that often, at random moments. Without, it kills before and after each kind of event.

Each process is forked from this one, whose own unharmed run has paid for the imports.
"""

import asyncio
import gc
import json
import os
import random
import signal
import sys
import threading
import traceback
from functools import partial
from itertools import count, repeat

import orchestra
from orchestra.core.home import orchestra_home
from orchestra.journal.journal import Journal
from orchestra.journal.store import Store
from tests.support.puppet import FINISH, FIX, NAME, PLAN, Puppet, place_of, use
from tests.support.runs import CHECK

CALLS, FIRED = (orchestra_home().root / name for name in ("calls.jsonl", "fired.txt"))


def append(text):
    """Applied twice, this would show."""
    return use("shell", command=f"echo {text} >> log.txt")


class Team(Puppet):
    def __init__(self):
        both = [use("delegate", agent=name, task="Go") for name in ("coder", "reader")]
        super().__init__(
            *(PLAN, append("lead"), both, [append("one"), append("two")], FINISH),
            coder=[[FIX, append("coder")], use("save_artifact", name="why.md", content="A sign."), "Fixed."],
            reader=[use("read_file", path="check.py"), "Read."],
        )

    async def complete(self, request):
        with CALLS.open("a") as file:
            file.write(json.dumps(place_of(request)) + "\n")
        return await super().complete(request)


async def go_on(repo, goal, row):
    if row is None:
        agents = [{"id": "lead"}, {"id": "coder"}, {"id": "reader", "tools": ["read_file"]}]
        run = await Team().start(repo, goal, agents=agents, checks=[CHECK], approve_plan=True, pr=True)
    else:
        run = await orchestra.find(row.id, models={NAME: Team()})
        await (run.approve() if row.status == "waiting" else run.resume())
    result = await run.wait()
    assert result.status in ("succeeded", "waiting"), result.reason


def look(goal):
    with Store(orchestra_home()) as store:
        row = next(iter(store.runs(goal=goal)), None)
        return row, store.events(row.id) if row else []


def finished_calls(events):
    paths = [event.path for event in events if event.kind == "model"]
    return {(path, paths[:index].count(path)) for index, path in enumerate(paths)}


def was_killed(work):
    if (child := os.fork()) == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), code
    return code != 0


def run_to_the_end(repo, goal, traps):
    """`traps` gives, for each new process, a function that is told of each event, before and after it."""
    kills, repeated, asked = 0, [], set()
    while True:
        row, events = look(goal)
        if row and row.status.is_finished:
            outcome = {"status": row.status, "branch": row.branch, "kills": kills, "repeated": repeated}
            kinds = sorted({event.kind for event in events})
            return outcome | {"kinds": kinds, "steps": row.steps, "asked": len(asked)}
        CALLS.write_text("")
        if traps:
            kills += was_killed(partial(drive, repo, goal, row, next(traps)))
        else:
            asyncio.run(go_on(repo, goal, row))
        calls = {tuple(json.loads(line)) for line in CALLS.read_text().splitlines()}
        repeated += calls & finished_calls(events)
        asked |= calls


def drive(repo, goal, row, trap):
    real = Journal.append

    def watched(journal, payload, **place):
        trap("before", payload.kind, place)
        real(journal, payload, **place)
        trap("after", payload.kind, place)

    Journal.append = watched
    asyncio.run(go_on(repo, goal, row))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def at_each_kind(when, kind, place):
    if f"{when} {kind}" not in FIRED.read_text().splitlines():
        with FIRED.open("a") as file:
            file.write(f"{when} {kind}\n")
        die()


def at_a_moment(chance):
    """Some effects into the process and a little later, so that the moments spread alike on any machine."""
    effects = chance.randrange(5)
    timer = threading.Timer(chance.uniform(0, 0.03 if effects else 0.3), die)
    timer.daemon = True

    def trap(when, kind, place):
        nonlocal effects
        if when == "after" and ("key" in place or not effects):
            effects -= "key" in place and effects > 0
            if not effects and timer.ident is None:
                timer.start()

    return trap


def main(repo, kills=None):
    FIRED.write_text("")
    runs = [run_to_the_end(repo, "Run 0.", None)]
    gc.freeze()
    if kills is None:
        runs.append(run_to_the_end(repo, "Run 1.", repeat(at_each_kind)))
    else:
        chance = random.Random(5)
        moments = (at_a_moment(chance) for _ in count())
        while sum(run["kills"] for run in runs) < int(kills):
            runs.append(run_to_the_end(repo, f"Run {len(runs)}.", moments))
    print(json.dumps({"runs": runs, "fired": FIRED.read_text().splitlines()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
