"""Converts our dataclasses to JSON and back."""

import json
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


def to_json(value: object, *, indent: int | None = None) -> str:
    """Return `value` as JSON text. Dataclasses become objects, and frozen sets become sorted lists."""
    separators = None if indent else (",", ":")
    return json.dumps(value, default=_plain, indent=indent, separators=separators)


def to_data(value: object) -> Any:
    """Return `value` as the plain dicts and lists that its JSON would load as."""
    return json.loads(to_json(value))


def from_data(kind: type[T], data: object) -> T:
    """Build a value of type `kind` from plain data. Raise `ValueError` if the data does not fit."""
    return cast(T, _adapter(cast(Any, kind)).validate_python(data))


def _plain(value: Any) -> object:
    if isinstance(value, frozenset):
        return sorted(value)
    return {field.name: getattr(value, field.name) for field in fields(value)}


@cache
def _adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
