"""Runs any agent that speaks the Agent Client Protocol, by its command."""

import glob

from orchestra.agents.engines.acp.start import SESSION_FILE
from orchestra.agents.engines.engine import Engine, Launch
from orchestra.config.schema import Agent
from orchestra.core.engines import ACP


async def _run(launch: Launch) -> str | None:
    from orchestra.agents.engines.acp.session import run_task

    return await run_task(launch)


def _conversation(agent: Agent) -> list[str]:
    state = agent.acp.state if agent.acp else ()
    return [SESSION_FILE, *map(glob.escape, state)] if state else []


ENGINE = Engine(ACP, _run, conversation=_conversation)
