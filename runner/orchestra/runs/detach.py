"""Starting a run in a process of its own, which outlives this one and its terminal."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from orchestra.config.schema import Team
from orchestra.config.user_settings import user_settings
from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store


def is_played_by_hand(team: Team) -> bool:
    """Return whether any agent uses the `manual` model, whose replies a person types."""
    return any(
        "manual" in (agent.provider, (agent.model or "").partition("/")[0]) for agent in team.all_agents()
    )


def require_detachable(team: Team, extensions: Extensions) -> None:
    """Raise `UsageError` if the run depends on this process or its terminal."""
    if not extensions.is_empty:
        raise UsageError("Python tools and models live in this process, so their run cannot be detached.")
    if is_played_by_hand(team):
        raise UsageError("The `manual` model reads this terminal, so its run cannot be detached.")


def start_detached(ownership: Ownership, home: OrchestraHome, settings: Mapping[str, Any]) -> None:
    """Queue the run, start its process, and release `ownership`.

    The new process inherits the lock, so the run is never without an owner.
    """
    run_id = ownership.run_id
    # -P: a repository's own files, in the current folder, must never be imported.
    command = [sys.executable, "-P", "-m", "orchestra.runs.background", run_id, str(ownership.descriptor)]
    try:
        with ownership, tempfile.TemporaryFile("w+") as stdin, _log_path(home, run_id).open("ab") as log:
            json.dump({"settings": dict(settings), "slots": user_settings(home).max_concurrent_runs}, stdin)
            stdin.seek(0)
            with Store(home) as store:
                store.enqueue(ownership)
            process = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=log,
                stderr=log,
                env=os.environ | {"ORCHESTRA_HOME": str(home)},
                pass_fds=[ownership.descriptor],
                start_new_session=True,
            )
    except OSError as error:
        raise RunFailed(f"Cannot start a process for run {run_id}: {error}. Resume it later.") from error
    # A server that detaches many runs would otherwise collect zombies.
    threading.Thread(target=process.wait, daemon=True).start()


def _log_path(home: OrchestraHome, run_id: str) -> Path:
    return home.run_folder(run_id) / "process.log"
