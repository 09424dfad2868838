"""Runs the project's formatters on the files that the team changed."""

import asyncio
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase

from orchestra.core.errors import SetupFailed, ToolError
from orchestra.core.workspace import Workspace, Workspaces
from orchestra.repo.checkpoints import CheckpointRepo

MAX_FILES = 200
MAX_FILE_BYTES = 2**20
_SECONDS = 120


async def formatted(
    workspaces: Workspaces, checkpoints: CheckpointRepo, old: str, new: str, formatters: Mapping[str, str]
) -> dict[str, bytes]:
    """Return the formatted content of those files, changed from `old` to `new`, that need it.

    A file that was not well formatted at `old` is left alone, so that the diff holds only the team's work. The
    formatters run in a sandbox of their own, with the base's settings, since some also rewrite other files.
    """
    before, after = await asyncio.to_thread(_changed_files, checkpoints, old, new, formatters)
    if not after:
        return {}
    workspace = workspaces.open("format", checkpoints.base)
    try:
        with suppress(ToolError, SetupFailed):
            untidy = await _format(workspace, before, formatters)
            return await _format(workspace, {path: after[path] for path in after.keys() - untidy}, formatters)
        return {}
    finally:
        await workspace.close()


def _changed_files(
    checkpoints: CheckpointRepo, old: str, new: str, globs: Collection[str]
) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """Return the old and the new content of the changed files that have a formatter."""
    before, after = checkpoints.files(old), checkpoints.files(new)
    paths = [
        change.path
        for change in checkpoints.changes(old, new)
        if change.kind != "deleted" and any(fnmatchcase(change.path, glob) for glob in globs)
        # A link has another mode, and writing to it would change the file that it points to.
        if after.entries[change.path].mode.startswith("100")
    ]
    contents = {path: after.read(path) or b"" for path in paths[:MAX_FILES]}
    contents = {path: data for path, data in contents.items() if len(data) <= MAX_FILE_BYTES}
    return {path: data for path in contents if (data := before.read(path) or b"")}, contents


async def _format(
    workspace: Workspace, files: Mapping[str, bytes], formatters: Mapping[str, str]
) -> dict[str, bytes]:
    """Write the files, format them, and return those that came out different."""
    for path, data in files.items():
        await workspace.write(path, data)
    for glob, command in formatters.items():
        paths = shlex.join(f"./{path}" for path in sorted(files) if fnmatchcase(path, glob))
        # It may exit with an error for one file that it cannot parse, and still format the others.
        if paths and (await workspace.run(f"{command} {paths}", timeout=_SECONDS)).exit_code is None:
            raise ToolError("The formatter was stopped, perhaps in the middle of a file.")
    results = {path: await workspace.read(path) for path in files}
    return {path: data for path, data in results.items() if data and data != files[path]}
