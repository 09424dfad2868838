"""Settings as plain data that remembers where each key was written, through merges and references."""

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
    file: str
    line: int | None = None
    trusted: bool = False
    """Whether the user, or Orchestra itself, wrote it rather than a repository."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def at(self, line: int | None) -> "Location":
        return replace(self, line=line)

    def problem(self, cause: str, remedy: str) -> Problem:
        return Problem(cause, remedy, self.file, self.line)


class Map(dict[str, Any]):
    def __init__(self, place: Location) -> None:
        self.place = place
        self.places: dict[str, Location] = {}

    def put(self, key: str, value: Any, place: Location) -> None:
        self[key], self.places[key] = value, place

    def without(self, *keys: str) -> "Map":
        rest = Map(self.place)
        for key, value in self.items():
            if key not in keys:
                rest.put(key, value, self.places[key])
        return rest


class Seq(list[Any]):
    def __init__(self) -> None:
        self.places: list[Location] = []

    def put(self, value: Any, place: Location) -> None:
        self.append(value)
        self.places.append(place)


@dataclass
class Findings:
    """Everything wrong, gathered so that the user hears it all at once."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def error(self, place: Location, cause: str, remedy: str) -> None:
        self.problems.append(place.problem(cause, remedy))

    def warn(self, place: Location, text: str) -> None:
        if (warning := f"{place}: {text}") not in self.warnings:
            self.warnings.append(warning)

    def raise_problems(self) -> None:
        if self.problems:
            unique = dict.fromkeys(self.problems)
            raise UsageError(*sorted(unique, key=lambda problem: (problem.file, problem.line or 0)))


def placed(value: Any, place: Location) -> Any:
    """Data that came from no file, all of it put down to one place."""
    if isinstance(value, Mapping):
        settings = Map(place)
        for key, item in value.items():
            settings.put(key, placed(item, place), place)
        return settings
    if isinstance(value, list | tuple):
        items = Seq()
        for item in value:
            items.put(placed(item, place), place)
        return items
    return value


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return float(value) if isinstance(value, float) else value


def locate(root: Map, path: Iterable[str | int]) -> Location:
    """Where the deepest part of `path` that exists was written."""
    node: Any = root
    place = root.place
    for step in path:
        in_map = isinstance(node, Map) and step in node
        if not (in_map or (isinstance(node, Seq) and isinstance(step, int) and step < len(node))):
            break
        node, place = node[step], node.places[step]
    return place


def decode(data: bytes, place: Location) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(place.problem("The file is larger than 1 MiB.", "Shorten or split it."))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(place.at(line).problem("This is not UTF-8 text.", "Save it as UTF-8.")) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
