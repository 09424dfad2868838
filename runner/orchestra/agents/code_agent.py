"""Runs an agent that is a Python function instead of a model."""

import copy
from typing import Any

from orchestra.agents import plugins, whiteboard
from orchestra.agents.context import Context
from orchestra.agents.outcome import Outcome, outcome_named
from orchestra.agents.state import as_text, fill
from orchestra.config.schema import Agent
from orchestra.core.codec import to_data
from orchestra.core.effects import AgentStopped, CodeRan, Posted
from orchestra.core.errors import AgentFailed, Suspension
from orchestra.core.media import Attachment
from orchestra.core.secrets import Redactor
from orchestra.core.workspace import Workspace
from orchestra.tools.toolbox import needs_sandbox


class Job:
    """The argument of an agent written in code. The function returns text, any JSON value, or an `Outcome`."""

    def __init__(self, context: Context, agent: Agent, task: str, outbox: list[Posted]) -> None:
        self.task = task
        self.instruction = fill(agent.instruction, context.state)
        self.options = copy.deepcopy(agent.options)
        self.state = copy.deepcopy(dict(context.state))
        """A copy: only the answer, under the agent's `output_key`, reaches the shared state."""
        self._context = context
        self._agent = agent
        self._outbox = outbox

    @property
    def workspace(self) -> Workspace:
        """The agent's workspace. It has one only if it lists a tool that needs a sandbox."""
        if not needs_sandbox(self._agent.tools or ()):
            raise AgentFailed("it has no workspace. Give it `tools: [read_file]`, or `[shell]` if it writes.")
        return self._context.workspace

    def attachments(self) -> list[Attachment]:
        """Return the files that came with the goal, and with the messages so far."""
        services = self._context.services
        return [
            Attachment(name, services.toolbox.media.get(media))
            for name, media in services.inbox.attachments.items()
        ]

    def messages(self, topic: str | None = None) -> list[whiteboard.Post]:
        """Return the whiteboard's posts on one topic, or on all."""
        return whiteboard.posts(self._context.services.journal, topic)

    def post(self, topic: str, text: str) -> None:
        """Post to the whiteboard once the function has returned, so that an interrupted call cannot post
        twice.
        """
        self._outbox.append(whiteboard.draft(topic, text, self._context.services.redact))


async def run_code(context: Context, agent: Agent, task: str) -> Outcome:
    """Call the agent's function as one recorded effect, and return its outcome."""

    async def run() -> CodeRan | AgentStopped:
        function = plugins.plugin(context.services.plugins, "kind", str(agent.kind))
        outbox: list[Posted] = []
        try:
            returned = await plugins.call(function, Job(context, agent, task, outbox))
            outcome = returned if isinstance(returned, Outcome) else Outcome("", data=returned)
            if outcome.failed:
                raise AgentFailed(outcome.text)
            answer = to_data(outcome.output if outcome is returned else returned)
            said = outcome.outcome and outcome_named(outcome.outcome)
        except Suspension:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, AgentFailed) else f"{type(error).__name__}: {error}"
            reason = context.services.redact(f"`{agent.id}` failed: {cause}")
            if context.may_fail:
                return AgentStopped(reason)
            raise AgentFailed(reason) from error
        title, reason = _redacted(context.services.redact, [outcome.title, outcome.test_changes])
        return CodeRan(_redacted(context.services.redact, answer), tuple(outbox), said, title, reason)

    ran = await context.scope.effect(
        "code", run, inputs=task, workspace=context.workspace, changes_files=context.writes(agent)
    )
    if isinstance(ran, AgentStopped):
        raise AgentFailed(ran.reason)
    for message in ran.posts:
        await whiteboard.publish(context.scope, message)
    text = "" if ran.answer is None else as_text(ran.answer)
    return Outcome(text, ran.title, data=ran.answer, outcome=ran.outcome, test_changes=ran.test_changes)


def _redacted(redact: Redactor, value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(redact, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(redact, item) for item in value]
    return redact(value) if isinstance(value, str) else value
