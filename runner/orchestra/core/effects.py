"""The recorded result of each kind of effect. These are a stored format: add fields, with defaults."""

from dataclasses import dataclass
from typing import Any

from orchestra.core.messages import Reply, ToolResult
from orchestra.core.payload import Payload
from orchestra.core.proof import Flag, Proof, Review, TeamOutcome
from orchestra.core.tool import ToolSpec


class Effect(Payload):
    """The result of an action that a resumed run reads from the journal instead of repeating."""


def decode(event: Any) -> Effect:  # TRANSITIONAL: use Effect.of(event)
    return Effect.of(event)


@dataclass(frozen=True)
class AgentStarted(Effect, kind="agent_started"):
    system: str
    tools: tuple[ToolSpec, ...]
    old_messages: tuple[str, ...] = ()
    """The ids of people's messages that were delivered before this agent began."""


@dataclass(frozen=True)
class TaskGiven(Effect, kind="task"):
    text: str
    head: str
    """The workspace's commit when the task was given."""


@dataclass(frozen=True)
class InboxMessage:
    id: str
    kind: str
    """`message`, `approve` or `reject`."""
    text: str = ""


@dataclass(frozen=True)
class ModelCalled(Effect, kind="model"):
    """One step. The notice and people's messages joined the conversation just before the reply."""

    reply: Reply
    notice: str = ""
    messages: tuple[InboxMessage, ...] = ()
    caps: tuple[str, ...] = ()
    """The agents' and workflows' budgets that the reply counted against."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Compacted(Effect, kind="compacted"):
    """The conversation became `text`, followed by its last `kept` messages."""

    text: str
    kept: int


@dataclass(frozen=True)
class AgentStopped(Effect, kind="agent_stopped"):
    reason: str


@dataclass(frozen=True)
class ToolUsed(Effect, kind="tool"):
    result: ToolResult
    seconds: float = 0.0
    guides: tuple[str, ...] = ()
    """The guidance files that the result's text brought to the agent."""


@dataclass(frozen=True)
class TaskEnded(Effect, kind="task_ended"):
    text: str
    title: str | None = None
    files: tuple[str, ...] = ()
    failed: bool = False
    outcome: TeamOutcome | None = None
    test_changes: str = ""


@dataclass(frozen=True)
class Heard(Effect, kind="heard"):
    """A person's approval, rejection, answer or follow-up."""

    messages: tuple[InboxMessage, ...]


@dataclass(frozen=True)
class Checkpointed(Effect, kind="checkpointed"):
    commit: str
    left_out: str = ""
    """When a task has ended: sentences on the team's files that the commit lacks."""


@dataclass(frozen=True)
class Verified(Effect, kind="verified"):
    proof: Proof


@dataclass(frozen=True)
class Judged(Effect, kind="judged"):
    """The work that the run delivers. After a round that made it worse, that is not the latest work."""

    outcome: TeamOutcome
    summary: str
    title: str | None = None
    proven: str | None = None
    """The commit of the `Verified` proof that speaks for it."""
    test_changes: str = ""
    review: Review | None = None
    no_review: str = ""
    accepted: tuple[Flag, ...] = ()


@dataclass(frozen=True)
class Committed(Effect, kind="committed"):
    commit: str
    subject: str


@dataclass(frozen=True)
class Landed(Effect, kind="landed"):
    commit: str
    branch: str


@dataclass(frozen=True)
class Published(Effect, kind="published"):
    commit: str
    url: str | None
    """None where the remote has no pull requests, and the branch was only pushed."""


@dataclass(frozen=True)
class Remembered(Effect, kind="remembered"):
    """Any JSON value that must come out the same on resume."""

    value: Any


@dataclass(frozen=True)
class Announced(Effect, kind="announced"):
    """What a topology tells the user, such as a route or a tally. A resume does not say it again."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Checked(Effect, kind="checked"):
    """The checks on work in progress. Only `Verified` speaks for the run's result."""

    proof: Proof


@dataclass(frozen=True)
class Merged(Effect, kind="merged"):
    member: str
    commit: str
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kept(Effect, kind="kept"):
    """Work outside the run's result, under a ref of the user's repository."""

    ref: str
    commit: str
    reason: str
    unfinished: bool = False
    """A resume carries it on."""


@dataclass(frozen=True)
class Posted(Effect, kind="posted"):
    topic: str
    text: str


@dataclass(frozen=True)
class CodeRan(Effect, kind="code_ran"):
    """The answer of an agent that is code, and what it posted."""

    answer: Any
    posts: tuple[Posted, ...] = ()
    outcome: TeamOutcome | None = None
    title: str | None = None
    test_changes: str = ""
