"""Merging branches in their listed order. Conflicts are resolved in a workspace of their own."""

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
    """A branch that cannot be merged is kept under a ref, and counts as failed."""
    changed = [each for each in branches if each.commit]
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
            failures += [] if branch.seat.catches else [text]
    if merged:
        await context.adopt(files)
    for branch in branches:
        context.state.update(branch.outputs)
        drop(context, branch)
    if failures:
        raise AgentFailed(" ".join(failures))


async def _merge(context: Context, ours: str, branch: Branch, earlier: Sequence[Branch]) -> str:
    theirs, scope = str(branch.commit), branch.seat.context.scope
    desk = context.services.forks.open(f"{scope.path}/merge", ours)

    async def merge() -> Merged:
        result = await asyncio.to_thread(context.services.history.merge, ours, theirs)
        await desk.restore(result.commit)
        return Merged(branch.id, result.commit, result.conflicts)

    # As the desk's checkpoint, the commit travels with the run's record.
    result = await context.scope.effect("merge", merge, inputs=theirs, workspace=desk, changes_files=True)
    await context.scope.settle()
    if not result.conflicts:
        return result.commit
    task = prompt(
        "conflict",
        paths="\n".join(f"- {path}" for path in result.conflicts),
        ours="\n\n".join(map(_account, earlier)),
        theirs=_account(branch),
    )
    try:
        resolved = await _resolve(replace(context, workspace=desk, controls=()), branch, ours, result, task)
    except Exception:
        await context.scope.settle_all()
        await desk.close()
        raise
    await desk.close()
    return resolved


async def _resolve(context: Context, branch: Branch, ours: str, merge: Merged, task: str) -> str:
    seat = context.seat(_merger(context, branch), may_fail=True)
    for _ in range(_TRIES):
        outcome = await seat.give(task)
        if outcome.failed or outcome.is_incomplete:
            raise AgentFailed(outcome.text)
        commit = await seat.context.checkpoint()
        left = await _unresolved(context, commit, merge, (branch.start, ours, str(branch.commit)))
        if not left:
            await context.announce(f"Resolved the conflicts with {branch.id}")
            return commit
        task = f"The conflict is still there in: {left}. Remove every marker, and finish again."
    raise AgentFailed(f"conflicts were left in {left}.")


async def _unresolved(context: Context, commit: str, merge: Merged, sides: tuple[str, str, str]) -> str:
    async def look() -> Remembered:
        paths = await asyncio.to_thread(_paths_with_markers, context.services.history, commit, merge, *sides)
        return Remembered(one_line(", ".join(paths), 1000))

    return str((await context.scope.effect("markers", look, inputs=commit)).value)


def _paths_with_markers(
    history: CheckpointRepo, commit: str, merge: Merged, base: str, ours: str, theirs: str
) -> list[str]:
    """The paths of `commit` with more markers than the two sides account for, as in a test or a heading."""
    edited = (change.path for change in history.changes(merge.commit, commit))
    trees = [history.files(each) for each in (commit, base, ours, theirs)]
    left = []
    for path in dict.fromkeys([*merge.conflicts, *edited]):
        now, before, one, other = (Counter(_MARKER.findall(tree.read(path) or b"")) for tree in trees)
        # Where a file clashes with a folder, Git moves it aside under its commit's name.
        moved_aside = path.endswith((f"~{ours}", f"~{theirs}")) and path in trees[0].entries
        if moved_aside or now - (one | other | (one + other - before)):
            left.append(path)
    return left


def _merger(context: Context, branch: Branch) -> Agent:
    """It has the model of the writer whose work clashes, and a shell only if that writer has one."""
    writers = [each for each in agents_in(branch.seat.member) if context.writes(each)]
    source = next((each for each in (*writers, *context.services.team.all_agents()) if not each.kind), None)
    if source is None:
        raise AgentFailed("the team has no model to resolve its conflicts.")
    shell = ("shell",) if any("shell" in (each.tools or ()) for each in writers) else ()
    return Agent(
        id="merger",
        role="Resolves merge conflicts",
        tools=(*shell, "read_file", "write_file", "edit_file", "search"),
    ).model_copy(update={name: getattr(source, name) for name in ModelSettings.model_fields})


def _account(branch: Branch) -> str:
    task, report = clip(branch.task, _MAX_QUOTED), clip(branch.outcome.text, _MAX_QUOTED)
    return f"`{branch.id}` was asked:\n{task}\n\nIt reported:\n{report}"
