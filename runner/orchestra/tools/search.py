"""Finding text and files. Git does it, since every sandbox has Git and it knows what is ignored."""

import shlex

from orchestra.core.errors import ToolError
from orchestra.core.tool import Tool
from orchestra.core.workspace import CommandResult, Workspace
from orchestra.tools.function import FunctionTool

_GIT = "git -c core.quotePath=false"
_TIMEOUT = 60
_MAX_MATCH_LENGTH = 400


def search_tool(output_limit: int) -> Tool:
    async def search(workspace: Workspace, pattern: str, path: str = ".") -> str:
        """Find the lines that match a regular expression (Perl syntax; start with `(?i)` to ignore case), in a
        file, folder or glob such as `*.py`. Ignored files are skipped.
        """
        command = f"{_GIT} grep --no-index --exclude-standard -nIP -e {shlex.quote(pattern)}"
        result = await _run(workspace, command, path, output_limit)
        lines = (line[:_MAX_MATCH_LENGTH] for line in result.output.splitlines())
        return _with_advice("\n".join(lines), result) or f"No matches in {path}."

    return FunctionTool(search)


def list_tool(output_limit: int) -> Tool:
    async def list_files(workspace: Workspace, path: str = ".") -> str:
        """List the files under a folder, or those that match a glob such as `*.py`. Ignored files are skipped."""
        # Every file lacks a match for a pattern that cannot match.
        command = f"{_GIT} grep --no-index --exclude-standard -L -P -e '(?!)'"
        result = await _run(workspace, command, path, output_limit)
        return _with_advice(result.output.strip(), result) or f"No files in {path}."

    return FunctionTool(list_files)


async def _run(workspace: Workspace, command: str, path: str, output_limit: int) -> CommandResult:
    command = f"{command} -- {shlex.quote(path or '.')}"
    result = await workspace.run(command, timeout=_TIMEOUT, output_limit=output_limit)
    if result.exit_code is None:
        raise ToolError(f"That took more than {_TIMEOUT} s. Narrow `path`.")
    if result.exit_code > 1:
        raise ToolError(result.output.strip())
    return result


def _with_advice(text: str, result: CommandResult) -> str:
    if not result.full_output_path:
        return text
    return f"{text}\n[The middle was cut. Narrow the search, or read {result.full_output_path}.]"
