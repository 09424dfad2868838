"""The interface between the agent loop and a model, and the kinds of provider error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol, runtime_checkable

from orchestra.core.errors import RunFailed
from orchestra.core.media import BadMedia, Media, ReadMedia
from orchestra.core.messages import Message, Reply, Usage
from orchestra.core.tool import ToolSpec


def _no_files(media: Media) -> bytes:
    raise BadMedia("The request has no files.")


@dataclass(frozen=True)
class Request:
    """One call to a model. Between compactions, `system` and `tools` stay the same and `messages` only grows."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    max_output_tokens: int = 16_000
    temperature: float | None = None
    reasoning_effort: str | None = None
    provider_options: Mapping[str, Any] = field(default_factory=dict)
    conversation: str = ""
    """Names the conversation, for prompt caches and for people playing the model."""
    read: ReadMedia = field(default=_no_files, repr=False, compare=False)
    """Returns the bytes of one of a message's `media`. They are fitted to a `Model` before it gets them."""
    redact: Callable[[str], str] = field(default=str, repr=False, compare=False)
    """Hides secrets in the text that is taken out of a document."""


@dataclass(frozen=True)
class Endpoint:
    """Everything that an adapter needs to reach one model."""

    provider: str
    name: str
    api_key: str | None = field(default=None, repr=False)
    base_url: str | None = None
    api: str | None = None
    """`responses` or `chat`, where a provider has both."""
    context_window: int | None = None


class Model(Protocol):
    """One provider's adapter. It makes a single attempt, and raises `ProviderError` when that fails."""

    async def complete(self, request: Request) -> Reply: ...

    async def close(self) -> None: ...


@runtime_checkable
class Scripted(Protocol):
    """A `Model` whose replies may have been written beforehand."""

    def takes_optional_round(self) -> bool:
        """Return whether it has replies for the optional round that would begin now."""


class AgentModel(Protocol):
    """A model as an agent uses it, with retries, fallbacks and budgets already applied."""

    @property
    def name(self) -> str:
        """The model now in use, as `provider/name`."""

    @property
    def context_window(self) -> int: ...

    async def complete(self, request: Request) -> Reply:
        """Return the model's reply.

        Raise `LimitReached` or `AgentLimitReached` if a budget is used up, and `ProviderError` if every retry
        and fallback has failed.
        """

    async def can_reply(self, calls: int, input_tokens: int) -> bool:
        """Return whether there is enough budget, and enough scripted replies, for `calls` optional calls."""


class Fault(StrEnum):
    """Why a call to a provider failed, which decides whether it is retried."""

    TRANSIENT = "transient"
    RATE_LIMIT = "rate_limit"
    QUOTA = "quota"
    AUTH = "auth"
    UNKNOWN_MODEL = "unknown_model"
    OVERFLOW = "overflow"
    NO_TOOLS = "no_tools"
    REJECTED = "rejected"


@dataclass(frozen=True)
class StatedLimits:
    """The model's size limits, in tokens, as a provider's error states them."""

    window: int | None = None
    output: int | None = None
    counts_output: bool = False
    """The output that was asked for counted against the window, so asking for less may cure it."""


class ProviderError(RunFailed):
    """A call to a model's provider failed."""

    def __init__(
        self,
        message: str,
        fault: Fault,
        *,
        retry_after: float | None = None,
        usage: Usage | None = None,
        maybe_billed: bool = False,
    ) -> None:
        """`maybe_billed` says that the provider began to answer; `usage` is what it had reported by then."""
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.usage = usage
        self.maybe_billed = maybe_billed
        self.limits = StatedLimits()
