"""`orchestra shell`."""

import os
import re
import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestra.cli.completion import required_run_argument
from orchestra.cli.output import say, warn
from orchestra.core.status import Status
from orchestra.core.text import count, one_line

if TYPE_CHECKING:
    from orchestra.runs.shell import Shell, ShellRequest

_NAMES_SHOWN = 5


def _step(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not re.fullmatch(r"base|[0-9]{1,9}", text := text.strip().lower()):
        raise click.BadParameter("give a step's number, as `orchestra logs` shows them, or `base`.")
    return 0 if text == "base" else int(text)


def _ports(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> dict[int, int]:
    ports: dict[int, int] = {}
    for text in texts:
        found = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text.strip())
        outer, inner = (int(found[1] or found[2]), int(found[2])) if found else (0, 0)
        if not (0 < outer < 2**16 and 0 < inner < 2**16):
            raise click.BadParameter(
                f"`{one_line(text, 40)}` is neither a port from 1 to 65535 nor two of them, as in 9000:8000."
                " Ports are only ever opened on this machine's loopback."
            )
        if ports.setdefault(outer, inner) != inner:
            raise click.BadParameter(f"port {outer} of this machine is given twice.")
    return ports


@click.command()
@required_run_argument
@click.argument("command", metavar="[-- COMMAND]", nargs=-1)
@click.option("--at", metavar="STEP", callback=_step, help="Open the files after this step, or `base`.")
@click.option(
    "--port",
    "ports",
    metavar="[HOST:]PORT",
    multiple=True,
    callback=_ports,
    help="Reach a port of the sandbox at localhost. Repeatable.",
)
@click.option("--keep", is_flag=True, help="Commit what you change to the run's branch.")
@click.option(
    "--package",
    "packages",
    metavar="NAME",
    multiple=True,
    help="Add a system package, such as vim. Repeatable.",
)
@click.option("--sandbox", metavar="KIND", help="docker, bubblewrap or host.  [default: the run's own]")
@click.option("--trust", is_flag=True, help="Allow a fetched run's settings that reach outside the sandbox.")
def shell(
    name: str,
    command: tuple[str, ...],
    at: int | None,
    ports: dict[int, int],
    keep: bool,
    packages: tuple[str, ...],
    sandbox: str | None,
    trust: bool,
) -> int:
    """Open a terminal in a throwaway copy of a run's sandbox, or run one command there. No key is needed.

    The exit code is the shell's or the command's.
    """
    from orchestra.runs.shell import ShellRequest
    from orchestra.runs.signals import until_signalled

    # One word is a whole command line, so that it can have pipes and variables.
    line = command[0] if len(command) == 1 else shlex.join(command) or None
    return until_signalled(_visit(name, ShellRequest(at, ports, keep, packages, sandbox, trust), line))


async def _visit(name: str, request: "ShellRequest", command: str | None) -> int:
    from orchestra.cli import terminal
    from orchestra.runs.api import find
    from orchestra.runs.shell import open_shell
    from orchestra_sandbox.errors import SandboxError

    def show_progress(text: str) -> None:
        if os.isatty(terminal.STDERR):
            say(text, err=True, color="cyan")

    opened, exit_code, problem = None, 1, ""
    try:
        async with open_shell(await find(name), request, show_progress) as opened:
            own = terminal.own_terminal(with_stderr=command is not None)
            _introduce(opened, request, is_interactive=bool(own) and command is None)
            try:
                console = await opened.start(command, own, merged=terminal.has_one_output())
                ended = await (terminal.through_terminal if own else terminal.through_pipes)(console)
                exit_code, problem = ended.exit_code, ended.cause and f"It was stopped: {ended.cause}"
            except SandboxError as error:
                problem = str(error)
            except EOFError:
                exit_code = 128 + signal.SIGHUP
            except OSError as error:
                problem = f"The output could not be written: {error.strerror}."
    finally:
        if opened:
            with suppress(OSError):  # The terminal may have been closed.
                _conclude(opened, request, problem, is_interactive=command is None)
    is_unkept = request.keep and (opened.workspace.failure or (opened.saved and opened.saved.problem))
    return exit_code or int(bool(is_unkept))


def _introduce(opened: "Shell", request: "ShellRequest", *, is_interactive: bool) -> None:
    spec, workspace = opened.run_state.spec, opened.workspace
    for warning in workspace.warnings:
        warn(warning)
    if is_interactive:
        kind = workspace.sandbox.kind
        where = "on this machine, with no isolation" if kind == "host" else f"in {kind}"
        say(f"A copy of run {spec.id}'s sandbox, {where}: {opened.place}.", err=True, bold=True)
        for check in spec.environment.checks:
            say(f"  Check  {one_line(check, 300)}", err=True)
    for outer, inner in request.ports.items():
        say(f"  Port   http://localhost:{outer} leads to port {inner} in the sandbox", err=True)
    if is_interactive:
        fate = f"go onto {spec.branch}" if request.keep else "do not change the run"
        say(f"Your edits {fate}. Ctrl-D leaves.", err=True)


def _conclude(opened: "Shell", request: "ShellRequest", problem: str, *, is_interactive: bool) -> None:
    workspace, saved, run_state = opened.workspace, opened.saved, opened.run_state
    for text in dict.fromkeys(filter(None, [*workspace.refusals(), problem, workspace.failure])):
        warn(text)
    if workspace.failure:
        warn("Your latest changes may be lost.")
    for cause, paths in workspace.left_out.items() if is_interactive or request.keep else ():
        say(f"Not saved ({cause}): {_listed(paths)}", err=True)
    run, repository = run_state.spec.id, run_state.spec.repository
    git = "git" if Path.cwd().is_relative_to(repository) else f"git -C {shlex.quote(repository)}"
    if not saved:
        if request.keep and not workspace.failure:
            say("No file changed, so there is nothing to keep.", err=True)
    elif saved.branch:
        say(f"Kept on {saved.branch} as {saved.commit[:8]}, not verified: {_listed(saved.paths)}", err=True)
        if run_state.status.is_finished and run_state.head:
            _suggest(f"orchestra update {run}", "run the checks on it")
        if workspace.base_setup_failed and run_state.status is Status.FAILED:
            # This run would set up its base again, and stop there.
            _suggest(f'orchestra-run --base {saved.branch} --goal "…"', "start a run from it")
        else:
            _suggest(f'orchestra send {run} "…"', "have the team build on it")
    else:
        if saved.problem:
            warn(f"Your changes are not on {run_state.spec.branch}. {saved.problem}")
        say(
            f"Saved your changes to {count(len(saved.paths), 'file')} aside: {_listed(saved.paths)}", err=True
        )
        _suggest(f"{git} show {saved.ref}", "read them")
        _suggest(f"{git} cherry-pick {saved.ref}", "take them")


def _suggest(command: str, purpose: str) -> None:
    say(f"  {command}  # {purpose}", err=True)


def _listed(paths: Sequence[str]) -> str:
    more = len(paths) - _NAMES_SHOWN
    return ", ".join(one_line(path, 100) for path in paths[:_NAMES_SHOWN]) + f" and {more:,} more" * (
        more > 0
    )
