"""Delivers the user's messages to a run: steering, answers, approvals and follow-ups."""

from collections.abc import Collection, Sequence

from orchestra.agents.control_tools import Handled
from orchestra.core.effects import Heard, InboxMessage, ModelCalled
from orchestra.core.errors import ToolError, Waiting
from orchestra.core.media import Media
from orchestra.core.messages import ToolCall
from orchestra.core.notes import RunEnded
from orchestra.journal.journal import Journal
from orchestra.journal.media import attachments_of
from orchestra.journal.scope import Scope
from orchestra.tools.function import FunctionTool
from orchestra.tools.messages import ask_user


class Question(Waiting):
    """Suspends the run until the user answers an agent's question."""

    def __init__(self, text: str, asker: str) -> None:
        """`asker` is the agent's path."""
        super().__init__(text)
        self.asker = asker


class Inbox:
    """The user's messages, and which of them the journal shows as delivered."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._taken = _ids(journal.payloads(Heard))
        self.delivered = self._taken | _ids(journal.payloads(ModelCalled))
        self.attachments: dict[str, Media] = attachments_of(journal)
        """The files that came with the goal and with the delivered messages, by name."""
        askers = [ended.asker for ended in journal.payloads(RunEnded)]
        self._asker = next(filter(None, reversed(askers)), None)

    def steering(self, known: Collection[str]) -> tuple[InboxMessage, ...]:
        """Return the messages that are new to an agent which has seen the ids in `known`.

        Every active agent gets each message, so that a supervisor knows why its worker changed direction.
        """
        messages = tuple(
            message
            for message in self._journal.inbox()
            if message.kind == "message" and message.id not in known and message.id not in self._taken
        )
        self._deliver(messages)
        return messages

    async def follow_up(self, scope: Scope) -> Heard | None:
        """Take the messages that no agent has read, if there are any."""

        async def take() -> Heard | None:
            return self._take("message")

        return await scope.effect("follow_up", take)

    async def approval(self, scope: Scope, plan: str) -> InboxMessage:
        """Return the user's response to a plan, or suspend the run until there is one."""
        return await self._wait(scope, Waiting(plan, approval=True), "approve", "reject")

    async def answer(self, scope: Scope, question: str) -> InboxMessage:
        """Return the user's answer to a question, or suspend the run until there is one.

        If agents ask in parallel, the answer goes to the one whose question the user was shown.
        """
        kinds = ["answer"] if scope.path == self._asker else []
        return await self._wait(scope, Question(question, scope.path), *kinds)

    async def _wait(self, scope: Scope, waiting: Waiting, *kinds: str) -> InboxMessage:
        """Return a reply of one of `kinds`, or else an unread message. With neither, raise `waiting`."""

        async def take() -> Heard:
            if received := self._take(*kinds, limit=1) or self._take("message", limit=1):
                return received
            raise waiting

        return (await scope.effect("reply", take, inputs=str(waiting))).messages[0]

    def _take(self, *kinds: str, limit: int | None = None) -> Heard | None:
        new = [
            message
            for message in self._journal.inbox()
            if message.kind in kinds and message.id not in self.delivered
        ]
        self._taken.update(message.id for message in new[:limit])
        self._deliver(new[:limit])
        return Heard(tuple(new[:limit])) if new else None

    def _deliver(self, messages: Sequence[InboxMessage]) -> None:
        self.delivered.update(message.id for message in messages)
        self.attachments.update((media.name, media) for message in messages for media in message.media)


class AskUser:
    """Answers `ask_user` calls from the inbox."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._tool = FunctionTool(ask_user)
        self.spec = self._tool.spec

    async def handle(self, calls: Sequence[ToolCall], scope: Scope) -> Sequence[Handled]:
        return [await self._ask(call, scope) for call in calls]

    async def _ask(self, call: ToolCall, scope: Scope) -> Handled:
        try:
            question = self._tool.parse(call.arguments)["question"]
        except ToolError as error:
            return error
        reply = await self._inbox.answer(scope, question)
        if reply.kind == "answer":
            return reply.text
        return f"Before seeing your question, the user sent this. Ask again if you need to.\n\n{reply.text}"


def from_user(text: str) -> str:
    """Return a person's message as an agent is shown it."""
    return f"[Message from the user] {text}"


def unread(journal: Journal) -> set[str]:
    """Return the ids of the user's messages that no recorded step has read."""
    posted = {message.id for message in journal.inbox() if message.kind == "message"}
    return posted - _ids(journal.payloads(Heard)) - _ids(journal.payloads(ModelCalled))


def _ids(effects: Sequence[Heard | ModelCalled]) -> set[str]:
    return {message.id for effect in effects for message in effect.messages}


class NoMessages(Inbox):
    """The inbox of the runner's own agents. A message that one of them took would never reach the team."""

    def steering(self, known: Collection[str]) -> tuple[InboxMessage, ...]:
        return ()
