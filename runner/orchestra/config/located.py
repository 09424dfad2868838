"""Dicts and lists that remember the file and line of each entry, through merges and references."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.core.errors import Problem, UsageError

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 50
MAX_VALUES = 100_000

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Location:
    """Where a value was written: a file and line, or a flag."""

    file: str
    line: int | None = None
    trusted: bool = False
    """Whether the user, or Orchestra itself, wrote it rather than a repository."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def at(self, line: int | None) -> "Location":
        """Return the same file at another line."""
        return replace(self, line=line)

    def problem(self, cause: str, remedy: str) -> Problem:
        return Problem(cause, remedy, self.file, self.line)


class Map(dict[str, Any]):
    """A mapping that knows its own location, and that of each key."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.places: dict[str, Location] = {}

    def put(self, key: str, value: Any, location: Location) -> None:
        self[key], self.places[key] = value, location

    def without(self, *keys: str) -> "Map":
        """Return a shallow copy without these keys."""
        rest = Map(self.location)
        for key, value in self.items():
            if key not in keys:
                rest.put(key, value, self.places[key])
        return rest


class Seq(list[Any]):
    """A list that knows the location of each item."""

    def __init__(self) -> None:
        self.places: list[Location] = []

    def put(self, value: Any, location: Location) -> None:
        self.append(value)
        self.places.append(location)


@dataclass
class Findings:
    """The problems and warnings found so far, collected so that the user sees them all at once."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def error(self, location: Location, cause: str, remedy: str) -> None:
        self.problems.append(location.problem(cause, remedy))

    def warn(self, location: Location, text: str) -> None:
        if (warning := f"{location}: {text}") not in self.warnings:
            self.warnings.append(warning)

    def raise_problems(self) -> None:
        """Raise `UsageError` with the problems in order of file and line, if there are any."""
        if self.problems:
            unique = dict.fromkeys(self.problems)
            raise UsageError(*sorted(unique, key=lambda problem: (problem.file, problem.line or 0)))


def placed(value: Any, location: Location) -> Any:
    """Turn plain data into `Map` and `Seq` values that all have the same location."""
    if isinstance(value, Mapping):
        settings = Map(location)
        for key, item in value.items():
            settings.put(key, placed(item, location), location)
        return settings
    if isinstance(value, list | tuple):
        items = Seq()
        for item in value:
            items.put(placed(item, location), location)
        return items
    return value


def plain(value: Any) -> Any:
    """Turn located data into plain dicts, lists and floats."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, float) else value


def locate(root: Map, path: Iterable[str | int]) -> Location:
    """Return the location of the deepest part of `path` that exists."""
    node: Any = root
    location = root.location
    for step in path:
        in_map = isinstance(node, Map) and step in node
        if not (in_map or (isinstance(node, Seq) and isinstance(step, int) and step < len(node))):
            break
        node, location = node[step], node.places[step]
    return location


def decode(data: bytes, location: Location) -> str:
    """Return a file's text with Unix line endings. Raises `UsageError` if it is too large or not UTF-8."""
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(location.problem("The file is larger than 1 MiB.", "Shorten or split it."))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(location.at(line).problem("This is not UTF-8 text.", "Save it as UTF-8.")) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
