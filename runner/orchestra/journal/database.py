"""The one SQLite database that all repositories and processes share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked

# Each entry is one format version: the files in `schema/` that lead to it from the one before.
MIGRATIONS: tuple[tuple[str, ...], ...] = (("1_runs.sql", "1_ledger.sql"),)
_SCHEMA = Path(__file__).with_name("schema")


def connect(home: OrchestraHome) -> sqlite3.Connection:
    """Open the store, creating or upgrading it. Statements outside `transaction` commit by themselves."""
    path = home.database
    try:
        home.create()
        database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA synchronous = NORMAL")
        if _version(database, path) < len(MIGRATIONS):
            _migrate(database, path)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(
            f"Cannot open the run store {path}: {error}. Set ORCHESTRA_HOME to a folder that you can write."
        ) from error
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Run a block as one transaction. It takes the write lock at once, so what is read inside stays true."""
    try:
        database.execute("BEGIN IMMEDIATE")
        with database:
            yield
    except sqlite3.OperationalError as error:
        raise RunFailed(f"Cannot write to the run store: {error}. Check its disk for free space.") from error


def _version(database: sqlite3.Connection, path: Path) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise UsageError(
            f"{path} has format {version}, and this Orchestra reads up to {len(MIGRATIONS)}. Upgrade it."
        )
    return version


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    # SQLite does not wait for its lock when it changes the journal mode, so first starts take turns.
    with locked(path.with_suffix(".lock")):
        database.execute("PRAGMA journal_mode = WAL")
        for version in range(_version(database, path), len(MIGRATIONS)):
            script = "".join((_SCHEMA / name).read_text(encoding="utf-8") for name in MIGRATIONS[version])
            with database:
                database.executescript(f"BEGIN IMMEDIATE; {script}; PRAGMA user_version = {version + 1};")
