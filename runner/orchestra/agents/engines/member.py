"""The parts of an engine's place in a team that last from one start of its program to the next."""

from dataclasses import dataclass

from orchestra.agents.context import Context
from orchestra.agents.engines.briefing import Briefing
from orchestra.agents.engines.engine import Engine
from orchestra.agents.engines.history import History
from orchestra.agents.loop_detector import LoopDetector
from orchestra.config.schema import Agent


@dataclass(frozen=True)
class EngineMember:
    """One agent that is an engine, with its conversation."""

    context: Context
    agent: Agent
    engine: Engine
    history: History
    briefing: Briefing
    detector: LoopDetector

    @property
    def label(self) -> str:
        """Names it in errors and warnings."""
        return f"`{self.agent.id}` ({self.engine.info.name})"
