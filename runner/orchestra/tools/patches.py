"""The `apply_patch` tool, which runs the sandbox's command of that name."""

import hashlib
import re
from collections.abc import Awaitable, Callable

from orchestra.core.diffs import patched_paths
from orchestra.core.errors import ToolError
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext
from orchestra.tools.edits import decode
from orchestra.tools.syntax_errors import MAX_LENGTH, new_syntax_errors

_TIMEOUT = 60
_MAX_FILES_PARSED = 50
_OPENAI_MODEL = re.compile(r"(^|[/.])(gpt-|o\d|codex)", re.IGNORECASE)


async def apply_patch(context: ToolContext, workspace: Workspace, input: str) -> str:
    """Edit files, all or none, with a patch from `*** Begin Patch` to `*** End Patch`. Each file's part starts with
    `*** Update File: PATH`, `*** Add File: PATH` or `*** Delete File: PATH`. Hunks start with `@@`, and their
    lines with a space, `-` or `+`.
    """
    if "\0" in input:
        raise ToolError("A patch cannot hold a NUL character.")

    async def run() -> str:
        end = hashlib.sha256(ascii(input).encode()).hexdigest()
        command = f"\"$HOME/.orchestra/bin/apply_patch\" <<'{end}'\n{input}\n{end}"
        result = await workspace.run(command, timeout=_TIMEOUT, output_limit=context.output_limit)
        if result.exit_code != 0:
            raise ToolError(result.output.strip() or f"The patch took more than {_TIMEOUT} s.")
        return result.output.strip()

    return await with_syntax_errors(context, workspace, input, run)


def is_trained_on_patches(model: str) -> bool:
    """Return whether the model is one of OpenAI's, whoever serves it."""
    return bool(_OPENAI_MODEL.search(model))


async def with_syntax_errors(
    context: ToolContext, workspace: Workspace, text: str, run: Callable[[], Awaitable[str]]
) -> str:
    """Return the result of `run`, and the syntax errors that it brought into the files that `text` patches."""

    async def content(path: str) -> str:
        try:
            return decode(await workspace.read(path, limit=MAX_LENGTH))
        except ToolError:
            return ""

    before = {path: await content(path) for path in patched_paths(text)[:_MAX_FILES_PARSED]}
    result = await run()
    for path, old in before.items():
        result += await new_syntax_errors(path, old, await content(path), context.run.redact)
    return result
