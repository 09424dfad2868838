"""The tools that find text and files. They use Git, which every sandbox has and which knows what is ignored."""

import posixpath
import shlex

from orchestra.core.errors import ToolError
from orchestra.core.workspace import CommandResult, Workspace
from orchestra.tools.context import ToolContext

_GREP = "git -c core.quotePath=false grep --no-index --exclude-standard --no-color -nI"
# The index still names the files that an agent has deleted.
_LIST = (
    "(git ls-files -z --recurse-submodules -- {path} && git ls-files -zo --exclude-standard -- {path})"
    " | LC_ALL=C tr '\\0' '\\n' | LC_ALL=C sort -u"
    """ | while IFS= read -r f; do if [ -e "$f" ] || [ -L "$f" ]; then printf '%s\\n' "$f"; fi; done"""
)
_TIMEOUT = 60
_MAX_MATCH_LENGTH = 400
_MAX_LISTING_LENGTH = 2_000_000
_WITHOUT_PERL = (
    "[The Git here was built without PCRE, so the pattern was read as POSIX extended syntax:"
    " write [0-9] for \\d, and use no lookaround or lazy repeats.]"
)


async def search(context: ToolContext, workspace: Workspace, pattern: str, path: str = ".") -> str:
    """Find the lines that match a regular expression (Perl syntax; start with `(?i)` to ignore case), in a
    file, folder or glob such as `*.py`. Ignored files are skipped.
    """

    async def grep(options: str, pattern: str) -> str:
        command = f"{_GREP} {options} -e {_quoted(pattern)} --"
        try:
            result = await _run(workspace, f"{command} {_quoted(path or '.')}", context.output_limit)
        except ToolError as error:
            if "outside" not in str(error) or not path.startswith("/"):
                raise
            folder, name = posixpath.split(path)
            elsewhere = f"cd {_quoted(folder)} || exit 2; {command} {_quoted(name or '.')}"
            result = await _run(workspace, elsewhere, context.output_limit)
        if not result.output:
            await require_path(workspace, path)
        lines = (line[:_MAX_MATCH_LENGTH].rstrip("\r") for line in result.output.rstrip("\n").split("\n"))
        return _with_advice("\n".join(lines), result) or f"No matches in {path}."

    try:
        return await grep("-P", pattern)
    except ToolError as error:
        if "USE_LIBPCRE" not in str(error):
            raise
    try:
        found = await grep("-Ei" if pattern.startswith("(?i)") else "-E", pattern.removeprefix("(?i)"))
    except ToolError as error:
        raise ToolError(f"{error}\n{_WITHOUT_PERL}") from None
    return f"{found}\n{_WITHOUT_PERL}"


async def list_files(context: ToolContext, workspace: Workspace, path: str = ".") -> str:
    """List the files under a folder, or those that match a glob such as `*.py`. Ignored files are skipped."""
    result = await _list(workspace, path, context.output_limit)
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


async def _list(workspace: Workspace, path: str, output_limit: int) -> CommandResult:
    result = await _run(workspace, _LIST.format(path=_quoted(path or ".")), output_limit)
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
