"""`orchestra list`. It reads the store directly, since importing the API would slow down a frequent command."""

import click

from orchestra.cli.output import json_option, print_json, print_table, say
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import age, one_line
from orchestra.journal.moved_repos import follow_move
from orchestra.journal.store import RunRow, Store
from orchestra.runs.fleet import fleet_of

_STATUSES = click.Choice([status.value for status in Status], case_sensitive=False)


@click.command("list")
@click.option("--all", "-a", "everywhere", is_flag=True, help="List the runs of every repository.")
@click.option(
    "--status",
    "-s",
    "statuses",
    type=_STATUSES,
    multiple=True,
    help="Only runs with this status. Repeatable.",
)
@click.option("--goal", "words", default="", metavar="TEXT", help="Only runs whose goal contains this.")
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=20, show_default=True, help="How many to list."
)
@json_option
def list_runs(everywhere: bool, statuses: tuple[str, ...], words: str, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    here = follow_move(".", orchestra_home())
    repository = None if everywhere else here
    if fleet := fleet_of(orchestra_home()):
        import asyncio

        asyncio.run(fleet.discover(here, limit=limit))
    with Store(orchestra_home()) as store:
        runs = store.runs(repository=repository, statuses=map(Status, statuses), goal=words, limit=limit)
        verified = {run.id: _verified(store, run) for run in runs}
    if as_json:
        print_json([vars(run) | {"verified": verified[run.id]} for run in runs])
    elif not runs:
        which = "No runs match." if statuses or words else "No runs yet."
        say(f"{which} `--all` looks beyond this repository." if repository else which, err=True)
    else:
        header = ["ID", "STATUS", "AGE", "STEPS", "COST", "REPOSITORY", "GOAL"]
        rows = [header, *(_cells(run, verified[run.id]) for run in runs)]
        for row in rows if repository else ():
            del row[-2]
        print_table(rows[0], rows[1:])


def _verified(store: Store, run: RunRow) -> bool | None:
    """Return whether the run's change is verified, or None if that was not recorded."""
    if run.status not in (Status.SUCCEEDED, Status.FAILED) or not run.branch:
        return False
    return store.is_verified(run.id)


def _cells(run: RunRow, verified: bool | None) -> list[str]:
    status: str = run.status
    if run.status is Status.SUCCEEDED and run.branch and verified is not None:
        status += ", verified" if verified else ", not verified"
    cost = "?" if run.cost_usd is None else f"${run.cost_usd:,.2f}"
    name = run.repository.rpartition("/")[2]
    return [run.id, status, age(run.created), str(run.steps), cost, name, one_line(run.goal, 60)]
