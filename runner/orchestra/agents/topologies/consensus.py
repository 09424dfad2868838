"""The `consensus` topology."""

import math

from orchestra.agents.context import Context
from orchestra.agents.outcome import Outcome
from orchestra.agents.topologies.vote import ballot
from orchestra.config.schema import Group


async def consensus(context: Context, group: Group, task: str) -> Outcome:
    """Hold a vote that fails unless a quorum gives the same answer."""
    return await ballot(context, group, task, votes_needed(group.quorum, len(group.agents)))


def votes_needed(quorum: float | None, voters: int) -> int:
    """Return how many voters must agree. `quorum` is a count, a share below 1, or None for a majority."""
    if quorum is None:
        return voters // 2 + 1
    if quorum >= 1:
        return int(quorum)
    # People write two thirds as 0.67, so a share is met to the nearest percent.
    return max(1, math.ceil((quorum - 0.005) * voters))
