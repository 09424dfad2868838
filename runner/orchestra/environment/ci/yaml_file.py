"""Reads a repository's YAML, within limits. Numbers stay text, so that `3.10` is not 3.1."""

from collections.abc import Iterator
from typing import Any

import yaml

from orchestra.environment.project import Project, items

MAX_DEPTH = 40
MAX_SIZE = 2 * 2**20
"""About how many characters a file may hold once its aliases are spelt out."""
_VALUE_SIZE = 20
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


class Reference(list[Any]):
    """GitLab's `!reference [job, key]`."""


def read_yaml(project: Project, path: str) -> dict[str, Any]:
    """Return the mapping in a file's last document, or an empty one if it cannot be read."""
    return project.parse(path, _loads)


def text_of(value: object) -> str:
    """Return a scalar as a CI service would give it to a command. Anything else is empty."""
    return str(value).lower() if isinstance(value, bool) else value if isinstance(value, str) else ""


def _loads(text: str) -> object:
    try:
        return _Reader(text).last_document()
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error


class _Reader:
    """Builds data from parser events, since PyYAML's loaders limit neither nesting nor aliases."""

    def __init__(self, text: str) -> None:
        self._events = yaml.parse(text, Loader=_LOADER)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        """Each anchor's value, size and height."""
        self._size = 0
        self._deepest = 0

    def last_document(self) -> object:
        found = [self._value(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)]
        return next((document for document in reversed(found) if document is not None), None)

    def _value(self, event: Any, depth: int) -> Any:
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f"*{event.anchor} names no anchor")
            value, size, height = self._anchors[event.anchor]
            self._count(size, depth + height)
            return value
        size_before, deepest_before, self._deepest = self._size, self._deepest, depth
        self._count(_VALUE_SIZE + len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _WORDS.get(event.value.lower(), event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Reference() if event.tag == "!reference" else []
            value.extend(self._value(item, depth + 1) for item in self._until_end())
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._until_end():
            key, value = text_of(self._value(event, depth + 1)), self._value(next(self._events), depth + 1)
            if key != "<<":
                own[key] = value
                continue
            for base in reversed(items(value)):
                merged |= base if isinstance(base, dict) else {}
        return merged | own

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        if self._size > MAX_SIZE:
            raise ValueError("it is over 2 MiB with its aliases spelt out")
