"""`orchestra worker`."""

import logging
import os
from contextlib import suppress
from pathlib import Path

import click

from orchestra.core.home import orchestra_home
from orchestra.runs.fleet import fleet_settings, no_fleet


@click.command()
@click.option(
    "--slots",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="How many runs at once.  [default: max_concurrent_runs]",
)
@click.option("--repo", "repos", multiple=True, metavar="URL", help="Serve only this repository. Repeatable.")
def worker(slots: int | None, repos: tuple[str, ...]) -> None:
    """Take runs from the fleet's queue, and execute them with this machine's keys and sandboxes.

    It needs `temporal` in your settings. On Ctrl-C or SIGTERM, its runs move to other workers.
    """
    home = orchestra_home()
    if (settings := fleet_settings(home)) is None:
        raise no_fleet("A worker takes its runs from Temporal.", home)

    from orchestra.config.user_settings import user_settings
    from orchestra.fleet.repositories import as_url
    from orchestra.runs.signals import until_signalled
    from orchestra.workers.worker import serve

    served = [as_url(repo, Path.cwd()) for repo in repos]
    # The artifacts of a bare clone's runs go under the current folder.
    os.environ["ORCHESTRA_HOME"] = str(home)
    os.chdir(home.root)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("orchestra.fleet").setLevel(logging.INFO)
    # Temporal would repeat each failure that the worker logs, with a traceback.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
    with suppress(KeyboardInterrupt):
        until_signalled(serve(settings, home, slots or user_settings(home).max_concurrent_runs, served))
