"""Reads and writes runs, their events and their inboxes in the shared database."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.status import Status
from orchestra.journal.database import connect, transaction
from orchestra.journal.ownership import Ownership, fleet_note, is_owned

if TYPE_CHECKING:
    from orchestra.core.effects import InboxMessage
    from orchestra.core.media import Media

# Test cases and benchmark tasks are listed under their repository's Git folder.
NOT_A_TRIAL = "repository NOT LIKE '%/.git'"
_LIVE = f"status IN ('{Status.QUEUED}', '{Status.RUNNING}')"


@dataclass(frozen=True)
class RunRow:
    """A run as a list shows it. It is read without reading the run's events."""

    id: str
    repository: str
    goal: str
    status: Status
    created: float
    updated: float
    steps: int
    cost_usd: float | None
    branch: str | None


def new_id() -> str:
    """Return a random id for a run or a message."""
    return os.urandom(5).hex()


def _moved(path: str, old: str, new: str) -> str:
    return str(new / Path(path).relative_to(old)) if Path(path).is_relative_to(old) else path


class Store:
    """A connection to the store of runs. Only one thread at a time may use it."""

    def __init__(self, home: OrchestraHome) -> None:
        self.home = home
        self.database = connect(home)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def create(self, run_id: str, repository: str, goal: str, events: Iterable[Event]) -> None:
        """Add a new, queued run with its first events."""
        now = time.time()
        with transaction(self.database):
            self.database.execute(
                "INSERT INTO runs (id, repository, goal, status, created, updated) VALUES (?, ?, ?, ?, ?, ?)",
                (run_id, repository, goal, Status.QUEUED, now, now),
            )
            for event in events:
                self._insert(run_id, event)

    def receive(
        self,
        ownership: Ownership,
        events: Sequence[Event],
        inbox: Iterable["InboxMessage"],
        **columns: object,
    ) -> None:
        """Add a fetched or forked run, replacing any events that the store had for it."""
        # Imported late, so that `orchestra list` does not pay for the payload classes.
        from orchestra.core.spec import RunSpec
        from orchestra.core.spending import Spending

        spec, total = RunSpec.of(events[0]), Spending(events).total
        columns |= {"id": ownership.run_id, "repository": spec.repository, "goal": spec.goal}
        columns |= {"created": events[0].time, "updated": events[-1].time}
        columns |= {"steps": total.steps, "cost_usd": total.cost_usd}
        with transaction(self.database):
            self.database.execute(
                f"INSERT INTO runs ({', '.join(columns)}) VALUES (:{', :'.join(columns)}) ON CONFLICT DO UPDATE"
                f" SET epoch = epoch + 1, {', '.join(f'{name} = :{name}' for name in columns)}",
                columns,
            )
            self.database.execute("DELETE FROM events WHERE run_id = ?", (ownership.run_id,))
            for event in events:
                self._insert(ownership.run_id, event)
            self._add_messages(ownership.run_id, inbox)

    def merge_inbox(self, run_id: str, inbox: Iterable["InboxMessage"]) -> None:
        """Add the messages that the run's inbox does not have yet."""
        with transaction(self.database):
            self._add_messages(run_id, inbox)

    def _add_messages(self, run_id: str, inbox: Iterable["InboxMessage"]) -> None:
        from orchestra.journal.inbox_rows import rows_of

        rows = ((id, run_id, kind, text) for message in inbox for id, kind, text in rows_of(message))
        self.database.executemany("INSERT OR IGNORE INTO inbox VALUES (?, ?, ?, ?)", rows)

    def imported(self, run_id: str) -> int:
        """Return how many of the run's first events were written on another machine."""
        row = self.database.execute("SELECT imported FROM runs WHERE id = ?", (run_id,)).fetchone()
        return int(row[0]) if row else 0

    def find(self, name: str, repository: str | None = None) -> RunRow:
        """Return the run with this id or unique prefix. `last` is the repository's newest, or the newest of all."""
        name = name.strip().lower()
        if name == "last":
            found = self.runs(repository=repository, limit=1)
        else:
            query = "SELECT * FROM runs WHERE id >= ? AND id < ? LIMIT 5"
            found = [self._row(row) for row in self.database.execute(query, (name, name + "~")).fetchall()]
        if not found or not name:
            raise UsageError(f"There is no run `{name}`. `orchestra list --all` shows the runs.")
        if len(found) > 1:
            raise UsageError(
                f"`{name}` could be {' or '.join(run.id for run in found)}. Type more of the id."
            )
        return found[0]

    def runs(
        self,
        *,
        repository: str | None = None,
        statuses: Iterable[Status] = (),
        goal: str = "",
        limit: int = 20,
        trials: bool = True,
    ) -> list[RunRow]:
        """Return the matching runs, newest first.

        `goal` is text that the goal must contain, in any letter case. A `limit` of -1 returns them all.
        """
        wanted = set(statuses)
        stored = wanted | {Status.QUEUED, Status.RUNNING} if Status.INTERRUPTED in wanted else wanted
        conditions = ["repository = ?" if repository else "? IS NULL"]
        if not trials:
            conditions.append(NOT_A_TRIAL)
        if stored:
            conditions.append(f"status IN ({','.join('?' * len(stored))})")
        query = f"SELECT * FROM runs WHERE {' AND '.join(conditions)} ORDER BY created DESC"
        found: list[RunRow] = []
        for row in self.database.execute(query, (repository, *stored)):
            if len(found) == limit:
                break
            if goal and goal.casefold() not in row["goal"].casefold():
                continue
            run = self._row(row)
            if not wanted or run.status in wanted:
                found.append(run)
        return found

    def has_runs_outside(self, root: str) -> bool:
        """Return whether any run is listed under a folder other than `root`."""
        query = "SELECT 1 FROM runs WHERE repository < ?1 OR repository > ?1 LIMIT 1"
        return bool(self.database.execute(query, (root,)).fetchall())

    def recorded_roots(self, run_ids: Iterable[str], *, other_than: str) -> dict[str, set[str]]:
        """Group these runs by the repository root that they record, leaving out those in `other_than`."""
        query = (
            "SELECT id, json_extract(data, '$.repository') FROM runs JOIN events ON run_id = id AND seq = 1"
            " WHERE id IN (SELECT value FROM json_each(?)) AND repository NOT IN (?, ?)"
        )
        found: dict[str, set[str]] = {}
        values = json.dumps(list(run_ids)), other_than, f"{other_than}/.git"
        for run_id, root in self.database.execute(query, values).fetchall():
            found.setdefault(root, set()).add(run_id)
        return found

    def move(self, run_id: str, root: str) -> None:
        """Record that the run's repository is now at `root`, along with any of the run's paths inside it."""
        with transaction(self.database):
            for created in self.events(run_id, kinds=["run_created"]):
                # The stored JSON is edited as it is, so that an older version's event gains no fields.
                spec = dict(created.data)
                old = spec["repository"]
                spec |= {"repository": root, "artifacts": _moved(spec["artifacts"], old, root)}
                self.database.execute(
                    "UPDATE events SET data = ? WHERE run_id = ? AND seq = 1", (json.dumps(spec), run_id)
                )
                listed_under = _moved(self.find(run_id).repository, old, root)
                self.database.execute("UPDATE runs SET repository = ? WHERE id = ?", (listed_under, run_id))

    def claim(self, run_id: str) -> Ownership | None:
        """Take ownership of a run, or return None if another process has it.

        A pending cancel or place in the queue is dropped, since it was meant for the last owner.
        """
        if (ownership := Ownership.if_free(self.home, run_id)) is None:
            return None
        try:
            with transaction(self.database):
                self.database.execute("DELETE FROM inbox WHERE run_id = ? AND kind = 'cancel'", (run_id,))
                self.database.execute("DELETE FROM queue WHERE run_id = ?", (run_id,))
                self.database.execute(
                    f"UPDATE runs SET status = ? WHERE id = ? AND {_LIVE}", (Status.INTERRUPTED, run_id)
                )
        except BaseException:
            ownership.release()
            raise
        return ownership

    def enqueue(self, ownership: Ownership) -> None:
        """Put the run at the end of the queue."""
        self.take_epoch(ownership, Status.QUEUED)
        with transaction(self.database):
            self.database.execute("REPLACE INTO queue (run_id) VALUES (?)", (ownership.run_id,))

    def has_turn(self, run_id: str, slots: int) -> bool:
        """Return whether fewer than `slots` of the runs ahead in the queue still have a process."""
        query = "SELECT * FROM queue WHERE place < (SELECT place FROM queue WHERE run_id = ?) ORDER BY place"
        for place, other in self.database.execute(query, (run_id,)).fetchall():
            if not is_owned(self.home, other):
                with transaction(self.database):
                    self.database.execute("DELETE FROM queue WHERE place = ?", (place,))
            elif (slots := slots - 1) == 0:
                return False
        return True

    def remove(self, ownership: Ownership) -> None:
        """Delete the run with its events and messages."""
        with transaction(self.database):
            for table in ("events", "inbox", "queue"):
                self.database.execute(f"DELETE FROM {table} WHERE run_id = ?", (ownership.run_id,))
            self.database.execute("DELETE FROM runs WHERE id = ?", (ownership.run_id,))

    def take_epoch(self, ownership: Ownership, status: Status) -> int:
        """Become the run's only writer, and return the new epoch. Writes from earlier epochs are then refused."""
        with transaction(self.database):
            rows = self.database.execute(
                "UPDATE runs SET epoch = epoch + 1, status = ?, updated = ? WHERE id = ? RETURNING epoch",
                (status, time.time(), ownership.run_id),
            ).fetchall()
        return int(rows[0]["epoch"])

    def append(self, run_id: str, epoch: int, event: Event, **columns: object) -> None:
        """Add an event and, with it, update the run's row."""
        assignments = "".join(f", {name} = ?" for name in columns)
        with transaction(self.database):
            updated = self.database.execute(
                f"UPDATE runs SET updated = ?{assignments} WHERE id = ? AND epoch = ?",
                (event.time, *columns.values(), run_id, epoch),
            )
            if not updated.rowcount:
                raise RunFailed(f"Another process has taken over run {run_id}.")
            self._insert(run_id, event)

    def events(self, run_id: str, *, after: int = 0, kinds: Sequence[str] = ()) -> list[Event]:
        """Return the run's events that follow number `after`, in order. With `kinds`, return only those kinds."""
        chosen = f" AND kind IN ({','.join('?' * len(kinds))})" if kinds else ""
        rows = self.database.execute(
            "SELECT seq, time, elapsed, kind, data, path, key, digest, workspace, checkpoint"
            f" FROM events WHERE run_id = ? AND seq > ?{chosen} ORDER BY seq",
            (run_id, after, *kinds),
        )
        return [Event(**{**row, "data": json.loads(row["data"])}) for row in rows]

    def is_verified(self, run_id: str) -> bool | None:
        """Return the last `RunEnded.verified`, or None if there is none. No event is decoded, so lists stay fast."""
        query = (
            "SELECT json_extract(data, '$.verified') FROM events"
            " WHERE run_id = ? AND kind = 'run_ended' ORDER BY seq DESC LIMIT 1"
        )
        row = self.database.execute(query, (run_id,)).fetchone()
        return None if row is None or row[0] is None else bool(row[0])

    def last_fields(self, run_id: str, kind: str, *names: str) -> dict[str, Any]:
        """Return some fields of the run's last event of one kind, or nothing if it has no such event."""
        # The first event is found without a search, and no other is of its kind.
        where = "seq = 1 AND " * (kind == "run_created")
        query = (
            f"SELECT json_extract(data, '$.-'{', ?' * len(names)}) FROM events"
            f" WHERE run_id = ? AND {where}kind = ? ORDER BY seq DESC LIMIT 1"
        )
        # With several paths, SQLite answers with a JSON array. The first path above sees to that.
        row = self.database.execute(query, (*(f"$.{name}" for name in names), run_id, kind)).fetchone()
        return dict(zip(names, json.loads(row[0])[1:], strict=True)) if row else {}

    def version(self) -> tuple[object, ...]:
        """Return a value that changes whenever a run is added, removed, written to or interrupted."""
        totals = self.database.execute("SELECT count(*), total(updated), total(epoch) FROM runs").fetchone()
        return *totals, *self.runs(statuses=[Status.QUEUED, Status.RUNNING], limit=-1)

    def last_seq(self, run_id: str) -> int:
        """Return the number of the run's last event."""
        query = "SELECT max(seq) FROM events WHERE run_id = ?"
        return int(self.database.execute(query, (run_id,)).fetchone()[0] or 0)

    def post_if_live(self, run_id: str, kind: str, text: str = "", media: Sequence["Media"] = ()) -> bool:
        """Add a message to the inbox of a live run, and return whether it was added.

        This is one transaction, so either the owner finds the message after recording its end, or it is refused.
        """
        from orchestra.core.effects import InboxMessage

        with transaction(self.database):
            if is_live := self.database.execute(
                f"SELECT 1 FROM runs WHERE id = ? AND {_LIVE}", (run_id,)
            ).fetchall():
                self._add_messages(run_id, [InboxMessage(new_id(), kind, text, tuple(media))])
        return bool(is_live)

    def is_cancelled(self, run_id: str) -> bool:
        query = "SELECT 1 FROM inbox WHERE run_id = ? AND kind = 'cancel'"
        return bool(self.database.execute(query, (run_id,)).fetchall())

    def post(
        self, run_id: str, kind: str, text: str = "", id: str | None = None, media: Sequence["Media"] = ()
    ) -> None:
        """Add a message for whichever process owns the run, now or later. A repeated `id` is ignored."""
        from orchestra.core.effects import InboxMessage

        self.merge_inbox(run_id, [InboxMessage(id or new_id(), kind, text, tuple(media))])

    def discard(self, run_id: str, kind: str) -> None:
        """Delete the run's messages of one kind, with the rows of their files."""
        files = "SELECT id || '.files' FROM inbox WHERE run_id = ?1 AND kind = ?2"
        with transaction(self.database):
            self.database.execute(
                f"DELETE FROM inbox WHERE run_id = ?1 AND (kind = ?2 OR id IN ({files}))", (run_id, kind)
            )

    def inbox(self, run_id: str) -> list[tuple[str, str, str]]:
        """Return the inbox's rows, oldest first. `messages_in` makes messages of them."""
        query = "SELECT id, kind, text FROM inbox WHERE run_id = ? ORDER BY rowid"
        return [tuple(row) for row in self.database.execute(query, (run_id,))]

    def _insert(self, run_id: str, event: Event) -> None:
        self.database.execute(
            "INSERT INTO events VALUES (:run_id, :seq, :time, :elapsed, :kind, :data, :path, :key, :digest,"
            " :workspace, :checkpoint)",
            {**vars(event), "run_id": run_id, "data": json.dumps(event.data, separators=(",", ":"))},
        )

    def _row(self, row: sqlite3.Row) -> RunRow:
        status = Status(row["status"])
        if status.is_live and not (
            is_owned(self.home, row["id"]) or fleet_note(self.home, row["id"]).exists()
        ):
            # The owner writes its last status before it lets go, so a second look tells an end from a death.
            row = self.database.execute("SELECT * FROM runs WHERE id = ?", (row["id"],)).fetchone()
            status = Status.INTERRUPTED if Status(row["status"]).is_live else Status(row["status"])
        return RunRow(
            status=status, **{name: row[name] for name in RunRow.__annotations__ if name != "status"}
        )
