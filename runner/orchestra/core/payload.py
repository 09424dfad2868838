"""The base class of everything that an event can record."""

from collections.abc import Iterable
from typing import ClassVar, Protocol, Self


class _Event(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def payload(self) -> object: ...


class Payload:
    """The typed form of an event's `data`. Each subclass is a frozen dataclass that names its event kind.

    The fields are a stored format: never rename one, and give a new one a default.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, *, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind

    @classmethod
    def of(cls, event: _Event) -> Self:
        """Return the payload of an event that is known to be of this class."""
        if not isinstance(event.payload, cls):
            raise TypeError(f"A `{event.kind}` event holds no {cls.__name__}")
        return event.payload

    @classmethod
    def all_in(cls, events: Iterable[_Event]) -> list[Self]:
        """Return the payloads of this class among `events`, in order. No other kind is decoded."""
        payloads = (event.payload for event in events if event.kind == cls.kind)
        return [payload for payload in payloads if isinstance(payload, cls)]
