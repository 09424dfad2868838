"""`orchestra list`. It is typed often, so it imports little more than the store."""

import click

from orchestra.cli.output import json_option, print_json, print_table, say
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import age, one_line
from orchestra.journal.store import RunRow, Store
from orchestra.runs.fleet import fleet_of
from orchestra.runs.here import repository_at

_STATUSES = click.Choice([status.value for status in Status], case_sensitive=False)


@click.command("list")
@click.option("--all", "-a", "everywhere", is_flag=True, help="Every repository's runs, not just this one's.")
@click.option("--status", "-s", "statuses", type=_STATUSES, multiple=True, help="Only these. Repeatable.")
@click.option("--goal", "words", default="", metavar="TEXT", help="Only those whose goal holds this text.")
@click.option("--limit", "-n", type=click.IntRange(1), default=20, show_default=True, help="How many.")
@json_option
def list_runs(everywhere: bool, statuses: tuple[str, ...], words: str, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    repository = None if everywhere else repository_at(".")
    if fleet := fleet_of(orchestra_home()):
        import asyncio

        asyncio.run(fleet.discover(repository_at("."), limit=limit))
    with Store(orchestra_home()) as store:
        runs = store.runs(repository=repository, statuses=map(Status, statuses), goal=words, limit=limit)
    if as_json:
        print_json(runs)
    elif not runs:
        which = "No runs match." if statuses or words else "No runs yet."
        say(f"{which} `--all` looks beyond this repository." if repository else which, err=True)
    else:
        header = ["ID", "STATUS", "AGE", "STEPS", "COST", "REPOSITORY", "GOAL"]
        rows = [header, *map(_cells, runs)]
        for row in rows if repository else ():
            del row[-2]
        print_table(rows[0], rows[1:])


def _cells(run: RunRow) -> list[str]:
    cost = "?" if run.cost_usd is None else f"${run.cost_usd:,.2f}"
    name = run.repository.rpartition("/")[2]
    return [run.id, run.status, age(run.created), str(run.steps), cost, name, one_line(run.goal, 60)]
