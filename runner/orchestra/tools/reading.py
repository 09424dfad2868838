"""The tool that reads files."""

from typing import Annotated

from pydantic import Field

from orchestra.core.errors import ToolError
from orchestra.core.text import count
from orchestra.core.workspace import Workspace
from orchestra.tools import artifacts
from orchestra.tools.context import ToolContext
from orchestra.tools.edits import (
    BYTE_ORDER_MARK,
    decode,
    is_utf8,
    require_text,
)
from orchestra.tools.search import require_path

ARTIFACT_PREFIX = "artifact:"
MAX_LINE_LENGTH = 2_000
_NOT_UTF8 = "[The file is not valid UTF-8. Each \ufffd stands for a byte in another encoding.]"


async def read_file(
    context: ToolContext,
    workspace: Workspace,
    path: str,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 2000,
) -> str:
    """Read a text file with line numbers: `limit` lines from line `offset`. The path `artifact:NAME` reads
    one of the team's artifacts.
    """
    if path.startswith(ARTIFACT_PREFIX):
        text = artifacts.read(context.run.journal, path.removeprefix(ARTIFACT_PREFIX))
    else:
        text = await read_text(workspace, path)
    require_text(text)
    page = _page(lines_of(context.run.redact(text)), max(offset, 1), limit, context.output_limit)
    return page if is_utf8(page) else f"{page}\n{_NOT_UTF8}"


async def read_text(workspace: Workspace, path: str) -> str:
    """Return a file's text. For a missing file, the error suggests paths that exist."""
    try:
        return decode(await workspace.read(path))
    except ToolError as error:
        if "No such file" in str(error):
            await require_path(workspace, path)
        raise


def lines_of(text: str) -> list[str]:
    """Return the lines of a file's text, without their ends."""
    # Not splitlines(): form feeds and the like would put the numbers out of step with grep's.
    text = text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def _page(lines: list[str], offset: int, limit: int, room: int) -> str:
    if not lines:
        return "[The file is empty.]"
    if offset > len(lines):
        raise ToolError(f"offset {offset} is past the end: the file has {count(len(lines), 'line')}.")
    shown: list[str] = []
    for number, line in enumerate(lines[offset - 1 : offset - 1 + limit], offset):
        if len(line) > MAX_LINE_LENGTH:
            line = f"{line[:MAX_LINE_LENGTH]}[... {len(line) - MAX_LINE_LENGTH} more characters on this line]"
        room -= len(line) + 8
        if room < 0 and shown:
            break
        shown.append(f"{number}\t{line}")
    last = offset + len(shown) - 1
    if last < len(lines):
        shown.append(f"[Lines {offset}-{last} of {len(lines)}. Read on with offset={last + 1}.]")
    return "\n".join(shown)
