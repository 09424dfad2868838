"""A request as a script sees it, whichever wire format brought it."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict
    id: str | None = None


@dataclass(frozen=True)
class Said:
    """One message. Its role is `user`, `assistant` or `tool`; a tool's result has the tool's `name`."""

    role: str
    text: str = ""
    calls: tuple = ()
    name: str = ""
    is_error: bool = False
    """Only Anthropic and Gemini have a field for it."""
    files: tuple = ()
    """Its pictures and PDFs, each a `File`."""


@dataclass
class Asked:
    api: str
    """`anthropic`, `responses`, `chat` or `gemini`."""
    path: str
    headers: dict
    raw: bytes = field(repr=False)
    body: dict = field(repr=False)
    model: str = ""
    system: str = ""
    tools: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    max_output_tokens: int | None = None
    stream: bool = False
    prefix: str = ""
    """A digest of everything that an Anthropic signature covers."""
    declared: dict = field(default_factory=dict, repr=False)
    """On Responses, each tool's definition by its name, with its `namespace` if it has one."""

    @property
    def is_count(self):
        return self.path.partition("?")[0].endswith("/count_tokens")

    @property
    def step(self):
        """How many replies this conversation already holds."""
        return sum(each.role == "assistant" for each in self.messages)

    @property
    def is_review(self):
        return self.system.startswith("You are `auto-review`")

    @property
    def task(self):
        return self.messages[0].text

    @property
    def last(self):
        return self.messages[-1]

    @property
    def results(self):
        return [each for each in self.messages if each.role == "tool"]

    @property
    def files(self):
        return [file for each in self.messages for file in each.files]

    @property
    def text(self):
        """The system prompt and every message's text."""
        return "\n".join([self.system, *(each.text for each in self.messages)])

    @property
    def tokens(self):
        """Four characters make a token."""
        calls = [[each.name, each.arguments] for said in self.messages for each in said.calls]
        seen = sum(file.tokens for file in self.files)
        return (
            seen
            + (
                len(self.text)
                + len(json.dumps([self.body.get("tools") or list(self.declared.values()), calls]))
            )
            // 4
        )
