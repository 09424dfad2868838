"""The whiteboard: an append-only list of posts by topic, read from the journal's `posted` events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from orchestra.agents.control_tools import Handled
from orchestra.core.effects import Posted, Remembered
from orchestra.core.errors import ToolError
from orchestra.core.events import Event
from orchestra.core.messages import ToolCall
from orchestra.core.notes import WarningNote
from orchestra.core.secrets import Redactor
from orchestra.core.text import encodable
from orchestra.journal.journal import Journal
from orchestra.journal.scope import Scope
from orchestra.tools.function import FunctionTool
from orchestra.tools.messages import post_message, read_messages

MAX_TOPIC_LENGTH = 100
MAX_MESSAGE_LENGTH = 20_000
EVERY_TOPIC = "*"


@dataclass(frozen=True)
class Post:
    """A message on the whiteboard."""

    number: int
    """Its position on the whole board, from 1."""
    agent: str
    topic: str
    text: str


def posts(journal: Journal, topic: str | None = None) -> list[Post]:
    """Return the posts on one topic or on all, oldest first."""
    board = (_post(number, event) for number, event in enumerate(journal.of_kind(Posted.kind), 1))
    return [post for post in board if _covers(topic or EVERY_TOPIC, post)]


def subscribe(journal: Journal, subscribers: Mapping[str, Callable[[Post], object]]) -> None:
    """Call each subscriber with every new post on its topic, once the post is recorded."""

    def notify(event: Event) -> None:
        if not isinstance(event.payload, Posted):
            return
        new = _post(len(journal.of_kind(Posted.kind)), event)
        for topic, subscriber in subscribers.items():
            try:
                if _covers(topic, new):
                    subscriber(new)
            except Exception as error:
                journal.note(WarningNote(f"The subscriber to `{topic}` failed: {error!r}"))

    journal.listeners.append(notify)


def draft(topic: str, text: str, redact: Redactor) -> Posted:
    """Return a validated, redacted message for `publish`. Raises `ToolError`."""
    if not topic.strip() or len(topic) > MAX_TOPIC_LENGTH:
        raise ToolError(f"A topic has from 1 to {MAX_TOPIC_LENGTH} characters.")
    if not text.strip() or len(text) > MAX_MESSAGE_LENGTH:
        raise ToolError(f"A message has from 1 to {MAX_MESSAGE_LENGTH:,} characters.")
    return Posted(*(encodable(redact(part)) for part in (topic.strip(), text)))


async def publish(scope: Scope, message: Posted) -> None:
    """Record a message on the whiteboard."""

    async def post() -> Posted:
        return message

    await scope.effect("post", post, inputs=message)


TOOLS: dict[str, Callable[..., None]] = {"post_message": post_message, "read_messages": read_messages}


class WhiteboardTool:
    """Answers calls of `post_message` or `read_messages`."""

    def __init__(self, name: str, redact: Redactor, output_limit: int) -> None:
        self._redact = redact
        self._output_limit = output_limit
        self._tool = FunctionTool(TOOLS[name])
        self.spec = self._tool.spec

    async def handle(self, calls: Sequence[ToolCall], scope: Scope) -> Sequence[Handled]:
        return [await self._use(call, scope) for call in calls]

    async def _use(self, call: ToolCall, scope: Scope) -> Handled:
        try:
            arguments = self._tool.parse(call.arguments)
            if call.name == "post_message":
                await publish(scope, draft(**arguments, redact=self._redact))
                return "Posted."
        except ToolError as error:
            return error

        async def read() -> Remembered:
            return Remembered(self._page(scope.journal, **arguments))

        return str((await scope.effect("read_messages", read, inputs=arguments)).value)

    def _page(self, journal: Journal, topic: str | None, after: int) -> str:
        page: list[str] = []
        room = self._output_limit
        for post in posts(journal, topic):
            if post.number <= after:
                continue
            entry = f"#{post.number} [{post.topic}] {post.agent}: {post.text}"
            room -= len(entry) + 2
            if page and room < 0:
                page.append(f"[There are more. Read on with after={post.number - 1}.]")
                break
            page.append(entry)
        topics = ", ".join(dict.fromkeys(post.topic for post in posts(journal)))
        return "\n\n".join(page) or "No messages." + (f" The board's topics: {topics}" if topics else "")


def _post(number: int, event: Event) -> Post:
    posted = Posted.of(event)
    return Post(number, event.agent, posted.topic, posted.text)


def _covers(topic: str, post: Post) -> bool:
    return topic.strip().casefold() in (EVERY_TOPIC, post.topic.casefold())
