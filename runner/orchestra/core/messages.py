"""The messages of a conversation, in a form that is the same for every provider."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from orchestra.core.media import Media

MAX_MESSAGE_LENGTH = 200_000
"""The most characters that a person can send to a run at once."""


class Stop(StrEnum):
    """Why a reply ended. Only the calls of a reply that ended with `TOOLS` are ever run."""

    DONE = "done"
    TOOLS = "tools"
    CUT = "cut"
    REFUSED = "refused"
    PAUSED = "paused"
    BAD_CALL = "bad_call"


@dataclass(frozen=True)
class Usage:
    """Tokens of one or more calls. `input` includes both cache counts; `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.reasoning + other.reasoning,
        )

    @property
    def total(self) -> int:
        return self.input + self.output


@dataclass(frozen=True)
class UserMessage:
    """Text that is sent to the model: a task, a person's message or a notice from the runner."""

    text: str
    media: tuple[Media, ...] = ()


@dataclass(frozen=True)
class ToolCall:
    """A model's request to call a tool."""

    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    """What a tool call returned, or its error."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    media: tuple[Media, ...] = ()


@dataclass(frozen=True)
class Reply:
    """One turn of a model."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = Stop.DONE
    stop_detail: str = ""
    model: str = ""
    """The author, as `provider/name`."""
    raw: dict[str, Any] = field(default_factory=dict)
    """The provider's own blocks, signed reasoning included, as JSON. Only their author gets them back."""
    usage: Usage | None = None
    """None where the provider reported no figures."""
    cost_usd: float | None = None
    """None where the price is unknown."""


Message = UserMessage | Reply | ToolResult
