"""The interface of a workspace's browser, and the steps that can be taken in it."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from orchestra.core.errors import ToolError
from orchestra.core.payload import Payload

Action = Literal["open", "click", "type", "select", "press", "hover", "scroll", "resize", "back", "look"]


@dataclass(frozen=True)
class BrowserStep:
    """One action in the browser."""

    action: Action
    target: str = ""
    """The address to open, or an element: its reference, its name or a CSS selector."""
    text: str = ""
    role: str = ""
    """With this, `target` is the name of an element in that role. Unlike a reference, that outlasts the page."""
    index: int = 0
    """Which of the elements with that role and name, from 0."""


@dataclass(frozen=True)
class App:
    """How to start the project's app."""

    command: str
    port: int


@dataclass(frozen=True)
class Browsed(Payload, kind="browsed"):
    """An agent took a step in the browser. A step with `app` begins a walk-through."""

    agent: str
    workspace: str
    step: BrowserStep
    app: App | None = None


@dataclass(frozen=True)
class Screen:
    """What a page shows. Its text is redacted."""

    url: str
    title: str
    outline: tuple[str, ...]
    remarks: tuple[str, ...]
    """Console errors, failed requests and dialogs since the last screen."""
    picture: bytes | None = field(repr=False)
    """A PNG file. None if the page shows a secret, which cannot be taken out of a picture."""


@dataclass(frozen=True)
class Download:
    """A server's answer, not redacted."""

    url: str
    """The address after any redirects."""
    status: int
    content_type: str
    body: bytes = field(repr=False)
    is_cut: bool = False


class AppDidNotStart(ToolError):
    """The app's command ended, or never opened its port."""


class PortTaken(ToolError):
    """The app was not started, since another program listens on its port."""


class Browser(Protocol):
    """One page in Chromium, on a sandbox's network. Whatever fails is a `ToolError`."""

    async def serve(self, app: App) -> None:
        """Start the app, in place of any that was started for that port, and wait until it listens."""

    async def is_listening(self, port: int) -> bool: ...

    async def reset(self, *, moment: float | None = None) -> None:
        """Forget the page and its cookies.

        With a `moment`, later pages have that date, fixed random numbers and no animations.
        """

    async def take(self, step: BrowserStep) -> BrowserStep:
        """Take a step, and return it in the form that can be taken again in another browser."""

    async def look(self, *, whole_page: bool = False) -> Screen: ...
