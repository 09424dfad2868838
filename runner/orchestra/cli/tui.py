"""`orchestra tui`."""

import asyncio
import sys

import click

from orchestra.cli.completion import run_ids
from orchestra.core.errors import UsageError


@click.command()
@click.argument("name", metavar="[RUN]", required=False, shell_complete=run_ids)
@click.option("--all", "-a", "everywhere", is_flag=True, help="List the tasks of every repository.")
def tui(name: str | None, everywhere: bool) -> int:
    """Review, steer and start runs in a full-screen terminal. Runs continue after you quit.

    RUN is the run to open first: an id, a prefix of one, or `last`.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("`orchestra tui` needs a terminal. In a script, use `orchestra list --json`.")
    from orchestra.core.home import orchestra_home
    from orchestra.journal.moved_repos import follow_move
    from orchestra.runs.api import find
    from orchestra.tui.app import RunsApp

    first = asyncio.run(find(name)).id if name else None
    app = RunsApp(follow_move(".", orchestra_home()), everywhere=everywhere, first=first)
    app.run()
    return app.return_code or 0
