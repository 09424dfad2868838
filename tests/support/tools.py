"""Trying tools in a whole run."""

from functools import reduce
from operator import add

from tests.support.providers import finish
from tests.support.runs import run, serving


async def results(repo, *calls, **settings):
    """The run's run_state, and what the model was told of each call."""
    with serving([reduce(add, calls), finish("Done.")]) as fake:
        run_state = await run(repo, **settings)
    assert len(fake.requests) == 2, run_state.reason
    return run_state, [each.text for each in fake.requests[-1].results]


def given(*tools):
    """The settings of a team of one agent with these tools."""
    return {"agents": [{"id": "lead", "tools": list(tools)}]}
