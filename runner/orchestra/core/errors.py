"""The expected errors, grouped by who must react: the user, the run, or a model."""

from dataclasses import dataclass
from typing import ClassVar

from orchestra.core.status import ReachedLimit, Status


class OrchestraError(Exception):
    """An expected failure. Its text is complete: the cause and, where there is one, the remedy."""


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with the user's input, with its place and remedy."""

    cause: str
    remedy: str = ""
    file: str = ""
    line: int | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return " ".join(filter(None, [place and f"{place}:", self.cause, self.remedy]))


class UsageError(OrchestraError):
    """Bad usage or settings, found before anything is spent."""

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = [Problem(problem) if isinstance(problem, str) else problem for problem in problems]
        super().__init__("\n".join(map(str, self.problems)))


class Suspension(OrchestraError):
    """Stops the whole run in a way that can be resumed. It is never recorded as the result of an effect."""

    status: ClassVar[Status]


class RunFailed(Suspension):
    """A provider, sandbox, forge or disk failed."""

    status = Status.FAILED


class LimitReached(Suspension):
    """The run's steps, rounds, time or money ran out."""

    status = Status.LIMIT_REACHED

    def __init__(self, text: str, limit: ReachedLimit) -> None:
        super().__init__(text)
        self.limit = limit


class Waiting(Suspension):
    """The run needs a person's approval or answer."""

    status = Status.WAITING

    def __init__(self, question: str, *, approval: bool = False) -> None:
        super().__init__(question)
        self.approval = approval


class AgentFailed(OrchestraError):
    """One agent cannot go on. Whoever gave it the task is told, and the run may continue."""


class AgentLimitReached(AgentFailed):
    """An agent, or the workflow around it, used up its own steps or budget."""

    def __init__(self, text: str, limit: ReachedLimit) -> None:
        super().__init__(text)
        self.limit = limit


class ToolError(OrchestraError):
    """A tool call failed in a way that the model can correct; the text goes back to it."""


class SetupFailed(RunFailed):
    """A setup command failed; the text ends with the end of its log."""
