"""What has changed while a run was stopped, and telling its agents so."""

import asyncio

from orchestra.core.effects import Committed
from orchestra.core.text import one_line
from orchestra.records.run_branch import is_between_tasks, users_commit
from orchestra.runs.resume_options import LIMITS
from orchestra.runs.services import RunParts
from orchestra.workspace.workspace import REPLACED


async def catch_up(run: RunParts) -> None:
    journal = run.journal
    if run.spec.sandbox and journal.of_kind("tool"):
        resumed = "" if is_between_tasks(journal.events) else "The run stopped, and has been resumed. "
        run.workspace.add_notice(resumed + REPLACED)
    if journal.of_kind("model") and journal.of_kind("run_started")[-1].data["settings"].keys() & {*LIMITS}:
        run.workspace.add_notice("The run has new limits, so earlier warnings about them no longer hold.")
    if is_between_tasks(journal.events) and journal.of_kind("committed"):
        await _adopt_users_commits(run)


async def _adopt_users_commits(run: RunParts) -> None:
    """A follow-up starts from whatever the user has committed to the branch since."""
    journal, history, workspace = run.journal, run.context.services.history, run.workspace
    if not (tip := await asyncio.to_thread(users_commit, history, run.spec.branch, journal.events)):
        return
    last = Committed.of(journal.of_kind("committed")[-1])
    await asyncio.to_thread(history.copy_in, tip)
    changes = await asyncio.to_thread(history.changes, last.commit, tip)
    await workspace.restore(tip)
    # One event moves both the files and the next commit's parent, so no crash can part them.
    journal.append(Committed.kind, Committed(tip, last.subject), workspace=workspace.name, checkpoint=tip)
    journal.note("progress", {"text": f"Building on your commits to {run.spec.branch}"})
    if paths := one_line(", ".join(change.path for change in changes), 2000):
        workspace.add_notice(f"The user has committed changes since, which the files now hold: {paths}")
