"""The tools that read code by its syntax tree."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from orchestra.core.errors import ToolError
from orchestra.core.secrets import Redactor
from orchestra.core.text import count
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext
from orchestra.tools.languages import HAS_LIBRARY, LANGUAGES, Grammar, language_of
from orchestra.tools.search import files_under

MAX_FILE_SIZE = 2 * 2**20
MAX_FILES = 1_000
_MAX_ERRORS = 20
_KNOWN = f"These can be parsed: {', '.join(language.name for language in LANGUAGES)}."


async def parse_file(
    context: ToolContext,
    workspace: Workspace,
    path: str,
    line: Annotated[int, Field(ge=1)] | None = None,
    depth: Annotated[int, Field(ge=1, le=30)] = 2,
) -> str:
    """Parse a source file: its syntax errors, then its syntax tree with line numbers, `depth` levels deep.
    With `line`, the tree of the statement there.
    """
    _require_library()
    if not (language := language_of(path)):
        raise ToolError(f"The language of {path} is not known from its extension. {_KNOWN}")
    lines = _parsed(await _source(workspace, path, context.run.redact), language, line, depth)
    return await asyncio.to_thread(_fit, lines, context.output_limit, "Give a `line`, or a smaller `depth`.")


async def get_symbols(context: ToolContext, workspace: Workspace, path: str = ".", name: str = "") -> str:
    """List the classes, functions and other definitions, with signatures and line ranges, in a source file,
    folder or glob. With `name`, only those whose name contains it.
    """
    _require_library()
    paths = [file for file in await files_under(workspace, path) if language_of(file)] or [path]
    if len(paths) > MAX_FILES:
        raise ToolError(
            f"That is {len(paths):,} source files, and the limit is {MAX_FILES:,}. Narrow `path`."
        )
    lines: list[str] = []
    room = context.output_limit
    for file in paths:
        if not (language := language_of(file)):
            raise ToolError(f"There are no source files in {path}. {_KNOWN}")
        try:
            source = await _source(workspace, file, context.run.redact)
            found = await asyncio.to_thread(_outline, file, source, language, name.lower())
        except ToolError as error:
            if file == path:
                raise
            found = [f"{file} [skipped: {error}]"]
        lines += found
        if (room := room - sum(len(line) + 1 for line in found)) < 0:
            break
    return (
        _fit(lines, context.output_limit, "Narrow `path`, or give a `name`.")
        or f"No such definitions in {path}."
    )


def _require_library() -> None:
    if not HAS_LIBRARY:
        raise ToolError(
            "This tool needs Orchestra on Python 3.14 or older. Search and read the files instead."
        )


async def _source(workspace: Workspace, path: str, redact: Redactor) -> str:
    data = await workspace.read(path, limit=MAX_FILE_SIZE)
    if b"\0" in data[:8000]:
        raise ToolError(f"{path} is not UTF-8 text.")
    return redact(data.decode("utf-8-sig", "replace")).replace("\r\n", "\n")


def _parsed(source: str, language: Grammar, line: int | None, depth: int) -> Iterator[str]:
    from orchestra.tools import symbols

    root = symbols.parse(source, language)
    errors = symbols.errors(root)
    yield f"Parsed as {language.name}, with {count(len(errors), 'syntax error')}."
    yield from errors[:_MAX_ERRORS]
    yield from symbols.tree(symbols.statement_at(root, line) if line else root, depth)


def _outline(path: str, source: str, language: Grammar, wanted: str) -> list[str]:
    from orchestra.tools import symbols

    if wanted not in source.lower():
        return []
    lines = [
        f"{'  ' * (1 if wanted else symbol.depth + 1)}{symbol.lines}: {symbol.signature}"
        for symbol in symbols.symbols(symbols.parse(source, language), language)
        if wanted in symbol.name.lower()
    ]
    return [path, *lines] if lines else []


def _fit(lines: Iterable[str], room: int, advice: str) -> str:
    shown = []
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            shown.append(f"[The rest was cut. {advice}]")
            break
        shown.append(line)
    return "\n".join(shown)
