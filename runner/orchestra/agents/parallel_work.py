"""Runs members in parallel, each on its own branch of the files and of the shared state."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.agents.context import Context, Invocation, Member
from orchestra.agents.outcome import Outcome
from orchestra.agents.warm_up import WarmUp
from orchestra.core.effects import Kept
from orchestra.core.errors import AgentFailed
from orchestra.core.workspace import Workspace


@dataclass
class Branch:
    """One member's part of some parallel work."""

    invocation: Invocation
    task: str
    outputs: dict[str, Any] = field(default_factory=dict)
    """What it wrote to the shared state, which nobody else has seen yet."""
    outcome: Outcome = field(default_factory=lambda: Outcome("It did not finish.", failed=True))
    fork: Workspace | None = None
    start: str = ""
    commit: str | None = None
    """The commit that holds its files, if it changed any in a fork."""

    @property
    def id(self) -> str:
        return self.invocation.member.id


async def fan_out(
    context: Context, jobs: Sequence[tuple[Member, str]], *, may_fail: bool = False, rivals: bool = False
) -> list[Branch]:
    """Run the jobs in parallel, and return their branches for the caller to `take`, `keep` or `drop`.

    `rivals` are alternatives, of which at most one is taken, so even a lone writer gets its own workspace.
    """
    branches = [Branch(context.seat(member, may_fail=may_fail), task) for member, task in jobs]
    for branch in branches:
        branch.invocation.context = replace(
            branch.invocation.context, state=ChainMap(branch.outputs, context.state)
        )
    keeps_files = not context.services.toolbox.read_only
    writers = [branch for branch in branches if keeps_files and context.writes(branch.invocation.member)]
    snapshot = await _assign_workspaces(context, branches, writers, rivals)
    try:
        await context.together(_run_branch(context, branch) for branch in branches)
    except AgentFailed:
        if context.may_fail:
            for branch in branches:
                await keep(context, branch, f"The work of `{branch.id}`, whose group failed.")
        raise
    finally:
        if snapshot:
            await snapshot.close()
    return branches


async def take(context: Context, branch: Branch) -> None:
    """Continue from one branch's files and state."""
    if branch.commit:
        await context.adopt(branch.commit)
    context.state.update(branch.outputs)
    drop(context, branch)


async def keep(context: Context, branch: Branch, reason: str) -> str | None:
    """Leave a branch out of the result, and return the ref that holds its files. None if it changed none."""
    fork = branch.fork

    async def save() -> Kept | None:
        if fork is None or fork.head == branch.start:
            return None
        return Kept(await context.services.forks.keep(fork.name, fork.head), fork.head, reason)

    kept = await branch.invocation.context.scope.effect("keep", save)
    drop(context, branch)
    return kept.ref if kept else None


def drop(context: Context, branch: Branch) -> None:
    """Stop tracking a branch's workspace, so that its files are not salvaged if the run stops."""
    if branch.fork:
        context.services.forks.forget(branch.fork)


async def _assign_workspaces(
    context: Context, branches: Sequence[Branch], writers: Sequence[Branch], rivals: bool
) -> Workspace | None:
    """Give the branches workspaces in which none can see another's unfinished work.

    Return the readers' shared workspace if they need one, for the caller to close.
    """
    if not writers or (len(branches) == 1 and not rivals):
        return None
    start, forks = await context.checkpoint(), context.services.forks
    if rivals or len(writers) > 1:
        for branch in writers:
            invocation = branch.invocation
            branch.fork = forks.fork(invocation.context.scope.path, context.workspace, start, rival=rivals)
            branch.start, invocation.context = start, replace(invocation.context, workspace=branch.fork)
        return None
    readers = [branch.invocation for branch in branches if branch is not writers[0]]
    snapshot = forks.open(readers[0].context.scope.path, start)
    for invocation in readers:
        invocation.context = replace(invocation.context, workspace=snapshot)
    return snapshot


async def _run_branch(parent: Context, branch: Branch) -> None:
    context, fork = branch.invocation.context, branch.fork
    if fork is None:
        branch.outcome = await branch.invocation.give(branch.task)
        return
    # Its model calls wait for its own sandbox, not for the parent's or a sibling's.
    warm_up = WarmUp(fork.start)
    branch.invocation.context = replace(
        context, services=replace(context.services, before_call=warm_up.before_call)
    )
    async with context.services.forks.slot(parent.scope.path):
        try:
            branch.outcome = await branch.invocation.give(branch.task)
            await warm_up.finish()
            commit = await context.checkpoint()
            branch.commit = None if commit == branch.start else commit
        except Exception:
            await context.scope.settle_all()
            await fork.close()
            raise
        finally:
            await warm_up.abandon()
        # Not in `finally`: a cancelled run still needs the workspace for its last checkpoint.
        await fork.close()
