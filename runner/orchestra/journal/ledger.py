"""The ledger of what model calls cost. All processes share it, and it survives a crash."""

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
    """One model call: its worst case while it is under way, and then its real usage and cost."""

    id: str
    account: str | None
    agent: str
    model: str
    caps: tuple[str, ...]
    usage: Usage
    cost_usd: float | None


class Ledger:
    """A connection to the ledger. Its methods block, and only one thread at a time may use it."""

    def __init__(self, home: OrchestraHome) -> None:
        self._database = connect(home)

    def exclusively(self) -> AbstractContextManager[None]:
        """Return a transaction that keeps other processes from reserving between `balance` and `reserve`."""
        return transaction(self._database)

    def balance(self, account: str, since: float) -> tuple[float, float]:
        """Return the dollars spent, and those reserved for calls under way.

        What a dead process reserved counts as spent.
        """
        rows = self._database.execute(
            "SELECT CASE WHEN time > ? THEN holder END AS pid, total(cost_usd) FROM ledger"
            " WHERE account = ? AND time >= ? GROUP BY pid",
            (time.time() - _LONGEST_CALL_SECONDS, account, since),
        ).fetchall()
        held = sum(cost for pid, cost in rows if pid and _is_alive(pid))
        return sum(cost for _, cost in rows) - held, held

    def total(self, account: str, since: float) -> float | None:
        """Return the dollars spent or reserved, or None if a call had no known price."""
        dollars, unpriced = self._database.execute(
            "SELECT total(cost_usd), total(cost_usd IS NULL) FROM ledger WHERE account = ? AND time >= ?",
            (account, since),
        ).fetchone()
        return None if unpriced else float(dollars)

    def reserve(self, run: str, entry: LedgerEntry) -> None:
        """Record a call that is about to be made, at its worst-case cost."""
        who = (entry.id, run, entry.account, entry.agent, entry.model, to_json(entry.caps))
        self._database.execute(
            "INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*who, time.time(), to_json(entry.usage), entry.cost_usd, os.getpid()),
        )

    def settle(self, entry: LedgerEntry) -> None:
        """Replace a reservation with what the call really used."""
        with self.exclusively():
            self._database.execute(
                "UPDATE ledger SET usage = ?, cost_usd = ?, holder = NULL WHERE id = ?",
                (to_json(entry.usage), entry.cost_usd, entry.id),
            )

    def release(self, entry_id: str) -> None:
        """Delete the reservation of a call that cost nothing."""
        with self.exclusively():
            self._database.execute("DELETE FROM ledger WHERE id = ?", (entry_id,))

    def take_over(self, run: str) -> list[LedgerEntry]:
        """Return all of a run's entries. Those that an earlier process left open are settled at their worst case."""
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
        """Count one request and return 0, or return the seconds until the account's rate limit allows one."""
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
