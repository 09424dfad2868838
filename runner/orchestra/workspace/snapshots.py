"""Docker images of a base commit with its setup done."""

import asyncio
import hashlib
import json
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra_sandbox.errors import SandboxUnavailable
from orchestra_sandbox.sandbox import Sandbox

IMAGE = "orchestra-snapshot"
UNUSED_DAYS = 14
# Raise it whenever the guest can no longer read what an older one left in a snapshot.
_FORMAT = 1
_HOME, _KEY, _COMMIT, _HOSTS = (f"orchestra.snapshot.{name}" for name in ("home", "key", "commit", "hosts"))
_LOCK_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Snapshot:
    image: str
    commit: str
    hosts: frozenset[str]
    """Those that its setup reached."""


class Snapshots:
    """Finds and saves the snapshots of one environment, which `inputs` identifies."""

    def __init__(self, home: OrchestraHome, checkpoints: CheckpointRepo, inputs: object) -> None:
        self._home = home
        self._checkpoints = checkpoints
        self._key = _digest([_FORMAT, str(home), inputs, checkpoints.visible_past()])

    def find(self) -> Snapshot | None:
        """Return the base's snapshot, or else an ancestor's.

        A later commit's would show agents later work.
        """
        base = self._checkpoints.base
        images = _images(f"{_KEY}={self._key}")
        for image in sorted(images, key=lambda image: (image["Labels"][_COMMIT] != base, -image["Created"])):
            labels, commit = image["Labels"], image["Labels"][_COMMIT]
            if commit == base or (
                self._checkpoints.has(commit) and self._checkpoints.is_ancestor(commit, base)
            ):
                mark_used(self._home, image["Id"])
                return Snapshot(image["Id"], commit, frozenset(json.loads(labels[_HOSTS])))
        return None

    async def lock(self, stack: ExitStack) -> None:
        """Wait for the lock that lets one process build this snapshot, and hold it until `stack` closes."""
        await wait_for_lock(stack, _folder(self._home) / f"{self._key}.lock")

    async def save(self, sandbox: Sandbox, hosts: set[str]) -> None:
        base = self._checkpoints.base
        labels = {_HOME: _digest(str(self._home)), _KEY: self._key, _COMMIT: base}
        await sandbox.commit(f"{IMAGE}:{self._key}-{base[:12]}", labels | {_HOSTS: json.dumps(sorted(hosts))})


async def wait_for_lock(stack: ExitStack, path: Path) -> None:
    """Wait for a lock between processes, and hold it until `stack` closes."""
    while True:
        with suppress(BlockingIOError):
            return stack.enter_context(locked(path, wait=False))
        await asyncio.sleep(_LOCK_POLL_SECONDS)


def layer_labels(home: OrchestraHome) -> dict[str, str]:
    """Return the labels of an engine's layer, which is pruned as a snapshot is but is never taken for one."""
    return {_HOME: _digest(str(home)), _KEY: ""}


def mark_used(home: OrchestraHome, image: str) -> None:
    """Keep a snapshot or an engine's layer from being pruned."""
    _last_use(home, image).touch()


def prune(home: OrchestraHome, *, unused_days: float = UNUSED_DAYS, dry_run: bool = False) -> list[str]:
    """Remove this home's snapshots and engines' layers that no run has used for so long. Blocks.

    Return their names.
    """
    from docker.errors import APIError

    from orchestra_sandbox.backends.daemon import connect

    removed = []
    with suppress(SandboxUnavailable), closing(connect()) as client:
        # A layer is larger than the image that it is on, and has to go first.
        for image in sorted(_images(f"{_HOME}={_digest(str(home))}"), key=lambda image: -image["Size"]):
            marker = _last_use(home, image["Id"])
            used = marker.stat().st_mtime if marker.exists() else image["Created"]
            if unused_days and time.time() - used < unused_days * 86_400:
                continue
            # Docker keeps one that a sandbox is running from.
            with suppress(APIError):
                if not dry_run:
                    client.api.remove_image(image["Id"])
                    marker.unlink(missing_ok=True)
                removed.append((image.get("RepoTags") or [image["Id"]])[0])
    return removed


def _images(label: str) -> list[dict[str, Any]]:
    from orchestra_sandbox.backends.daemon import connect, explained

    with closing(connect()) as client, explained("list its images"):
        return list(client.api.images(filters={"label": label}))


def _last_use(home: OrchestraHome, image: str) -> Path:
    return _folder(home) / f"{image.rpartition(':')[2]}.used"


def _folder(home: OrchestraHome) -> Path:
    folder = home.snapshots
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]
