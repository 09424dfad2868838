"""`orchestra schedule`."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from orchestra.cli.output import json_option, print_json, print_table, say, warn
from orchestra.cli.run_options import flag, goal_options, read_goal, request_from, run_flags
from orchestra.config.run_options import Front
from orchestra.core.home import orchestra_home
from orchestra.core.text import one_line
from orchestra.runs.fleet import fleet_settings, no_fleet

if TYPE_CHECKING:
    from orchestra.workers.schedules import Schedules

T = TypeVar("T")


@click.group()
def schedule() -> None:
    """Run a goal on the fleet, on a schedule."""


@schedule.command()
@click.argument("name")
@click.option("--cron", required=True, metavar="WHEN", help="Such as '0 6 * * MON', @daily or '@every 4h'.")
@click.option(
    "--time-zone", default="UTC", show_default=True, metavar="NAME", help="The time zone of --cron."
)
@goal_options
@run_flags(Front.SCHEDULE)
@json_option
def add(
    name: str,
    cron: str,
    time_zone: str,
    goal: str | None,
    goal_file: Path | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Add a recurring goal. Each run starts from the latest commit of the remote's default branch, or of --base."""
    request = request_from(goal=read_goal(goal, goal_file), **given)
    row = _with_schedules(request.repo, lambda schedules: schedules.add(name, cron, time_zone, request))
    print_json(row) if as_json else say(f"Added `{name}`. Its first turn is at {row.next or 'no time'}.")


@schedule.command("list")
@flag("repo")
@json_option
def list_schedules(repo: str, as_json: bool) -> None:
    """List the repository's recurring goals."""
    rows = _with_schedules(repo, lambda schedules: schedules.all())
    if as_json:
        print_json(rows)
    elif not rows:
        say("No schedules yet.", err=True)
    else:
        cells = (
            [row.name, row.when, row.next or "", row.turns, one_line(row.goal or "(the team's)", 60)]
            for row in rows
        )
        print_table(["NAME", "WHEN", "NEXT", "TURNS", "GOAL"], cells)
        for row in rows:
            if row.problem:
                warn(f"The last turn of `{row.name}` failed. {row.problem}")


@schedule.command()
@click.argument("name")
@flag("repo")
def trigger(name: str, repo: str) -> None:
    """Start a recurring goal now, unless its previous run is still live."""
    _with_schedules(repo, lambda schedules: schedules.trigger(name))
    say("Triggered. `orchestra list` shows the run once a worker has made it.", err=True)


@schedule.command()
@click.argument("name")
@flag("repo")
def remove(name: str, repo: str) -> None:
    """Remove a recurring goal. A run that it has already started continues."""
    _with_schedules(repo, lambda schedules: schedules.remove(name))
    say(f"Removed `{name}`.", err=True)


def _with_schedules(repo: str | Path, action: "Callable[[Schedules], Awaitable[T]]") -> T:
    """Connect to Temporal, and apply an action to the repository's schedules."""
    home = orchestra_home()
    if (settings := fleet_settings(home)) is None:
        raise no_fleet("Schedules are kept by Temporal.", home)

    from orchestra.fleet.server import TemporalServer
    from orchestra.repo.repository import Repository
    from orchestra.workers.schedules import Schedules

    async def act() -> T:
        return await action(
            Schedules(await TemporalServer.connect(settings), Repository.open(repo, home), home)
        )

    return asyncio.run(act())
