"""Converts messages to the rows of an inbox and back. A message's files take a second row."""

import json
from collections.abc import Iterable

from orchestra.core.codec import from_data, to_json
from orchestra.core.effects import InboxMessage
from orchestra.core.media import Media

Row = tuple[str, str, str]
"""An id, a kind and a text."""
_FILES = "files"


def rows_of(message: InboxMessage) -> list[Row]:
    files = [(f"{message.id}.{_FILES}", _FILES, to_json(message.media))] if message.media else []
    return [(message.id, message.kind, message.text), *files]


def messages_in(rows: Iterable[Row]) -> list[InboxMessage]:
    """Return the messages, each with its files. Raises `ValueError` for a malformed row of files."""
    rows = list(rows)
    files = {id: tuple(from_data(list[Media], json.loads(text))) for id, kind, text in rows if kind == _FILES}
    return [
        InboxMessage(id, kind, text, files.get(f"{id}.{_FILES}", ()))
        for id, kind, text in rows
        if kind != _FILES
    ]
