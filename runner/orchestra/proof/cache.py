"""Keeps the base's results for every run that starts from the same commit and environment."""

import hashlib
import json
import time
from contextlib import suppress
from pathlib import Path

from orchestra.core.atomic import write_atomically
from orchestra.core.codec import from_data, to_json
from orchestra.core.environment import Environment
from orchestra.core.home import OrchestraHome
from orchestra.proof.results import CheckRun
from orchestra.repo.checkpoints import CheckpointRepo

FORMAT = 4
MAX_AGE_SECONDS = 7 * 24 * 3600


class BaseCache:
    """One entry of the cache. `identity` is everything that can alter the results."""

    def __init__(self, home: OrchestraHome, *identity: object) -> None:
        key = hashlib.sha256(to_json([FORMAT, *identity]).encode()).hexdigest()
        self._home = home
        self._path = home.check_cache / f"{key}.json"

    @classmethod
    def of(
        cls, home: OrchestraHome, checkpoints: CheckpointRepo, where: str, environment: Environment
    ) -> "BaseCache":
        """Return the entry for a run's base. `where` says what else decides a result, such as the sandbox's kind."""
        notes = {"reasons", "origins", "linters", "formatters", "source", "stage", "doubt"}
        settings = {key: value for key, value in vars(environment).items() if key not in notes}
        return cls(
            home,
            checkpoints.base,
            where,
            settings,
            checkpoints.visible_past() if environment.checks else None,
        )

    @property
    def first_run(self) -> "BaseCache":
        """The entry for a single run of the same checks, whose failures have yet to be seen again."""
        return BaseCache(self._home, self._path.name)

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
