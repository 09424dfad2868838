"""The two entry points, and the one place where errors become messages and exit codes."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NoReturn

import click

from orchestra import _USE_WSL, cli

# For each section of `orchestra --help`: a command's name, the function that loads it, and its summary. Only the
# module of the command that runs is imported, so each module is also listed in `__init__.pyi`.
COMMANDS: dict[str, dict[str, tuple[Callable[[], click.Command], str]]] = {
    "Start": {
        "run": (lambda: cli.run.run, "Give a team a goal (the same as orchestra-run)."),
        "demo": (lambda: cli.demo.demo, "Watch a team fix a sample bug; no key needed."),
        "init": (lambda: cli.init.init, "Write a starter team for this repository."),
        "setup": (lambda: cli.setup.setup, "Work out and prove how to install and test it."),
        "doctor": (lambda: cli.doctor.doctor, "Check Git, the sandbox, keys and the team."),
    },
    "Runs": {
        "tasks": (lambda: cli.tasks.tasks, "List tasks, with those that need you first."),
        "list": (lambda: cli.list_runs.list_runs, "List runs, here or everywhere."),
        "show": (lambda: cli.inspect_run.show, "Show a run's status, checks and next steps."),
        "logs": (lambda: cli.inspect_run.logs, "Print a run's log; -f follows it."),
        "diff": (lambda: cli.inspect_run.diff, "Print a run's change."),
        "shell": (lambda: cli.shell.shell, "Open a terminal in a copy of a run's sandbox."),
        "wait": (lambda: cli.inspect_run.wait, "Wait for runs, and exit with their exit code."),
        "send": (lambda: cli.control.send, "Steer a run, answer it, or follow up on it."),
        "approve": (lambda: cli.control.approve, "Approve a run's plan."),
        "reject": (lambda: cli.control.reject, "Reject a run's plan, and ask for a new one."),
        "cancel": (lambda: cli.control.cancel, "Stop a run, and keep its work."),
        "resume": (lambda: cli.control.resume, "Resume a stopped run."),
        "gc": (lambda: cli.gc.gc, "Remove old runs, snapshots and caches."),
    },
    "Interfaces": {
        "ui": (lambda: cli.ui.ui, "Review and steer runs in the browser."),
        "tui": (lambda: cli.tui.tui, "Review and steer runs in a full-screen terminal."),
        "mcp": (lambda: cli.mcp.mcp, "Serve Orchestra to an assistant, as an MCP server."),
    },
    "Records": {
        "fork": (lambda: cli.records.fork, "Start a new run from a step of another."),
        "replay": (
            lambda: cli.records.replay,
            "Replay a run's model replies with real tools; no key needed.",
        ),
        "push": (lambda: cli.records.push, "Send a run's record to a remote or a file."),
        "fetch": (lambda: cli.records.fetch, "Fetch run records, to continue them here."),
    },
    "Pull requests": {
        "publish": (lambda: cli.publish.publish, "Push a run's branch, and open or update its pull request."),
        "update": (lambda: cli.update.update, "Merge a newer base into a run's branch, and prove it again."),
        "review": (lambda: cli.review.review, "Review a pull request or a range of commits."),
        "lessons": (lambda: cli.lessons.lessons, "List, add or remove what reviews have taught."),
        "watch": (lambda: cli.watch.watch, "Turn labelled issues into pull requests, and look after them."),
        "ci": (lambda: cli.ci.ci, "Handle a GitHub or Gitea event in a workflow."),
    },
    "Fleet": {
        "worker": (lambda: cli.worker.worker, "Execute runs from a fleet's queue."),
        "schedule": (lambda: cli.schedule.schedule, "Run a goal on a fleet, on a schedule."),
    },
    "Testing": {
        "test": (lambda: cli.test.test, "Run suites of cases against an agent or workflow."),
        "compare": (lambda: cli.compare.compare, "Run a prompt or a suite on several models."),
        "bench": (lambda: cli.bench.bench, "Score teams on tasks from the repository's own history."),
    },
    "Teams and models": {
        "team": (lambda: cli.team.team, "Show the team and settings, and where each came from."),
        "convert": (lambda: cli.convert.convert, "Convert a manifest to AGENTS.md, or back."),
        "trust": (lambda: cli.trust.trust, "Allow repository settings that reach outside the sandbox."),
        "packs": (lambda: cli.packs.packs, "Find and install agents and workflows."),
        "models": (lambda: cli.models.models, "List the usable models, with prices."),
        "accounts": (lambda: cli.accounts.accounts, "Manage provider accounts and their budgets."),
    },
}
_LOADERS = {name: load for section in COMMANDS.values() for name, (load, _) in section.items()}


class LazyGroup(click.Group):
    """The group of all `COMMANDS`, which its help lists in sections."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_LOADERS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _LOADERS[cmd_name]() if cmd_name in _LOADERS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _LOADERS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from orchestra.core.text import suggest

            ctx.fail(f"No such command `{args[0]}`. {suggest(args[0], _LOADERS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(8), summary) for name, (_, summary) in section.items()])


@click.group(cls=LazyGroup)
@click.version_option(package_name="orchestra-run", message="orchestra %(version)s")
def orchestra() -> None:
    """Run a team of coding agents on a clone of your repository, and get back a verified branch."""


def main() -> None:
    """Run `orchestra`."""
    _refuse_windows()
    _invoke(orchestra, "orchestra")


def run_main() -> None:
    """Run `orchestra-run`."""
    _refuse_windows()
    _invoke(cli.run.run, "orchestra-run")


def _refuse_windows() -> None:
    if sys.platform == "win32":
        click.echo(_USE_WSL, err=True)
        sys.exit(2)


def refuse_repeats(ctx: click.Context, arguments: Sequence[str]) -> None:
    """Refuse a flag that takes one value and is given several, since Click would keep only the last.

    This checks the context's command, and any subcommand that the arguments name.
    """
    command = ctx.command
    try:
        _, rest, given = command.make_parser(ctx).parse_args(list(arguments))
    except click.UsageError:
        return  # Click reports it when it parses them itself.
    for option, times in Counter(given).items():
        if times > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            ctx.fail(f"{max(option.opts, key=len)} takes one value, but is given {times} times. Keep one.")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(ctx, rest[0])):
        refuse_repeats(click.Context(inner, ctx, rest[0]), rest[1:])


def _invoke(command: click.Command, name: str) -> NoReturn:
    """Run a command, and exit with its code or with that of its error."""
    # Importing an SDK creates hundreds of thousands of objects, which the collector would scan repeatedly.
    gc.set_threshold(400_000)
    help_flags = ["-h", "--help"]
    try:
        refuse_repeats(click.Context(command, info_name=name, help_option_names=help_flags), sys.argv[1:])
        sys.exit(command.main(prog_name=name, standalone_mode=False, help_option_names=help_flags))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except Exception as error:
        sys.exit(_report_failure(error))


def _report_failure(error: Exception) -> int:
    """Print the error, and return the exit code that goes with it."""
    from orchestra.cli.output import say
    from orchestra.core.crash import describe
    from orchestra.core.errors import Suspension, UsageError
    from orchestra.core.status import USAGE_EXIT_CODE

    if isinstance(error, UsageError):
        for problem in error.problems:
            say(f"Error: {problem}", err=True, color="red")
        return USAGE_EXIT_CODE
    say(f"Error: {describe(error)}", err=True, color="red")
    return error.status.exit_code if isinstance(error, Suspension) else 1
