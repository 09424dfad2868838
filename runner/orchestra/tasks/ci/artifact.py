"""Passing a run's record from one CI job to the next, as the job's artifact."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from orchestra.core.errors import OrchestraError, RunFailed
from orchestra.forges.progress import ThreadUsage
from orchestra.journal.store import Store
from orchestra.records.transfer import import_file
from orchestra.report.run_state import RunState
from orchestra.runs.api import find, list_runs
from orchestra.tasks.checkout import Checkout

NAME = "orchestra"
RECORD = "record.bundle"


async def last_run() -> RunState | None:
    """Return this checkout's newest run, if any. An interrupted one is cancelled, which puts its work on its
    branch.
    """
    if not await list_runs(repo=".", limit=1):
        return None
    run = await find()
    if await run.status() == "interrupted":
        await run.cancel()
    return await run.run_state()


def gather(run_state: RunState, folder: Path) -> None:
    """Copy the run's artifacts into the folder that the job uploads."""
    folder.mkdir(parents=True, exist_ok=True)
    if Path(run_state.spec.artifacts).is_dir():
        shutil.copytree(run_state.spec.artifacts, folder, dirs_exist_ok=True)


def restore(checkout: Checkout, usage: ThreadUsage, say: Callable[[str], None]) -> RunState | None:
    """Import and return the thread's run, or None if its record is gone or the default branch's team has
    changed.
    """
    if not (usage.run_id and usage.record_job):
        return None
    try:
        run_state = _download(checkout, usage.run_id, usage.record_job)
    except (OrchestraError, OSError, zipfile.BadZipFile) as error:
        say(f"Run {usage.run_id} cannot be continued. {error}")
        return None
    if not checkout.has_team_of(run_state):
        say(f"The team on `{checkout.default_branch}` has changed since run {usage.run_id}.")
        return None
    return run_state


def _download(checkout: Checkout, run_id: str, job: int) -> RunState:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "artifact.zip")
        if not checkout.forge.download_artifact(job, NAME, archive):
            raise RunFailed("Its artifact has expired.")
        with zipfile.ZipFile(archive) as files:
            if RECORD not in files.namelist():
                raise RunFailed("Its artifact holds no record.")
            record = Path(files.extract(RECORD, folder))
        repository = checkout.repository
        branches = repository.refs("refs/heads/")
        # Only our own comment names this job, and only that job could upload to it.
        if import_file(record, repository, checkout.home, trusted=True).id != run_id:
            raise RunFailed("Its artifact holds another run.")
    # The branch that came with it would be in the way of a run that starts from the thread instead.
    for ref in repository.refs("refs/heads/").keys() - branches.keys():
        repository.delete_ref(ref)
    with Store(checkout.home) as store:
        return RunState.of(store.events(run_id))
