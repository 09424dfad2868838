"""Reads YAML and JSON into located data, with limits on size and nesting. Neither reader builds objects.

YAML is built here from PyYAML's parser events. ruamel.yaml's round-trip loader also keeps line numbers, but
it is about ten times slower, reads `007` as 7 and `3.10` as 3.1, stops at the first duplicate key and does
not limit aliases, so nearly all of this module would still be needed.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Self

import yaml

from orchestra.config.located import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES, Findings, Location, Map, Seq
from orchestra.core.errors import UsageError
from orchestra.core.text import encodable

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,30}")
_FLOAT = re.compile(r"-?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?|-?[0-9][eE][-+]?[0-9]{1,2}")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s\[\]{},:"]+')
_COMMAND_LIST = re.compile(r"( *(?:setup|checks|known_failures): +)\[(.{,2000}?)\] *(?: #.*)?")
_COMMAND = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^][]*\]|[^][,"'])+""")


class _Decimal(float):
    """A float that remembers how it was typed, so that a text setting keeps `3.10`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __str__(self) -> str:
        return self.text


def scalar(text: str) -> Any:
    """Return the value of an unquoted scalar. `no`, `007` and `1:30` stay text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return _Decimal(text) if _FLOAT.fullmatch(text) else text


def read_settings(text: str, location: Location, findings: Findings) -> Map:
    """Read a YAML or JSON mapping: a whole file, or the part of one that starts at `location`."""
    read = read_json if location.file.lower().endswith(".json") else read_yaml
    if read is read_json and not text.strip():
        raise UsageError(location.problem("This file is empty.", "Restore it, or delete it."))
    value = read(text, location, findings)
    if value is None:
        return Map(location)
    if not isinstance(value, Map):
        example = "Write keys and values, such as `max_steps: 50`."
        raise UsageError(location.at(location.line or 1).problem("These are not settings.", example))
    return value


def read_yaml(text: str, location: Location, findings: Findings, repairs: int = 10) -> Any:
    """Read one YAML document, or raise `UsageError`.

    Up to `repairs` lists of commands are quoted first if needed.
    """
    first = location.line or 1
    try:
        return _YamlReader(text, location, findings).document()
    except yaml.MarkedYAMLError as error:
        if repairs and error.context_mark and (repaired := _quote_commands(text, error.context_mark.line)):
            return read_yaml(repaired, location, findings, repairs - 1)
        opened = error.context_mark if "scanning" in (error.context or "") else None
        mark = opened or error.problem_mark
        lines = text.rstrip().split("\n")
        number = min(mark.line if mark else 0, len(lines) - 1)
        problem = f"This is not valid YAML: {error.problem}.", _yaml_remedy(lines, number)
        raise UsageError(location.at(first + number).problem(*problem)) from error
    except (yaml.YAMLError, UnicodeError) as error:
        cause = "This holds a control character, which YAML forbids."
        raise UsageError(location.problem(cause, "Remove it, and save the file as UTF-8.")) from error


def _yaml_remedy(lines: list[str], number: int) -> str:
    if lines[number].startswith("```"):
        return "Remove the code fence."
    if re.match(r" *\t", lines[number]):
        return "Indent with spaces, not tabs."
    if any(":\u00a0" in line for line in lines[max(number - 1, 0) : number + 1]):
        return "Retype the space after the colon, here or on the line above: it is a no-break space."
    return "Check the indentation, and put quotes around text that holds `: ` or starts with a symbol."


def _quote_commands(text: str, number: int) -> str | None:
    """Return the text with the commands on one line quoted, or None if it has no list of them.

    People write `setup: [pip install -e ".[test]"]`, whose inner brackets YAML does not allow.
    """
    lines = text.split("\n")
    match = _COMMAND_LIST.fullmatch(lines[number]) if number < len(lines) else None
    if not match or _COMMAND.sub("", match[2]).strip(", "):
        return None
    commands = (command.strip() for command in _COMMAND.findall(match[2]))
    quoted = (
        command if command[0] in "\"'" else json.dumps(command, ensure_ascii=False)
        for command in commands
        if command
    )
    lines[number] = f"{match[1]}[{', '.join(quoted)}]"
    return "\n".join(lines)


def read_json(text: str, location: Location, findings: Findings) -> Any:
    """Read a JSON document, or raise `UsageError`. `json` validates it, and a second pass finds the lines."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        remedy = "JSON takes double quotes, and no comments or trailing commas."
        here = location.at(error.lineno)
        raise UsageError(here.problem(f"This is not valid JSON: {error.msg}.", remedy)) from error
    except RecursionError as error:
        raise _too_deep(location) from error
    except ValueError as error:
        raise UsageError(location.problem("A number here is too long.", "Put it in quotes.")) from error
    tokens = _json_tokens(text, location)
    return _json_value(*next(tokens), tokens, findings, 0)


def _json_tokens(text: str, location: Location) -> Iterator[tuple[str, Location]]:
    line, here = 1, location.at(1)
    for match in _JSON_TOKEN.finditer(text):
        if match[0] == "\n":
            line += 1
        else:
            here = here if here.line == line else location.at(line)
            yield match[0], here


def _json_value(
    token: str, location: Location, tokens: Iterator[tuple[str, Location]], findings: Findings, depth: int
) -> Any:
    if token not in ("[", "{"):
        value = json.loads(token, parse_float=_Decimal)
        return encodable(value) if isinstance(value, str) else value
    if depth >= MAX_DEPTH:
        raise _too_deep(location)
    result = Seq() if token == "[" else Map(location)
    for token, location in tokens:
        if token in ("]", "}"):
            break
        item = _json_value(token, location, tokens, findings, depth + 1)
        if isinstance(result, Seq):
            result.put(item, location)
        else:
            put_once(
                result, item, _json_value(*next(tokens), tokens, findings, depth + 1), location, findings
            )
    return result


def put_once(settings: Map, key: str, value: Any, location: Location, findings: Findings) -> None:
    """Set a key, or report that it is set already."""
    if key in settings:
        findings.error(location, f"`{key}` is already set, on line {settings.places[key].line}.", "Keep one.")
    else:
        settings.put(key, value, location)


def _too_deep(location: Location) -> UsageError:
    return UsageError(location.problem(f"This is nested more than {MAX_DEPTH} deep.", "Flatten it."))


class _YamlReader:
    """Builds located data from parser events, counting what aliases expand to."""

    def __init__(self, text: str, location: Location, findings: Findings) -> None:
        self._events = yaml.parse(text, Loader=_LOADER)
        self._place = location
        self._findings = findings
        self._anchors: dict[str, Any] = {}
        self._values = 0
        self._characters = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, 0)
                if found is not None and value is not None:
                    remedy = "Remove the `---` above it, or move it to a file of its own."
                    raise UsageError(self._where(event).problem("A second document starts here.", remedy))
                found = value if found is None else found
        return found

    def _where(self, event: Any) -> Location:
        return self._place.at((self._place.line or 1) + event.start_mark.line)

    def _value(self, event: Any, depth: int) -> Any:
        location = self._where(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"`*{event.anchor}` names no anchor that ends before it."
                raise UsageError(location.problem(cause, "If it is text, put quotes around it."))
            self._count_copy(self._anchors[event.anchor], location, depth)
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            remedy = "If it is text that starts with `!`, put quotes around it."
            raise UsageError(location.problem("YAML tags are not supported.", remedy))
        self._count(location, depth)
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Seq()
            for item in self._until_end():
                value.put(self._value(item, depth + 1), self._where(item))
        else:
            value = self._mapping(location, depth)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, location: Location, depth: int) -> Map:
        settings, bases = Map(location), []
        for key in self._until_end():
            if not isinstance(key, yaml.ScalarEvent):
                remedy = "If it is text that starts with a brace, put quotes around it."
                raise UsageError(self._where(key).problem("A key here is not a name.", remedy))
            value = self._value(next(self._events), depth + 1)
            merged = value if isinstance(value, Seq) else [value]
            if key.value == "<<" and not key.style and all(isinstance(base, Map) for base in merged):
                bases += merged
            else:
                put_once(settings, key.value, value, self._where(key), self._findings)
        for base in bases:
            for name, value in base.items():
                if name not in settings:
                    settings.put(name, value, base.places[name])
        return settings

    def _count_copy(self, value: Any, location: Location, depth: int) -> None:
        self._characters += len(value) if isinstance(value, str) else 0
        self._count(location, depth)
        if isinstance(value, Map | Seq):
            for item in (*value, *value.values()) if isinstance(value, Map) else value:
                self._count_copy(item, location, depth + 1)

    def _count(self, location: Location, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise _too_deep(location)
        if self._values > MAX_VALUES or self._characters > 4 * MAX_FILE_BYTES:
            cause = f"With its aliases spelt out, this is over {MAX_VALUES:,} values or 4 MiB."
            raise UsageError(location.problem(cause, "Use fewer aliases, or split the file."))
