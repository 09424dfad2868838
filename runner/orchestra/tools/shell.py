"""The tools that run commands."""

from typing import Annotated

from pydantic import Field

from orchestra.core.errors import ToolError
from orchestra.core.workspace import CommandResult, Workspace
from orchestra.tools.context import ToolContext

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 3600


async def shell(
    context: ToolContext,
    workspace: Workspace,
    command: str,
    timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT,
) -> str:
    """Run a command in a fresh shell at the repository's root: `cd` and variables do not carry over, and
    there is no stdin. `timeout` is in seconds. Start a server with `&` and send its output to a file.
    """
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character. Write it as an escape, with printf.")
    timeout = min(timeout, MAX_TIMEOUT)
    return _describe(
        await workspace.run(command, timeout=timeout, output_limit=context.output_limit), timeout
    )


async def run_checks(context: ToolContext, workspace: Workspace) -> str:
    """Run the project's checks (tests, linters) on the files as they are now."""
    checks, timeout = context.run.checks, context.run.check_timeout
    if not checks:
        return "This project has no checks set up."
    reports = []
    for command in checks:
        result = await workspace.run_check(
            command, timeout=timeout, output_limit=context.output_limit // len(checks)
        )
        reports.append(f"$ {command}\n{_describe(result, timeout)}")
    return "\n\n".join(reports)


def _describe(result: CommandResult, timeout: float) -> str:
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
