"""Running commands."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from orchestra.core.errors import ToolError
from orchestra.core.tool import Tool
from orchestra.core.workspace import CommandResult, Workspace
from orchestra.tools.function import FunctionTool

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 3600


def shell_tool(output_limit: int) -> Tool:
    async def shell(
        workspace: Workspace, command: str, timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT
    ) -> str:
        """Run a command in a fresh shell at the repository's root: `cd` and variables do not carry over, and
        there is no stdin. `timeout` is in seconds. Start a server with `&` and send its output to a file.
        """
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character. Write it as an escape, with printf.")
        timeout = min(timeout, MAX_TIMEOUT)
        return describe(await workspace.run(command, timeout=timeout, output_limit=output_limit), timeout)

    return FunctionTool(shell, writes=True)


def checks_tool(checks: Sequence[str], timeout: float, output_limit: int) -> Tool:
    async def run_checks(workspace: Workspace) -> str:
        """Run the project's checks (tests, linters) on the files as they are now."""
        if not checks:
            return "This project has no checks set up."
        reports = []
        for command in checks:
            result = await workspace.run_check(
                command, timeout=timeout, output_limit=output_limit // len(checks)
            )
            reports.append(f"$ {command}\n{describe(result, timeout)}")
        return "\n\n".join(reports)

    return FunctionTool(run_checks)


def describe(result: CommandResult, timeout: float) -> str:
    lines = [result.output.rstrip("\n")] if result.output.strip() else []
    if result.full_output_path:
        lines.append(
            f"[The middle was cut. Use read_file or grep on {result.full_output_path} for the rest.]"
        )
    if result.exit_code is None:
        lines.append(f"[Timed out after {timeout:g} s and killed. Pass a larger timeout if it needs longer.]")
    else:
        lines.append(f"[exit code {result.exit_code}]")
    return "\n".join(lines)
