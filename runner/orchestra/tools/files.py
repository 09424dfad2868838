"""The tools that write and edit files."""

import re

from orchestra.core.errors import ToolError
from orchestra.core.text import count
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext
from orchestra.tools.edits import (
    decode,
    encode,
    in_style_of,
    replace_once,
)
from orchestra.tools.reading import lines_of, read_text

_CONTEXT_LINES = 2
_FOR_A_SHELL = re.compile(r"(~|\$\{?[A-Z_]+\}?)/")


async def write_file(context: ToolContext, workspace: Workspace, path: str, content: str) -> str:
    """Create a file, with any missing folders, or replace a whole file. Prefer edit_file for small changes."""
    if _FOR_A_SHELL.match(path):
        raise ToolError("`path` is not read by a shell, so `~` and variables mean nothing. Spell it out.")
    try:
        existing = decode(await workspace.read(path))
    except ToolError:
        existing = None
    await workspace.write(path, encode(in_style_of(existing or "", content)))
    return (
        f"{'Created' if existing is None else 'Replaced'} {path} ({count(len(lines_of(content)), 'line')})."
    )


async def edit_file(context: ToolContext, workspace: Workspace, path: str, old: str, new: str) -> str:
    """Replace `old` with `new` in a file. `old` must match exactly one place, whitespace included, and holds
    no line numbers.
    """
    edited, line = replace_once(await read_text(workspace, path), old, new)
    await workspace.write(path, encode(edited))
    first = max(1, line - _CONTEXT_LINES)
    last = min(line + new.count("\n") + _CONTEXT_LINES, first + 20)
    shown = enumerate(lines_of(edited)[first - 1 : last], first)
    return "\n".join([f"Edited {path}:", *(f"{number}\t{text}" for number, text in shown)])
