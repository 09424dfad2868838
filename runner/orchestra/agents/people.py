"""Messages from people: steering, answers, approvals and follow-ups."""

from collections.abc import Collection, Sequence

from orchestra.agents.controls import Handled
from orchestra.core.effects import Heard, InboxMessage
from orchestra.core.errors import ToolError, Waiting
from orchestra.core.messages import ToolCall
from orchestra.journal.journal import Journal
from orchestra.journal.scope import Scope
from orchestra.tools.function import FunctionTool


class People:
    """The inbox, less what the journal shows was delivered."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._taken = _ids(journal, "heard")
        self.delivered = self._taken | _ids(journal, "model")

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

    async def wait(self, scope: Scope, question: str, *kinds: str) -> InboxMessage:
        """The person's reply. Until there is one, the run parks here."""

        async def take() -> Heard:
            if heard := self._take(*kinds, most=1):
                return heard
            raise Waiting(question, approval="approve" in kinds)

        return (await scope.effect("reply", take, inputs=question)).messages[0]

    def _take(self, *kinds: str, most: int | None = None) -> Heard | None:
        new = [each for each in self._journal.inbox() if each.kind in kinds and each.id not in self.delivered]
        for each in new[:most]:
            self._taken.add(each.id)
            self.delivered.add(each.id)
        return Heard(tuple(new[:most])) if new else None


def ask_user(question: str) -> None:
    """Ask the user something that you cannot find out or reasonably decide. The run stops until they answer."""


class AskUser:
    def __init__(self, people: People) -> None:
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
        return (await self._people.wait(scope, question, "answer")).text


def _ids(journal: Journal, kind: str) -> set[str]:
    return {message["id"] for event in journal.of_kind(kind) for message in event.data["messages"]}
