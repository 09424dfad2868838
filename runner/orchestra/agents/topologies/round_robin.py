"""The `round_robin` topology."""

import asyncio
import hashlib
from pathlib import Path

from orchestra.agents.context import Context
from orchestra.agents.outcome import Outcome
from orchestra.config.schema import Group
from orchestra.core.codec import to_json
from orchestra.core.locks import locked


async def round_robin(context: Context, group: Group, task: str) -> Outcome:
    """Give the task to the next member in rotation, which continues across the repository's runs."""
    ids = [member.id for member in group.agents]
    identity = to_json([str(context.services.checkpoints.repository.git_dir), group.id, ids])
    counter = context.services.home.turns / hashlib.sha256(identity.encode()).hexdigest()[:32]
    turn = await context.remember("turn", lambda: asyncio.to_thread(_take_turn, counter))
    member = group.agents[turn % len(ids)]
    await context.announce(f"It is the turn of {member.id}")
    return await context.run(member, task)


def _take_turn(counter: Path) -> int:
    """Return the count and add one to it. The count is the file's length, so a crash cannot corrupt it."""
    with locked(counter.with_suffix(".lock")), counter.open("ab") as file:
        turn = file.tell()
        file.write(b".")
    return turn
