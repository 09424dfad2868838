"""Keeps the base's results for every run that starts from the same commit and environment."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.core.home import OrchestraHome
from orchestra.proof.results import CheckRun

FORMAT = 4
MAX_AGE_SECONDS = 7 * 24 * 3600


class BaseCache:
    """One entry of the cache. `identity` is everything that can alter the results."""

    def __init__(self, home: OrchestraHome, *identity: object) -> None:
        key = hashlib.sha256(to_json([FORMAT, *identity]).encode()).hexdigest()
        self._path = home.check_cache / f"{key}.json"

    def load(self) -> dict[str, CheckRun] | None:
        """Return the results, or None if they are missing, expired or damaged."""
        try:
            return (
                None
                if _expired(self._path)
                else from_data(dict[str, CheckRun], json.loads(self._path.read_bytes()))
            )
        except (OSError, ValueError):
            return None

    def save(self, runs: dict[str, CheckRun]) -> None:
        """Store the results and delete expired entries. Errors are ignored: the checks can be run again."""
        with suppress(OSError):
            write_atomically(self._path, to_json(runs).encode(), private=True)
            for path in filter(_expired, self._path.parent.iterdir()):
                path.unlink(missing_ok=True)


def _expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > MAX_AGE_SECONDS
