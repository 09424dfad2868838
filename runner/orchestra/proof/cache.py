"""The base's results, kept for every run and process that starts from the same commit and environment."""

import hashlib
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from orchestra.core.codec import from_data, to_json
from orchestra.core.home import OrchestraHome
from orchestra.proof.results import CheckRun

FORMAT = 4
MAX_AGE_SECONDS = 7 * 24 * 3600


class BaseCache:
    def __init__(self, home: OrchestraHome, *identity: object) -> None:
        key = hashlib.sha256(to_json([FORMAT, *identity]).encode()).hexdigest()
        self._path = home.check_cache / f"{key}.json"

    def load(self) -> dict[str, CheckRun] | None:
        try:
            return (
                None
                if _expired(self._path)
                else from_data(dict[str, CheckRun], json.loads(self._path.read_bytes()))
            )
        except (OSError, ValueError):
            return None

    def save(self, runs: dict[str, CheckRun]) -> None:
        """Readers see a whole entry or none. A full disk costs only the time to run the checks again."""
        folder = self._path.parent
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                file.write(to_json(runs))
            os.replace(file.name, self._path)
            for path in filter(_expired, folder.iterdir()):
                path.unlink(missing_ok=True)


def _expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > MAX_AGE_SECONDS
