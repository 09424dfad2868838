"""Asking an agent that stopped with plain text to call `finish` or go on."""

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
    """The rest of a turn after the ask, and the plain answer that stands if it is cut short."""

    agent: str
    answer: str
    limits: TeamLimits
    redact: Redactor
    had_changed_files: bool
    went_on: bool = False

    async def step(self, take: Callable[[], Awaitable[T]]) -> T | Announced:
        """Take a step, or announce that the plain answer stands."""
        # With no change before the ask, going on shows that the text was no answer: the work itself runs out.
        if self.went_on and not self.had_changed_files:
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
            # A piped script that has ended. One that answered the ask and then ended parks the run, as ever.
            if self.went_on:
                raise
            return Announced(f"The input ended, so the last message of `{self.agent}` stands.")
        text = f"`{self.agent}` did not say whether its task is done, so its work is judged as it stands."
        return Announced(self.redact(f"{text} {cause}"), warning=True)
