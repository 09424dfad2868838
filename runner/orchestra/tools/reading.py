"""The tool that reads files."""

import asyncio
import re
from typing import Annotated

from pydantic import Field

from orchestra.core import pdf
from orchestra.core.errors import ToolError
from orchestra.core.media import ATTACHMENTS_FOLDER, MAX_FILE_BYTES, Attachment
from orchestra.core.pictures import picture_format
from orchestra.core.text import count, inert, one_line, suggest
from orchestra.core.tool import ToolOutput
from orchestra.core.workspace import Workspace
from orchestra.tools import artifacts
from orchestra.tools.context import ToolContext
from orchestra.tools.edits import (
    BYTE_ORDER_MARK,
    decode,
    is_utf8,
    require_text,
)
from orchestra.tools.other_names import Unlisted
from orchestra.tools.reading_notebooks import Notebook, parse_notebook
from orchestra.tools.search import require_path

ARTIFACT_PREFIX = "artifact:"
MAX_LINE_LENGTH = 2_000
USUAL_PAGES = 10
MAX_PAGES = 20
_MAX_TEXT_BYTES = 16 * 2**20
_MAY_BE_LARGE = re.compile(r"\.(png|jpe?g|gif|webp|bmp|tiff?|avif|pdf|ipynb)$", re.I)
_NOTEBOOK = "[A notebook's cells. To edit it, read its JSON with raw=true, and use edit_file on that.]"
_NOT_UTF8 = "[The file is not valid UTF-8. Each \ufffd stands for a byte in another encoding.]"


async def read_file(
    context: ToolContext,
    workspace: Workspace,
    path: str,
    offset: Annotated[int, Field(ge=0)] = 1,
    limit: Annotated[int, Field(ge=1)] = 2000,
    pages: str | None = None,
    raw: Unlisted[bool] = False,
) -> str | ToolOutput:
    """Read a text file with line numbers: `limit` lines from line `offset`. Also shows a picture, a notebook,
    or a PDF's `pages`, such as 3-5. The path `artifact:NAME` reads one of the team's artifacts.
    """
    if path.startswith(ARTIFACT_PREFIX):
        text = artifacts.read(context.run.journal, path.removeprefix(ARTIFACT_PREFIX))
    else:
        data = await _read(context, workspace, path)
        if not raw and picture_format(data):
            media = await asyncio.to_thread(context.run.media.put, _shown_name(context, path), data)
            return ToolOutput(f"[{media.summary.capitalize()}]", (media,))
        if not raw and pdf.is_pdf(data):
            return await asyncio.to_thread(_pdf_pages, _shown_name(context, path), data, pages)
        is_notebook = not raw and path.lower().endswith(".ipynb")
        if is_notebook and (notebook := await asyncio.to_thread(parse_notebook, data, context.run.redact)):
            return _notebook_page(notebook, max(offset, 1), limit, context.output_limit)
        text = decode(data)
    require_text(text)
    page, _ = _page(lines_of(context.run.redact(text)), max(offset, 1), limit, context.output_limit)
    return page if is_utf8(page) else f"{page}\n{_NOT_UTF8}"


async def read_text(workspace: Workspace, path: str) -> str:
    """Return a file's text. For a missing file, the error suggests paths that exist."""
    return decode(await _read_bytes(workspace, path))


async def _read(context: ToolContext, workspace: Workspace, path: str) -> bytes:
    if not path.startswith(ATTACHMENTS_FOLDER):
        return await _read_bytes(workspace, path)
    from orchestra.journal.media import attachments_of

    attached, name = attachments_of(context.run.journal), path.removeprefix(ATTACHMENTS_FOLDER)
    if name not in attached:
        raise ToolError(f"There is no attachment `{name}`. {suggest(name, attached)}")
    return await asyncio.to_thread(context.run.media.get, attached[name])


async def _read_bytes(workspace: Workspace, path: str) -> bytes:
    try:
        return await workspace.read(
            path, limit=MAX_FILE_BYTES if _MAY_BE_LARGE.search(path) else _MAX_TEXT_BYTES
        )
    except ToolError as error:
        if "No such file" in str(error):
            await require_path(workspace, path)
        raise


def lines_of(text: str) -> list[str]:
    """Return the lines of a file's text, without their ends."""
    # Not splitlines(): form feeds and the like would put the numbers out of step with grep's.
    text = text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def _shown_name(context: ToolContext, path: str) -> str:
    return one_line(inert(context.run.redact(path)), 200)


def _pdf_pages(name: str, data: bytes, pages: str | None) -> ToolOutput:
    total = pdf.count_pages(data)
    found = re.fullmatch(r"\s*(\d{1,6})(?:\s*(-)\s*(\d{1,6})?)?\s*", pages or "1-")
    first = int(found[1]) if found else 0
    last = min(total, int(found[3] or first + (USUAL_PAGES - 1 if found[2] else 0))) if found else 0
    if not 1 <= first <= last:
        raise ToolError(
            f"`pages` takes a page or a range, such as 3 or 3-5. The PDF has {count(total, 'page')}."
        )
    last = min(last, first + MAX_PAGES - 1)
    more = f" Read on with pages={last + 1}-{min(total, last + USUAL_PAGES)}." if last < total else ""
    span = f"pages {first}-{last}" if last > first else f"page {first}"
    excerpt = Attachment(f"{name}, {span}", pdf.excerpt(data, range(first - 1, last)))
    return ToolOutput(f"[{span.capitalize()} of {total}.{more}]", files=(excerpt,))


def _notebook_page(notebook: Notebook, offset: int, limit: int, room: int) -> ToolOutput:
    page, last = _page(notebook.lines, offset, limit, room)
    pictures = (picture for line, picture in notebook.pictures.items() if offset <= line <= last)
    return ToolOutput(f"{_NOTEBOOK}\n{page}", files=tuple(pictures))


def _page(lines: list[str], offset: int, limit: int, room: int) -> tuple[str, int]:
    """Return the numbered lines that fit, and the number of the last."""
    if not lines:
        return "[The file is empty.]", 0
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
    return "\n".join(shown), last
