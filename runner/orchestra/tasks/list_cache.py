"""Files that spare a list of tasks from reading the same things again. Any of them may be deleted."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestra.core.atomic import write_atomically
from orchestra.core.home import OrchestraHome


class ListCache:
    """One JSON object about one repository."""

    def __init__(self, home: OrchestraHome, root: str, name: str) -> None:
        digest = hashlib.sha256(root.encode(errors="replace")).hexdigest()[:24]
        self._path: Path = home.task_cache / f"{digest}.{name}.json"

    def load(self) -> dict[str, Any]:
        """Return the object, which is empty if the file is missing or damaged."""
        try:
            data = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            return {}
        return data if isinstance(data, dict) else {}

    def save(self, data: dict[str, Any]) -> None:
        with suppress(OSError):
            write_atomically(self._path, json.dumps(data).encode(), private=True)
