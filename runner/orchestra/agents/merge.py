"""Merges the work of parallel members. An agent resolves any conflicts in a separate workspace."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from orchestra.agents.context import Context, agents_in
from orchestra.agents.parallel_work import Branch, drop, keep
from orchestra.agents.prompt_files import prompt
from orchestra.config.schema import Agent, ModelSettings
from orchestra.core.effects import Merged, Remembered
from orchestra.core.errors import AgentFailed
from orchestra.core.text import clip, one_line
from orchestra.repo.checkpoints import CheckpointRepo

_TRIES = 2
_MAX_QUOTED = 4_000
_MARKER = re.compile(rb"^(<{7,}|>{7,}|\|{7,}|={7}(?=\s*$))(?!\S)", re.M)


async def merge_all(context: Context, branches: Sequence[Branch]) -> None:
    """Merge the branches' files and state, in order. One that cannot be merged is kept under a ref and fails."""
    changed = [branch for branch in branches if branch.commit]
    merged: list[Branch] = []
    failures = []
    files = changed[0].start if changed else ""
    for branch in changed:
        try:
            files = await _merge(context, files, branch, merged)
            merged.append(branch)
        except AgentFailed as failure:
            reason = f"The work of `{branch.id}` could not be merged: {failure}"
            text = f"{reason} It is kept at {await keep(context, branch, reason)}."
            branch.outcome = replace(branch.outcome, text=text, files=(), failed=True, signal=None)
            failures += [] if branch.invocation.catches else [text]
    if merged:
        await context.adopt(files)
    for branch in branches:
        context.state.update(branch.outputs)
        drop(context, branch)
    if failures:
        raise AgentFailed(" ".join(failures))


async def _merge(context: Context, ours: str, branch: Branch, earlier: Sequence[Branch]) -> str:
    """Merge a branch into the commit `ours`, and return the resulting commit."""
    theirs, scope = str(branch.commit), branch.invocation.context.scope
    workspace = context.services.forks.open(f"{scope.path}/merge", ours)

    async def merge() -> Merged:
        result = await asyncio.to_thread(context.services.checkpoints.merge, ours, theirs)
        await workspace.restore(result.commit)
        return Merged(branch.id, result.commit, result.conflicts)

    # Recorded as this workspace's checkpoint, so that the run's record includes the commit.
    result = await context.scope.effect(
        "merge", merge, inputs=theirs, workspace=workspace, changes_files=True
    )
    await context.scope.settle()
    if not result.conflicts:
        return result.commit
    task = prompt(
        "conflict",
        paths="\n".join(f"- {path}" for path in result.conflicts),
        ours="\n\n".join(map(_describe_task, earlier)),
        theirs=_describe_task(branch),
    )
    try:
        resolved = await _resolve(
            replace(context, workspace=workspace, controls=()), branch, ours, result, task
        )
    except Exception:
        await context.scope.settle_all()
        await workspace.close()
        raise
    await workspace.close()
    return resolved


async def _resolve(context: Context, branch: Branch, ours: str, merge: Merged, task: str) -> str:
    """Have an agent resolve a merge's conflicts, and return a commit that has no markers left."""
    merger = context.seat(_merger_agent(context, branch), may_fail=True)
    for _ in range(_TRIES):
        outcome = await merger.give(task)
        if outcome.failed or outcome.is_incomplete:
            raise AgentFailed(outcome.text)
        commit = await merger.context.checkpoint()
        remaining = await _unresolved(context, commit, merge, (branch.start, ours, str(branch.commit)))
        if not remaining:
            await context.announce(f"Resolved the conflicts with {branch.id}")
            return commit
        task = f"The conflict is still there in: {remaining}. Remove every marker, and finish again."
    raise AgentFailed(f"conflicts were left in {remaining}.")


async def _unresolved(context: Context, commit: str, merge: Merged, sides: tuple[str, str, str]) -> str:
    async def look() -> Remembered:
        paths = await asyncio.to_thread(
            _paths_with_markers, context.services.checkpoints, commit, merge, *sides
        )
        return Remembered(one_line(", ".join(paths), 1000))

    return str((await context.scope.effect("markers", look, inputs=commit)).value)


def _paths_with_markers(
    checkpoints: CheckpointRepo, commit: str, merge: Merged, base: str, ours: str, theirs: str
) -> list[str]:
    """Return the paths of `commit` that still hold conflict markers.

    Markers that the two sides already had, as in a test or a heading, do not count.
    """
    edited = (change.path for change in checkpoints.changes(merge.commit, commit))
    trees = [checkpoints.files(side) for side in (commit, base, ours, theirs)]
    remaining = []
    for path in dict.fromkeys([*merge.conflicts, *edited]):
        now, before, one, other = (Counter(_MARKER.findall(tree.read(path) or b"")) for tree in trees)
        # Where a file clashes with a folder, Git moves it aside under its commit's name.
        moved_aside = path.endswith((f"~{ours}", f"~{theirs}")) and path in trees[0].entries
        if moved_aside or now - (one | other | (one + other - before)):
            remaining.append(path)
    return remaining


def _merger_agent(context: Context, branch: Branch) -> Agent:
    """Return an agent to resolve conflicts, with the writer's model, and a shell only if the writer has one."""
    writers = [agent for agent in agents_in(branch.invocation.member) if context.writes(agent)]
    source = next(
        (agent for agent in (*writers, *context.services.team.all_agents()) if not agent.kind), None
    )
    if source is None:
        raise AgentFailed("the team has no model to resolve its conflicts.")
    shell = ("shell",) if any("shell" in (agent.tools or ()) for agent in writers) else ()
    return Agent(
        id="merger",
        role="Resolves merge conflicts",
        tools=(*shell, "read_file", "write_file", "edit_file", "search"),
    ).model_copy(update={name: getattr(source, name) for name in ModelSettings.model_fields})


def _describe_task(branch: Branch) -> str:
    task, report = clip(branch.task, _MAX_QUOTED), clip(branch.outcome.text, _MAX_QUOTED)
    return f"`{branch.id}` was asked:\n{task}\n\nIt reported:\n{report}"
