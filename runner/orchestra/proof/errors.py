"""Records why a test failed, in a form by which two runs can be compared."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from orchestra.core.text import one_line

MissingKind = Literal["program", "module", "network", "service", "locale"]

MAX_TRACE = 20_000
_LACKS: tuple[tuple[MissingKind, str], ...] = (
    ("module", r"No module named '([\w.]+)'"),
    ("module", r"Cannot find (?:module|package) '([@\w][\w@/.-]*)'"),
    ("program", r"([\w.+-]{1,80}): (?:command )?not found"),
    ("program", r'exec: "([\w.+-]+)": executable file not found'),
    ("program", r"spawn(?:Sync)? ([\w.+-]+) ENOENT"),
    ("locale", r"unsupported locale setting()"),
    (
        "network",
        r"(?:gaierror|failure in name resolution|Name or service not known|Network is unreachable|ProxyError"
        r"|Tunnel connection failed|urlopen error|Could not resolve host|ENOTFOUND|EAI_AGAIN|ENETUNREACH"
        r"|no such host|proxyconnect|dial (?:tcp|udp)|No route to host|(?i:blocked|refused) by the sandbox)()",
    ),
    ("service", r"(?:Connection ?[Rr]efused|ECONNREFUSED|could not connect to server)()"),
)
_NOT_STARTED = re.compile(r"No such file or directory: '([\w.+-]+)'")
_VARIES = re.compile(
    r"0x[0-9a-f]{4,}|/(?:tmp|var/folders)/[^\s'\"]*|\d+(?:\.\d+)? ?m?s\b|(?<=\w):\d+(?::\d+)?"
)


@dataclass(frozen=True)
class Error:
    """The cause of one test's failure."""

    text: str = ""
    """The first line of the failure's message."""
    lack: MissingKind | None = None
    """What the test could not find or reach, if that is why it failed."""
    name: str = ""
    """The missing program or module."""

    @classmethod
    def of(cls, message: str, trace: str = "", root: str = "") -> "Error":
        """Build one from a failure's message and stack trace. `root`, the clone's path, is taken out of it."""
        message = message[:MAX_TRACE].replace(root, ".") if root else message[:MAX_TRACE]
        text = one_line(next((line for line in message.splitlines() if line.strip()), ""), 200)
        if (program := _NOT_STARTED.search(message)) and "subprocess" in trace:
            return cls(text, "program", program[1])
        for lack, pattern in _LACKS:
            if found := re.search(pattern, message):
                return cls(text, lack, found[1])
        return cls(text)

    @property
    def signature(self) -> str:
        """The text without what differs from run to run: addresses, temporary paths, times and line numbers."""
        return _VARIES.sub("", self.text)

    @property
    def kind(self) -> str:
        """The first word, which is usually the exception's class."""
        return re.split(r"[: ]", self.text, maxsplit=1)[0]

    def explained_by(self, other: "Error") -> "Error":
        """Return this error with what the same failure was seen to lack in another run."""
        same = not self.lack and self.kind == other.kind
        return replace(self, lack=other.lack, name=other.name) if same else self


def with_lacks(errors: Mapping[str, Error], notes: str) -> dict[str, Error]:
    """Return the errors with what `hooks/lacks.py` saw the failing tests look for and not find."""
    found = dict(errors)
    for line in notes.splitlines():
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            test, lack, name = json.loads(line)
            if lack in ("program", "network") and re.fullmatch(r"[\w.+-]{0,80}", name):
                found[test] = found[test].explained_by(replace(found[test], lack=lack, name=name))
    return found
