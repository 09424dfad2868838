"""The tools that write and edit files."""

import re

from orchestra.core.errors import ToolError
from orchestra.core.text import count, one_line
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext
from orchestra.tools.edits import decode, encode, in_style_of, replace
from orchestra.tools.reading import lines_of, read_text
from orchestra.tools.syntax_errors import new_syntax_errors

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
    done = (
        f"{'Created' if existing is None else 'Replaced'} {path} ({count(len(lines_of(content)), 'line')})."
    )
    return done + await new_syntax_errors(path, existing or "", content, context.run.redact)


async def edit_file(
    context: ToolContext, workspace: Workspace, path: str, old: str, new: str, replace_all: bool = False
) -> str:
    """Replace `old` with `new` in a file. `old` holds no line numbers, and must match exactly one place,
    whitespace included, unless `replace_all` is set.
    """
    text = await read_text(workspace, path)
    edited, lines = replace(text, old, new, everywhere=replace_all)
    await workspace.write(path, encode(edited))
    first = max(1, lines[0] - _CONTEXT_LINES)
    last = min(lines[0] + new.count("\n") + _CONTEXT_LINES, first + 20)
    shown = [f"{number}\t{line}" for number, line in enumerate(lines_of(edited)[first - 1 : last], first)]
    places = f" in {len(lines):,} places, at old lines {one_line(str(lines[:50])[1:-1], 120)}. The first"
    done = "\n".join([f"Edited {path}{places if len(lines) > 1 else ''}:", *shown])
    return done + await new_syntax_errors(path, text, edited, context.run.redact)
