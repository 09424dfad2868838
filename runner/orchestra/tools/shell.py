"""The tools that run commands."""

import shlex
from typing import Annotated

from pydantic import BeforeValidator, Field

from orchestra.core.errors import ToolError
from orchestra.core.workspace import CommandResult, Workspace
from orchestra.tools.context import ToolContext
from orchestra.tools.other_names import Unlisted
from orchestra.tools.patches import with_syntax_errors

DEFAULT_TIMEOUT = 120
MAX_TIMEOUT = 3600
_START_SECONDS = 1


def _as_line(command: object) -> object:
    """Join the program and arguments that OpenAI's models may send. A login shell would lose our PATH."""
    match command:
        case ["bash" | "sh", "-lc" | "-c", str(line)]:
            return line
    return shlex.join(map(str, command)) if isinstance(command, list) else command


async def shell(
    context: ToolContext,
    workspace: Workspace,
    command: Annotated[str, BeforeValidator(_as_line)],
    timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT,
    run_in_background: Unlisted[bool] = False,
    workdir: Unlisted[str] = "",
) -> str:
    """Run a command in a fresh shell at the repository's root: `cd` and variables do not carry over, and
    there is no stdin. `timeout` is in seconds. Start a server with `&` and send its output to a file.
    """
    if "\0" in command + workdir:
        raise ToolError("A command cannot hold a NUL character. Write it as an escape, with printf.")
    timeout = _START_SECONDS if run_in_background else min(timeout, MAX_TIMEOUT)
    script = f"cd {shlex.quote(workdir)} || exit\n{command}" if workdir else command

    async def run() -> str:
        result = await workspace.run(script, timeout=timeout, output_limit=context.output_limit, as_job=True)
        return _describe(result, timeout)

    return await with_syntax_errors(context, workspace, command, run)


async def wait_for_job(
    context: ToolContext,
    workspace: Workspace,
    job: int,
    timeout: Annotated[float, Field(gt=0)] = DEFAULT_TIMEOUT,
    kill: bool = False,
) -> str:
    """Wait for a shell command that outlasted its timeout, or kill it, and get its new output."""
    timeout = min(timeout, MAX_TIMEOUT)
    result = await workspace.wait(job, timeout=timeout, kill=kill, output_limit=context.output_limit)
    return _describe(result, timeout, killed="[Killed.]" if kill else "[Killed, after running for an hour.]")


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


def _describe(result: CommandResult, timeout: float, killed: str = "") -> str:
    lines = [result.output.rstrip("\n")] if result.output.strip() else []
    if result.full_output_path:
        lines.append(
            f"[The middle was cut. Use read_file or grep on {result.full_output_path} for the rest.]"
        )
    if result.job:
        lines.append(
            f"[Still running after {timeout:g} s, as job {result.job}. Use wait_for_job to wait for it or kill it.]"
        )
    elif result.exit_code is None:
        lines.append(killed or f"[Timed out after {timeout:g} s and killed.]")
    else:
        lines.append(f"[exit code {result.exit_code}]")
    return "\n".join(lines)
