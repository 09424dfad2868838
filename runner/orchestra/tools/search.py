"""The tools that find text and files. They use Git, which every sandbox has and which knows what is ignored."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from orchestra.core.errors import ToolError
from orchestra.core.text import count
from orchestra.core.workspace import CommandResult, Workspace
from orchestra.tools.context import ToolContext
from orchestra.tools.languages import LANGUAGES
from orchestra.tools.other_names import Unlisted

_GREP = "git -c core.quotePath=false grep --no-index --exclude-standard --no-color -nI"
# The index still names the files that an agent has deleted.
_LIST = (
    "(git ls-files -z --recurse-submodules -- {path} && git ls-files -zo --exclude-standard -- {path})"
    " | LC_ALL=C tr '\\0' '\\n' | LC_ALL=C sort -u"
    """ | while IFS= read -r f; do if [ -e "$f" ] || [ -L "$f" ]; then printf '%s\\n' "$f"; fi; done"""
)
_OUTPUT_MODES = {"content": "", "files_with_matches": "-l", "count": "-c"}
_CHOICE = re.compile(r"\{([^{}]*)\}")
_MAX_CHOICES = 2
_Lines = Annotated[int, Field(ge=0, le=200)]
_TIMEOUT = 60
_MAX_MATCH_LENGTH = 400
_MAX_LISTING_LENGTH = 2_000_000
_WITHOUT_PERL = (
    "[The Git here was built without PCRE, so the pattern was read as POSIX extended syntax:"
    " write [0-9] for \\d, and use no lookaround or lazy repeats.]"
)


async def search(
    context: ToolContext,
    workspace: Workspace,
    pattern: str,
    path: str = ".",
    context_lines: _Lines = 0,
    before: Unlisted[_Lines] = 0,
    after: Unlisted[_Lines] = 0,
    glob: Unlisted[str] = "",
    type: Unlisted[str] = "",
    ignore_case: Unlisted[bool] = False,
    only_matching: Unlisted[bool] = False,
    multiline: Unlisted[bool] = False,
    output_mode: Unlisted[Literal["content", "files_with_matches", "count"]] = "content",
    head_limit: Unlisted[NonNegativeInt] = 0,
    offset: Unlisted[NonNegativeInt] = 0,
) -> str:
    """Find the lines that match a regular expression (Perl syntax; start with `(?i)` to ignore case), in a
    file, folder or glob such as `*.py`. Ignored files are skipped.
    """
    if multiline:
        raise ToolError("A match cannot span lines. Search for its first line, with `context_lines`.")
    options = [
        f"-B{before or context_lines} -A{after or context_lines}",
        "-i" * (ignore_case or pattern.startswith("(?i)")),
        "-o" * only_matching,
        _OUTPUT_MODES[output_mode],
        f"-e {_quoted(pattern.removeprefix('(?i)'))}",
    ]

    async def grep(syntax: str) -> str:
        result = await _grep(
            workspace, " ".join([syntax, *options]), path, _globs(glob, type), context.output_limit
        )
        lines = [line[:_MAX_MATCH_LENGTH].rstrip("\r") for line in result.output.rstrip("\n").split("\n")]
        shown = lines[offset:][: head_limit or None]
        if rest := len(lines[offset + len(shown) :]):
            shown.append(f"[{count(rest, 'more line')}. Go on with offset={offset + len(shown)}.]")
        return _with_advice("\n".join(shown), result) or f"No matches in {path}."

    try:
        return await grep("-P")
    except ToolError as error:
        if "USE_LIBPCRE" not in str(error):
            raise
    try:
        found = await grep("-E")
    except ToolError as error:
        raise ToolError(f"{error}\n{_WITHOUT_PERL}") from None
    return f"{found}\n{_WITHOUT_PERL}"


async def _grep(
    workspace: Workspace, options: str, path: str, globs: Sequence[str], output_limit: int
) -> CommandResult:
    try:
        result = await _run(workspace, f"{_GREP} {options} -- {_pathspecs(path, globs)}", output_limit)
    except ToolError as error:
        if "outside" not in str(error) or not path.startswith("/"):
            raise
        folder, name = posixpath.split(path)
        elsewhere = f"cd {_quoted(folder)} || exit 2; {_GREP} {options} -- {_pathspecs(name, globs)}"
        result = await _run(workspace, elsewhere, output_limit)
    if not result.output:
        await require_path(workspace, path)
    return result


def _globs(glob: str, file_type: str) -> list[str]:
    """Return the globs for a `glob` or `type` argument, with `{a,b}` spelt out, since Git does not read it."""
    if file_type and not glob:
        known = (
            each.extensions for each in LANGUAGES if file_type in (each.name, each.extensions.split()[0])
        )
        return [f"*.{extension}" for extension in next(known, file_type).split()]
    if not (choice := _CHOICE.search(glob)):
        return [glob] if glob else []
    if glob.count("{") > _MAX_CHOICES:
        raise ToolError(f"A glob can have at most {_MAX_CHOICES} choices in braces.")
    spelt = (glob[: choice.start()] + option + glob[choice.end() :] for option in choice[1].split(",")[:20])
    return [each for one in spelt for each in _globs(one, "")]


def _pathspecs(path: str, globs: Sequence[str] = ()) -> str:
    """Return Git's arguments for a path, or for the files under it that match any of `globs`."""
    path = path or "."
    if not globs:
        # Only as a glob does `**/` also stand for no folder at all.
        return _quoted(f":(glob){path}" if "**/" in path and not path.startswith(":") else path)
    return " ".join(
        _quoted(f":(glob){posixpath.join(path, each if '/' in each else f'**/{each}')}") for each in globs
    )


async def list_files(
    context: ToolContext, workspace: Workspace, path: str = ".", pattern: Unlisted[str] = ""
) -> str:
    """List the files under a folder, or those that match a glob such as `*.py`. Ignored files are skipped."""
    result = await _list(workspace, path, context.output_limit, _globs(pattern, ""))
    if not result.output:
        await require_path(workspace, path)
    return _with_advice(result.output.rstrip("\n"), result) or f"No files in {path}."


async def require_path(workspace: Workspace, path: str) -> None:
    """Raise `ToolError` if a path does not exist, so that a typo is not taken for an empty result.

    A glob may match nothing.
    """
    if not path or set(path) & set("*?[:"):
        return
    if (await _run(workspace, f"test -e {_quoted(path)}", 100)).exit_code:
        name = posixpath.basename(path.rstrip("/"))
        namesakes = (await _list(workspace, f":(glob,icase)**/{name}", 1000)).output.split("\n")[:3]
        hint = f" Did you mean {' or '.join(filter(None, namesakes))}?" if namesakes[0] else ""
        raise ToolError(f"{path}: No such file or directory.{hint}")


async def files_under(workspace: Workspace, path: str) -> list[str]:
    """Return the files in a folder or glob, except ignored ones."""
    result = await _list(workspace, path, _MAX_LISTING_LENGTH)
    if result.full_output_path:
        raise ToolError(f"There are too many files in {path}. Narrow `path`.")
    return result.output.splitlines()


async def _list(
    workspace: Workspace, path: str, output_limit: int, globs: Sequence[str] = ()
) -> CommandResult:
    result = await _run(workspace, _LIST.format(path=_pathspecs(path, globs)), output_limit)
    # A pipeline has its last command's exit code, not Git's.
    if result.output.startswith("fatal: "):
        raise ToolError(result.output.strip())
    return result


def _quoted(argument: str) -> str:
    if "\0" in argument:
        raise ToolError("A pattern or path cannot hold a NUL character.")
    return shlex.quote(argument)


async def _run(workspace: Workspace, command: str, output_limit: int) -> CommandResult:
    result = await workspace.run(command, timeout=_TIMEOUT, output_limit=output_limit)
    if result.exit_code is None:
        raise ToolError(f"That took more than {_TIMEOUT} s. Narrow `path`.")
    if result.exit_code > 1:
        raise ToolError(result.output.strip().replace("fatal: -e option, ", "The pattern is not valid: "))
    return result


def _with_advice(text: str, result: CommandResult) -> str:
    if not result.full_output_path:
        return text
    return f"{text}\n[The middle was cut. Narrow the search, or read {result.full_output_path}.]"
