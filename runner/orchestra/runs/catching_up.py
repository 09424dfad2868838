"""What has changed while a run was stopped, and telling its agents so."""

import asyncio

from orchestra.core.effects import Committed
from orchestra.runs.assembly import Assembly
from orchestra.runs.branch import is_between_tasks, users_commit


async def catch_up(run: Assembly) -> None:
    """A follow-up starts from whatever the user has committed to the branch since."""
    journal, history, workspace = run.journal, run.context.crew.history, run.context.workspace
    if not (is_between_tasks(journal.events) and (earlier := journal.of_kind("committed"))):
        return
    if tip := await asyncio.to_thread(users_commit, history, run.spec.branch, journal.events):
        await asyncio.to_thread(history.copy_in, tip)
        await workspace.restore(tip)
        # One event moves both the files and the next commit's parent, so no crash can part them.
        adopted = Committed(tip, Committed.of(earlier[-1]).subject)
        journal.append(Committed.kind, adopted, workspace=workspace.name, checkpoint=tip)
        journal.note("progress", {"text": f"Building on your commits to {run.spec.branch}"})
