"""`orchestra tasks`."""

import asyncio
from pathlib import PurePath

import click

from orchestra.cli.output import json_option, print_json, print_table, say
from orchestra.core.text import count, one_line
from orchestra.repo.find_repo import repository_at
from orchestra.tasks.listing import current_listing
from orchestra.tasks.task import Task

_DONE_SHOWN = 20


@click.command()
@click.option("--all", "-a", "everywhere", is_flag=True, help="List the tasks of every repository.")
@json_option
def tasks(everywhere: bool, as_json: bool) -> None:
    """List tasks, with those that need you first.

    A task is one issue or goal, with its branch, pull request and runs. The table ends with the newest 20 that
    are merged or closed, and --json has them all.
    """
    repository = None if everywhere else repository_at(".")
    listing = asyncio.run(current_listing(repository))
    for warning in listing.warnings:
        say(f"Warning: {warning}", err=True)
    if as_json:
        print_json([task.to_data() for task in listing.tasks])
        return
    if not listing.tasks:
        say("No tasks yet." + " `--all` looks beyond this repository." * bool(repository), err=True)
        return
    shown = sum(task.state not in ("merged", "closed") for task in listing.tasks) + _DONE_SHOWN
    header = ["ID", "STATE", "LAST RUN", "COST", "PULL REQUEST", "REPOSITORY", "TITLE"]
    rows = [header, *map(_cells, listing.tasks[:shown])]
    for row in rows if repository else ():
        del row[-2]
    print_table(rows[0], rows[1:])
    if (older := len(listing.tasks) - shown) > 0:
        say(f"{count(older, 'older task')} left out. `--json` lists them all.", err=True)


def _cells(task: Task) -> list[str]:
    state: str = task.state
    if task.state == "in_review" and task.verified is not None:
        state += ", verified" if task.verified else ", not verified"
    elif task.state in ("needs_you", "blocked", "queued") and task.reason:
        state += f": {one_line(task.reason, 40)}"
    elif task.state == "needs_you" and task.run:
        state += f": {task.run.status}"
    last_run = task.run.id if task.run else task.runs[-1] if task.runs else "-"
    name = PurePath(task.repository).name
    return [task.id, state, last_run, task.cost, task.pr_url or "-", name, one_line(task.title, 60)]
