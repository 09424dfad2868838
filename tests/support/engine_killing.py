"""Drives an engine's run in processes that die by SIGKILL, and prints the kills and the run's id as JSON.

    python -m tests.support.engine_killing REPOSITORY OPTIONS POINT...

OPTIONS are those of `orchestra.start`, as JSON. A point is a moment, a series of effects and a number, as in
`after:step:2`. Each is used once. The caller serves the model.
"""

import asyncio
import json
import sys
from functools import partial

import anthropic  # noqa: F401  Loaded once, and not again in each process.

import orchestra
import orchestra.agents.engines.driver
import orchestra.runs.executor
from orchestra.journal.journal import Journal
from tests.support.killing import FIRED, die, look, was_killed

GOAL = "Fix add"


def drive(repo, options, points, row):
    real = Journal.append

    def trap(when, key):
        point = f"{when}:{key.partition(':')[2]}"
        if key.startswith("lead") and point in points and point not in FIRED.read_text().split():
            with FIRED.open("a") as file:
                file.write(f"{point}\n")
            die()

    def watched(journal, payload, **place):
        trap("before", place.get("key", ""))
        real(journal, payload, **place)
        trap("after", place.get("key", ""))

    async def go_on():
        run = await (orchestra.find(row.id) if row else orchestra.start(GOAL, repo=repo, **options))
        if row:
            await run.resume()
        result = await run.wait()
        assert result.status == "succeeded", result.reason

    Journal.append = watched
    asyncio.run(go_on())


def main(repo, options, *points):
    FIRED.write_text("")
    while was_killed(partial(drive, repo, json.loads(options), points, look(GOAL)[0])):
        pass
    print(json.dumps({"id": look(GOAL)[0].id, "fired": FIRED.read_text().split()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
