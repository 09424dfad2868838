"""Messages from people: steering, answers, approvals and follow-ups."""

from collections.abc import Collection, Sequence

from orchestra.agents.control_tools import Handled
from orchestra.core.effects import Heard, InboxMessage
from orchestra.core.errors import ToolError, Waiting
from orchestra.core.messages import ToolCall
from orchestra.journal.journal import Journal
from orchestra.journal.scope import Scope
from orchestra.tools.function import FunctionTool
from orchestra.tools.messages import ask_user


class Question(Waiting):
    def __init__(self, text: str, asker: str) -> None:
        """`asker` is the agent's path."""
        super().__init__(text)
        self.asker = asker


class Inbox:
    """The inbox, less what the journal shows was delivered."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._taken = _ids(journal, "heard")
        self.delivered = self._taken | _ids(journal, "model")
        askers = [event.data.get("asker") for event in journal.of_kind("run_ended")]
        self._asker = next(filter(None, reversed(askers)), None)

    def steering(self, known: Collection[str]) -> tuple[InboxMessage, ...]:
        """Every agent at work gets each message, so that a supervisor knows why its worker changed course."""
        messages = tuple(
            each
            for each in self._journal.inbox()
            if each.kind == "message" and each.id not in known and each.id not in self._taken
        )
        self.delivered.update(each.id for each in messages)
        return messages

    async def follow_up(self, scope: Scope) -> Heard | None:
        async def take() -> Heard | None:
            return self._take("message")

        return await scope.effect("follow_up", take)

    async def verdict(self, scope: Scope, plan: str) -> InboxMessage:
        return await self._wait(scope, Waiting(plan, approval=True), "approve", "reject")

    async def answer(self, scope: Scope, question: str) -> InboxMessage:
        """Where agents ask side by side, an answer is for the one whose question the person was shown."""
        kinds = ["answer"] if scope.path == self._asker else []
        return await self._wait(scope, Question(question, scope.path), *kinds)

    async def _wait(self, scope: Scope, waiting: Waiting, *kinds: str) -> InboxMessage:
        """The person's reply, or a message that nobody has read. Until there is one, the run parks here."""

        async def take() -> Heard:
            if heard := self._take(*kinds, most=1) or self._take("message", most=1):
                return heard
            raise waiting

        return (await scope.effect("reply", take, inputs=str(waiting))).messages[0]

    def _take(self, *kinds: str, most: int | None = None) -> Heard | None:
        new = [each for each in self._journal.inbox() if each.kind in kinds and each.id not in self.delivered]
        for each in new[:most]:
            self._taken.add(each.id)
            self.delivered.add(each.id)
        return Heard(tuple(new[:most])) if new else None


class AskUser:
    def __init__(self, people: Inbox) -> None:
        self._people = people
        self._tool = FunctionTool(ask_user)
        self.spec = self._tool.spec

    async def handle(self, calls: Sequence[ToolCall], scope: Scope) -> Sequence[Handled]:
        return [await self._ask(call, scope) for call in calls]

    async def _ask(self, call: ToolCall, scope: Scope) -> Handled:
        try:
            question = self._tool.parse(call.arguments)["question"]
        except ToolError as error:
            return error
        reply = await self._people.answer(scope, question)
        if reply.kind == "answer":
            return reply.text
        return f"Before seeing your question, the user sent this. Ask again if you need to.\n\n{reply.text}"


def unread(journal: Journal) -> set[str]:
    """The ids of the messages that no recorded step has taken in."""
    posted = {each.id for each in journal.inbox() if each.kind == "message"}
    return posted - _ids(journal, "heard") - _ids(journal, "model")


def _ids(journal: Journal, kind: str) -> set[str]:
    return {message["id"] for event in journal.of_kind(kind) for message in event.data["messages"]}
