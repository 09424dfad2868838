"""The format in which a person types a model's reply."""

import json
import re
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from orchestra.core.messages import Reply, Stop, ToolCall
from orchestra.core.text import suggest
from orchestra.core.tool import ToolSpec

HELP = """\
You are the model. Write any text, then any tool calls, then a line with only a full stop:

    I will look first.
    @shell git log -3
    @read_file {"path": "a.py", "limit": 20}
    @write_file
    path: b.py
    content: <<END
    print("any lines, kept as they are")
    END
    .

After the tool's name may come its first argument, or a JSON object. Other arguments follow as
`name: value`. Put a backslash before a line of text that starts with @ or is a full stop.
End the turn with `@finish your summary` and, on the next line, `outcome: done` (or answered,
not_needed, partial, blocked).
End of input (Ctrl-D) parks the run, so that you can resume it."""

_CALL = re.compile(r"@([\w.-]+):?\s*(.*)")
_ARGUMENT = re.compile(r"([\w.-]+)\s*[:=]\s*(.*)")
_BLOCK = re.compile(r"<<\s*['\"]?(\w+)['\"]?")


class Typo(Exception):
    """A reply cannot be read; the text says why."""


class ReplyReader:
    """Takes a reply line by line. It reads to the end even after a typo, so that the next starts clean."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._text: list[str] = []
        self._calls: list[ToolCall] = []
        self._block: tuple[str, str, list[str]] | None = None
        self._typos: list[str] = []
        self._unchecked: set[str] = set()
        self.lines_read = 0

    def feed(self, line: str) -> bool:
        """Take one line, and return whether the reply is now whole."""
        self.lines_read += 1
        if not self._block and line.strip() == ".":
            return True
        try:
            self._read(line)
        except Typo as typo:
            self._typos.append(f"Line {self.lines_read}: {typo}")
        return False

    def reply(self) -> Reply:
        text = "\n".join(self._text).strip()
        lacking = [
            f"`{call.name}` needs the argument `{name}`."
            for call in self._calls
            if call.name in self._tools and call.id not in self._unchecked
            for name in self._tools[call.name].parameters.get("required", ())
            if name not in call.arguments and (call.name, name) != ("finish", "outcome")
        ]
        if problems := self._typos or lacking:
            raise Typo("\n".join(problems))
        if not text and not self._calls:
            raise Typo("The reply is empty.")
        return Reply(text, tuple(self._calls), Stop.TOOLS if self._calls else Stop.DONE)

    def _read(self, line: str) -> None:
        if self._block:
            name, end, lines = self._block
            if line.strip() != end:
                lines.append(f"{line}\n")
                return
            self._block = None
            self._set(name, "".join(lines))
        elif call := _CALL.fullmatch(line.strip()):
            self._begin_call(*call.groups())
        elif not self._calls:
            self._text.append(re.sub(r"^(\s*)\\(?=[@.])", r"\1", line))
        elif argument := _ARGUMENT.fullmatch(line.strip()):
            self._begin_argument(*argument.groups())
        elif line.strip():
            raise Typo("After a call comes `name: value`, another call, or a full stop. Text goes first.")

    def _begin_call(self, name: str, rest: str) -> None:
        self._calls.append(ToolCall(f"call_{uuid4().hex[:12]}", name, {}))
        if re.match(r'\{\s*["}]', rest):
            # As from any model: the tool checks the arguments, and may know them by other names.
            self._calls[-1].arguments.update(_json(rest))
            self._unchecked.add(self._calls[-1].id)
        elif rest:
            self._begin_argument(next(iter(self._properties()), "value"), rest)
        if name not in self._tools:
            raise Typo(f"There is no tool `{name}`. {suggest(name, self._tools)}")

    def _begin_argument(self, name: str, value: str) -> None:
        if block := _BLOCK.fullmatch(value):
            self._block = name, block[1], []
        else:
            self._set(name, value)

    def _set(self, name: str, value: str) -> None:
        kind = self._schema(name).get("type", "string")
        arguments = self._calls[-1].arguments
        if name in arguments:
            raise Typo(f"`{name}` is given twice.")
        arguments[name] = value if "string" in kind else _json(value)

    def _schema(self, argument: str) -> dict[str, Any]:
        known = self._properties()
        if known and argument not in known:
            raise Typo(f"`{self._calls[-1].name}` has no argument `{argument}`. {suggest(argument, known)}")
        schema = known.get(argument)
        return schema if isinstance(schema, dict) else {}

    def _properties(self) -> dict[str, Any]:
        tool = self._tools.get(self._calls[-1].name)
        return dict(tool.parameters.get("properties", {})) if tool else {}


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Typo(f"This value must be JSON: {error}.") from error
