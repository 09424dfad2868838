"""What model calls cost, shared by all processes and kept through a crash."""

import json
import os
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass

from orchestra.core.codec import to_json
from orchestra.core.home import OrchestraHome
from orchestra.core.messages import Usage
from orchestra.journal.database import connect, transaction

# A second more than a minute, because the provider's clock starts when the request arrives.
RATE_WINDOW_SECONDS = 61.0
# Process ids are reused, so an old reservation is not waited for even if its holder seems to live.
_LONGEST_CALL_SECONDS = 30 * 60


@dataclass(frozen=True)
class LedgerEntry:
    id: str
    account: str | None
    agent: str
    model: str
    caps: tuple[str, ...]
    usage: Usage
    cost_usd: float | None


class Ledger:
    """Its calls block, and belong to one thread at a time."""

    def __init__(self, home: OrchestraHome) -> None:
        self._database = connect(home)

    def exclusively(self) -> AbstractContextManager[None]:
        """Keeps other processes from reserving between a look at a balance and `reserve`."""
        return transaction(self._database)

    def balance(self, account: str, since: float) -> tuple[float, float]:
        """Dollars spent, and dollars held for calls under way. What a dead process held is spent."""
        rows = self._database.execute(
            "SELECT CASE WHEN time > ? THEN holder END AS pid, total(cost_usd) FROM ledger"
            " WHERE account = ? AND time >= ? GROUP BY pid",
            (time.time() - _LONGEST_CALL_SECONDS, account, since),
        ).fetchall()
        held = sum(cost for pid, cost in rows if pid and _is_alive(pid))
        return sum(cost for _, cost in rows) - held, held

    def total(self, account: str, since: float) -> float | None:
        """Dollars spent or held. None where a call had no known price."""
        dollars, unpriced = self._database.execute(
            "SELECT total(cost_usd), total(cost_usd IS NULL) FROM ledger WHERE account = ? AND time >= ?",
            (account, since),
        ).fetchone()
        return None if unpriced else float(dollars)

    def reserve(self, run: str, entry: LedgerEntry) -> None:
        who = (entry.id, run, entry.account, entry.agent, entry.model, to_json(entry.caps))
        self._database.execute(
            "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*who, time.time(), to_json(entry.usage), entry.cost_usd, os.getpid()),
        )

    def settle(self, entry: LedgerEntry) -> None:
        with self.exclusively():
            self._database.execute(
                "UPDATE ledger SET usage = ?, cost_usd = ?, holder = NULL WHERE id = ?",
                (to_json(entry.usage), entry.cost_usd, entry.id),
            )

    def release(self, entry_id: str) -> None:
        with self.exclusively():
            self._database.execute("DELETE FROM ledger WHERE id = ?", (entry_id,))

    def take_over(self, run: str) -> list[LedgerEntry]:
        """All of a run's entries, with those that an earlier process left open settled at their worst."""
        with self.exclusively():
            self._database.execute("UPDATE ledger SET holder = NULL WHERE run = ? AND holder", (run,))
            rows = self._database.execute("SELECT * FROM ledger WHERE run = ? ORDER BY rowid", (run,))
            return [
                LedgerEntry(
                    row["id"],
                    row["account"],
                    row["agent"],
                    row["model"],
                    tuple(json.loads(row["caps"])),
                    Usage(**json.loads(row["usage"])),
                    row["cost_usd"],
                )
                for row in rows
            ]

    def admit(self, account: str, requests_per_minute: int) -> float:
        """Counts one request and returns 0, or returns the seconds until there is room for one."""
        with self.exclusively():
            now = time.time()
            self._database.execute(
                "DELETE FROM account_requests WHERE time <= ?", (now - RATE_WINDOW_SECONDS,)
            )
            blocker = self._database.execute(
                "SELECT time FROM account_requests WHERE account = ? ORDER BY time DESC LIMIT 1 OFFSET ?",
                (account, requests_per_minute - 1),
            ).fetchone()
            if blocker:
                return float(blocker["time"] + RATE_WINDOW_SECONDS - now)
            self._database.execute("INSERT INTO account_requests VALUES (?, ?)", (account, now))
            return 0.0

    def close(self) -> None:
        self._database.close()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
