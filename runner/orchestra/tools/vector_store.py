"""Stores passages' vectors by model and blob id, in SQLite or PostgreSQL. No text is stored."""

import heapq
import json
import sqlite3
from array import array
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec
from operator import mul
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.extras import install_command
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor
from orchestra.core.text import one_line
from orchestra.tools.variables import passwords_in

if TYPE_CHECKING:
    from psycopg import Connection

_TABLE = """CREATE TABLE IF NOT EXISTS orchestra_passages (
    model text, blob_id text, ordinal integer, first_line integer, last_line integer, embedding {},
    PRIMARY KEY (model, blob_id, ordinal))"""


class VectorRow(NamedTuple):
    """The vector of one passage, which is number `ordinal` in its blob."""

    blob: str
    ordinal: int
    first_line: int
    last_line: int
    vector: list[float]


class Hit(NamedTuple):
    """A passage that a search found, with its cosine similarity to the query."""

    score: float
    blob: str
    first_line: int
    last_line: int


class VectorStore(Protocol):
    """A store of vectors. Its methods are synchronous, and raise `RunFailed`."""

    def known(self, model: str, blobs: Collection[str]) -> set[str]:
        """Return those of `blobs` that are already indexed."""

    def add(self, model: str, rows: Sequence[VectorRow]) -> None:
        """Add all the rows or none, so that a blob is never half indexed."""

    def nearest(self, model: str, blobs: Collection[str], vector: list[float], count: int) -> list[Hit]:
        """Return the `count` passages of `blobs` that are nearest to `vector`, best first."""


class LocalStore:
    """A vector store in an SQLite file in the state folder."""

    _AMONG = "FROM orchestra_passages WHERE model = ? AND blob_id IN (SELECT value FROM json_each(?))"

    def __init__(self, home: OrchestraHome) -> None:
        self._path = home.documents_database

    def known(self, model: str, blobs: Collection[str]) -> set[str]:
        with self._open() as database:
            rows = database.execute(f"SELECT DISTINCT blob_id {self._AMONG}", (model, json.dumps([*blobs])))
            return {blob for (blob,) in rows}

    def add(self, model: str, rows: Sequence[VectorRow]) -> None:
        with self._open() as database:
            database.executemany(
                "INSERT OR IGNORE INTO orchestra_passages VALUES (?, ?, ?, ?, ?, ?)",
                ((model, *row[:4], array("f", row.vector).tobytes()) for row in rows),
            )

    def nearest(self, model: str, blobs: Collection[str], vector: list[float], count: int) -> list[Hit]:
        with self._open() as database:
            query = f"SELECT embedding, blob_id, first_line, last_line {self._AMONG}"
            rows = database.execute(query, (model, json.dumps([*blobs])))
            hits = (Hit(sum(map(mul, vector, array("f", data))), *place) for data, *place in rows)
            return heapq.nlargest(count, hits)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(_TABLE.format("blob"))
                yield database
        except sqlite3.Error as error:
            raise RunFailed(
                f"Cannot use the document index {self._path}: {error}. It is safe to delete."
            ) from error


class PostgresStore:
    """A vector store in PostgreSQL with pgvector."""

    _AMONG = "FROM orchestra_passages WHERE model = %s AND blob_id = ANY(%s)"

    def __init__(self, address: str) -> None:
        if not find_spec("psycopg"):
            raise UsageError(f"`documents.store` needs an extra: run `{install_command('pgvector')}`.")
        self._address = address

    def known(self, model: str, blobs: Collection[str]) -> set[str]:
        with self._open() as database:
            rows = database.execute(f"SELECT DISTINCT blob_id {self._AMONG}", (model, [*blobs]))
            return {blob for (blob,) in rows}

    def add(self, model: str, rows: Sequence[VectorRow]) -> None:
        with self._open() as database:
            database.cursor().executemany(
                "INSERT INTO orchestra_passages VALUES (%s, %s, %s, %s, %s, %s::vector) ON CONFLICT DO NOTHING",
                # In one order, so that two runs which add the same rows cannot deadlock.
                [(model, *row[:4], json.dumps(row.vector)) for row in sorted(rows)],
            )

    def nearest(self, model: str, blobs: Collection[str], vector: list[float], count: int) -> list[Hit]:
        with self._open() as database:
            query = (
                f"SELECT -(embedding <#> %s::vector), blob_id, first_line, last_line {self._AMONG}"
                " ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT %s"
            )
            return [
                Hit(*row) for row in database.execute(query, (json.dumps(vector), model, [*blobs], count))
            ]

    @contextmanager
    def _open(self) -> Iterator["Connection[Any]"]:
        import psycopg

        try:
            # Left to a SQL_ASCII database's own encoding, psycopg would return text as bytes.
            with psycopg.connect(self._address, connect_timeout=20, client_encoding="utf8") as database:
                if database.execute("SELECT to_regclass('orchestra_passages')").fetchone() == (None,):
                    # IF NOT EXISTS alone fails when two runs start together.
                    database.execute("SELECT pg_advisory_xact_lock(hashtext('orchestra_passages'))")
                    database.execute("CREATE EXTENSION IF NOT EXISTS vector")
                    database.execute(_TABLE.format("vector"))
                yield database
        except psycopg.Error as error:
            cause = one_line(Redactor(passwords_in(self._address))(str(error)), 500)
            raise RunFailed(f"Cannot use the database in `documents.store`: {cause}") from None
