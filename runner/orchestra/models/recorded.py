"""A model that gives replies which were written down beforehand."""

from collections import deque
from collections.abc import Iterable, Mapping

from orchestra.core.effects import ModelCalled
from orchestra.core.events import Event
from orchestra.core.messages import Reply
from orchestra.core.model import Fault, ProviderError, Request


def replies_of(events: Iterable[Event]) -> dict[str, list[Reply]]:
    """Return a run's replies, as `RecordedModel` takes them."""
    replies: dict[str, list[Reply]] = {}
    for event in events:
        if event.kind == ModelCalled.kind:
            replies.setdefault(event.path, []).append(ModelCalled.of(event).reply)
    return replies


class RecordedModel:
    def __init__(self, replies: Mapping[str, Iterable[Reply]], optional_rounds: int = 0) -> None:
        """Take `replies` by the agent's path, such as `lead#1/coder#1`, and how many optional rounds they cover."""
        self._optional_rounds = optional_rounds
        self._replies = {path: deque(agent_replies) for path, agent_replies in replies.items()}

    async def complete(self, request: Request) -> Reply:
        path = request.conversation.partition("/")[2]
        if not self._replies.get(path):
            raise ProviderError(f"The recording has no more replies for {path}.", Fault.QUOTA)
        return self._replies[path].popleft()

    def takes_optional_round(self) -> bool:
        self._optional_rounds -= 1
        return self._optional_rounds >= 0

    async def close(self) -> None:
        """There is nothing to release."""
