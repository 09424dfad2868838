"""The two entry points, and the one place where errors become messages and exit codes."""

import gc
import importlib
import sys
from typing import NoReturn

import click

from orchestra.cli.repeated_flags import refuse_repeats

# A command is the object of its name in `cli/<module>.py`. The summaries are here so that
# `orchestra --help` imports none of them.
COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Start": {
        "run": ("run", "Give a team a goal (the same as orchestra-run)."),
        "demo": ("demo", "Watch a team fix a sample bug; no key needed."),
        "init": ("init", "Write a starter team for this repository."),
        "doctor": ("doctor", "Check Git, the sandbox, keys and the team."),
    },
    "Runs": {
        "list": ("list_runs", "List runs, here or everywhere."),
        "show": ("inspect_run", "Show where a run stands, and its proof."),
        "logs": ("inspect_run", "Print what a run has done; -f follows it."),
        "diff": ("inspect_run", "Print a run's change."),
        "wait": ("inspect_run", "Wait for a run, and exit as it did."),
        "send": ("control", "Steer a run, answer it, or follow up on it."),
        "approve": ("control", "Approve a run's plan."),
        "reject": ("control", "Send a run's plan back."),
        "cancel": ("control", "Stop a run, and keep its work."),
        "resume": ("control", "Carry a stopped run on."),
        "gc": ("gc", "Remove old runs, snapshots and caches."),
    },
    "Other ways in": {
        "ui": ("ui", "Review and steer runs in the browser."),
        "tui": ("tui", "Review and steer runs in a full-screen terminal."),
        "mcp": ("mcp", "Serve Orchestra to an assistant, as an MCP server."),
    },
    "Records": {
        "fork": ("records", "Start a new run from a step of another."),
        "replay": ("records", "Rerun a run's replies against real tools; no key needed."),
        "push": ("records", "Send a run's record to a remote or a file."),
        "fetch": ("records", "Get runs' records, to carry them on here."),
    },
    "Pull requests": {
        "publish": ("publish", "Push a run's branch, and open or update its pull request."),
        "review": ("review", "Review a pull request or a range of commits."),
        "ci": ("ci", "Answer a forge's event in a workflow."),
    },
    "Fleet": {
        "worker": ("worker", "Take runs from a fleet's queue."),
        "schedule": ("schedule", "Have a fleet take up a goal again and again."),
    },
    "Testing": {
        "test": ("test", "Run suites of cases against an agent or workflow."),
        "compare": ("compare", "Run a prompt or a suite on several models."),
        "bench": ("bench", "Score teams on tasks from the repository's own history."),
    },
    "Teams and models": {
        "team": ("team", "Show the team and settings, and where each came from."),
        "convert": ("convert", "Turn a manifest into AGENTS.md, or back."),
        "trust": ("trust", "Allow this repository's settings that reach the host."),
        "packs": ("packs", "Find and install agents and workflows."),
        "models": ("models", "List the usable models, with prices."),
        "accounts": ("accounts", "Manage provider accounts and their budgets."),
    },
}
_MODULES = {name: module for section in COMMANDS.values() for name, (module, _) in section.items()}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from orchestra.core.text import suggest

            ctx.fail(f"No such command `{args[0]}`. {suggest(args[0], _MODULES)}")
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
    _refuse_windows()
    _guarded(orchestra, "orchestra")


def run_main() -> None:
    _refuse_windows()
    _guarded(_load("run"), "orchestra-run")


def _refuse_windows() -> None:
    if sys.platform == "win32":
        from orchestra import _USE_WSL

        click.echo(_USE_WSL, err=True)
        sys.exit(2)


def _load(name: str) -> click.Command:
    module = importlib.import_module(f"orchestra.cli.{_MODULES[name]}")
    return next(
        each for each in vars(module).values() if isinstance(each, click.Command) and each.name == name
    )


def _guarded(command: click.Command, name: str) -> NoReturn:
    # Importing an SDK makes objects by the hundred thousand, and the default would scan them again and again.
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
        from orchestra.cli.failure import report_failure

        sys.exit(report_failure(error))
