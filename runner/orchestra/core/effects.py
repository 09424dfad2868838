"""Effects: the events that record the result of an action, so that a resumed run need not repeat it."""

from dataclasses import dataclass
from typing import Any

from orchestra.core.environment import Environment
from orchestra.core.media import Media
from orchestra.core.messages import Reply, ToolResult
from orchestra.core.payload import Payload
from orchestra.core.preview import ScreenComparison
from orchestra.core.proof import Flag, Proof, Review, TeamOutcome
from orchestra.core.tool import ToolSpec


class Effect(Payload):
    """The result of an action that a resumed run reads from the journal instead of repeating."""


@dataclass(frozen=True)
class EnvironmentChosen(Effect, kind="environment"):
    """The runner chose the recipe that the run uses, in place of the one that it was created with."""

    environment: Environment


@dataclass(frozen=True)
class AgentStarted(Effect, kind="agent_started"):
    """An agent began a conversation with this system prompt and these tools."""

    system: str
    tools: tuple[ToolSpec, ...]
    old_messages: tuple[str, ...] = ()
    """The ids of people's messages that were delivered before this agent began."""
    engine: str = ""
    """The engine that does its work, if any. `system` is then only the runner's part of the prompt."""


@dataclass(frozen=True)
class TaskGiven(Effect, kind="task"):
    """An agent, or the whole team, was given a task."""

    text: str
    head: str
    """The workspace's commit when the task was given."""


@dataclass(frozen=True)
class InboxMessage:
    """Something that a person sent to a run."""

    id: str
    kind: str
    """`message`, `answer`, `approve`, `reject` or `cancel`."""
    text: str = ""
    media: tuple[Media, ...] = ()


@dataclass(frozen=True)
class ModelCalled(Effect, kind="model"):
    """One step: a model replied. `notice` and `messages` were added to the conversation just before."""

    reply: Reply
    notice: str = ""
    messages: tuple[InboxMessage, ...] = ()
    caps: tuple[str, ...] = ()
    """The agents' and workflows' budgets that the reply counted against."""
    seconds: float = 0.0
    attached: tuple[Media, ...] = ()
    """The files from people's messages that the agent was told of, after `messages`."""
    place: str = ""
    """For an engine: where in its conversation `messages` and `notice` were added."""
    workdir: str = ""
    """For an engine: the clone's path in the sandbox, which the reply's calls may name."""


@dataclass(frozen=True)
class EngineSaved(Effect, kind="engine_saved"):
    """An engine's own conversation was saved. The event's checkpoint holds the files that go with it."""

    conversation: str | None
    """The last of the commits that hold it, or None if the engine keeps none."""
    calls: int
    """How many of this conversation's model calls it accounts for. Later ones are served again on a resume."""
    workdir: str = ""
    answer: Reply | None = None
    """The reply with which the program ended, if it has."""
    stopped: str | None = None
    """Set if the program was stopped for good: why it failed, or nothing if an earlier answer stands."""


@dataclass(frozen=True)
class Compacted(Effect, kind="compacted"):
    """A long conversation was replaced by `text`, followed by its last `kept` messages."""

    text: str
    kept: int
    media_kept: int | None = None
    """If set, every message stayed instead, and only this many of the last tool results kept their pictures."""


@dataclass(frozen=True)
class AgentStopped(Effect, kind="agent_stopped"):
    """An agent could not go on, for example because it reached its own limit."""

    reason: str


@dataclass(frozen=True)
class ToolUsed(Effect, kind="tool"):
    """A tool call returned."""

    result: ToolResult
    seconds: float = 0.0
    guides: tuple[str, ...] = ()
    """The guidance files that the result's text brought to the agent."""


@dataclass(frozen=True)
class TaskEnded(Effect, kind="task_ended"):
    """An agent, or the whole team, ended its task with this answer."""

    text: str
    title: str | None = None
    files: tuple[str, ...] = ()
    failed: bool = False
    outcome: TeamOutcome | None = None
    test_changes: str = ""


@dataclass(frozen=True)
class Heard(Effect, kind="heard"):
    """The run received a person's approval, rejection, answer or follow-up."""

    messages: tuple[InboxMessage, ...]


@dataclass(frozen=True)
class Checkpointed(Effect, kind="checkpointed"):
    """The workspace's files were saved as `commit`."""

    commit: str
    left_out: str = ""
    """When a task has ended: sentences on the team's files that the commit lacks."""


@dataclass(frozen=True)
class Verified(Effect, kind="verified"):
    """The runner ran the checks on the team's result."""

    proof: Proof


@dataclass(frozen=True)
class Previewed(Effect, kind="previewed"):
    """The runner played the same steps in the app on the base and on `commit`."""

    commit: str
    comparisons: tuple[ScreenComparison, ...]
    problem: str = ""
    """Why there are no pictures at all, such as an app that did not start."""


@dataclass(frozen=True)
class Judged(Effect, kind="judged"):
    """The runner chose the work that the run delivers.

    If the last round made the work worse, this is an earlier round's.
    """

    outcome: TeamOutcome
    summary: str
    title: str | None = None
    proven: str | None = None
    """The commit of the `Verified` proof that applies to it."""
    test_changes: str = ""
    review: Review | None = None
    no_review: str = ""
    accepted: tuple[Flag, ...] = ()


@dataclass(frozen=True)
class Committed(Effect, kind="committed"):
    """The work was turned into a commit for the run's branch."""

    commit: str
    subject: str


@dataclass(frozen=True)
class Landed(Effect, kind="landed"):
    """The run's branch in the user's repository now points at `commit`."""

    commit: str
    branch: str


@dataclass(frozen=True)
class Published(Effect, kind="published"):
    """The run's branch was pushed, and its pull request opened or updated."""

    commit: str
    url: str | None
    """None where the remote has no pull requests, and the branch was only pushed."""


@dataclass(frozen=True)
class Remembered(Effect, kind="remembered"):
    """A JSON value that must be the same after a resume."""

    value: Any


@dataclass(frozen=True)
class Announced(Effect, kind="announced"):
    """A topology told the user something, such as a route or a vote count. A resume does not repeat it."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Checked(Effect, kind="checked"):
    """The checks ran on work in progress. Only `Verified` counts for the run's result."""

    proof: Proof


@dataclass(frozen=True)
class Merged(Effect, kind="merged"):
    """One member's parallel work was merged into the team's."""

    member: str
    commit: str
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kept(Effect, kind="kept"):
    """Work that is not in the run's result was saved under a ref in the user's repository."""

    ref: str
    commit: str
    reason: str
    unfinished: bool = False
    """Whether a resume continues this work."""


@dataclass(frozen=True)
class Posted(Effect, kind="posted"):
    """An agent posted a message to the team's whiteboard."""

    topic: str
    text: str


@dataclass(frozen=True)
class CodeRan(Effect, kind="code_ran"):
    """An agent that is written in Python returned its answer and its posts."""

    answer: Any
    posts: tuple[Posted, ...] = ()
    outcome: TeamOutcome | None = None
    title: str | None = None
    test_changes: str = ""
