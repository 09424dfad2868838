"""Asks an agent that stopped with plain text to call `finish` or continue."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from orchestra.agents.limits import TeamLimits
from orchestra.core.effects import Announced
from orchestra.core.errors import AgentFailed, LimitReached, Waiting
from orchestra.core.secrets import Redactor

T = TypeVar("T")


@dataclass
class SecondAsk:
    """The rest of a turn after that request, and the plain answer that stands if the turn is cut short."""

    agent: str
    answer: str
    limits: TeamLimits
    redact: Redactor
    had_changed_files: bool
    continued: bool = False

    async def step(self, take: Callable[[], Awaitable[T]]) -> T | Announced:
        """Take a step, or announce that the plain answer stands."""
        # An agent that had changed nothing and then continued was only narrating, so limits apply as usual.
        if self.continued and not self.had_changed_files:
            return await take()
        timer, cause = asyncio.timeout(self.limits.spare_seconds), "The time limit is near."
        try:
            if self.limits.spare_seconds > 0:
                async with timer:
                    return await take()
        except TimeoutError:
            if not timer.expired():
                raise
        except (LimitReached, AgentFailed) as error:
            cause = str(error)
        except Waiting:
            # A piped script has ended. If it did so after answering the second ask, the run waits as usual.
            if self.continued:
                raise
            return Announced(f"The input ended, so the last message of `{self.agent}` stands.")
        text = f"`{self.agent}` did not say whether its task is done, so its work is judged as it stands."
        return Announced(self.redact(f"{text} {cause}"), warning=True)
