"""`orchestra watch`."""

import math
import time
from collections.abc import Sequence

import click

from orchestra.cli.output import say
from orchestra.cli.run_options import flag
from orchestra.core.engines import engine_names
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status


@click.command()
@click.option(
    "--repo", "repos", multiple=True, metavar="PATH|URL", help="A repository. Repeat it for several."
)
@click.option("--once", is_flag=True, help="Make one pass, and wait for the runs that it starts.")
@click.option(
    "--daily-budget",
    type=click.FloatRange(0, min_open=True),
    default=50,
    show_default=True,
    metavar="USD",
    help="The most to spend in a UTC day, on all repositories together.",
)
@click.option(
    "--max-open",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="N",
    help="The most open pull requests in each repository.",
)
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 86_400),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The time between passes.",
)
@click.option("--model", metavar="PROVIDER/NAME", help="The team's model.")
@flag("engine", multiple=True)
@click.option("--account", metavar="ID", help="The account whose key and limits to use.")
@click.option("--approve-plan", is_flag=True, help="Post a plan on each issue, and wait for its approval.")
@click.option("--review", is_flag=True, help="Also review the pull requests that writers open.")
def watch(
    repos: Sequence[str],
    once: bool,
    daily_budget: float,
    max_open: int,
    interval: float,
    model: str | None,
    engine: Sequence[str],
    account: str | None,
    approve_plan: bool,
    review: bool,
) -> int:
    """Turn labelled issues into pull requests, answer their reviews, and keep them mergeable.

    It polls the forge, so it needs no public address. It is safe to stop at any time: its runs go on, and the next
    start reports on them.
    """
    from orchestra.tasks.checkout import Checkout, Inputs
    from orchestra.tasks.watch.dispatch import Limits
    from orchestra.tasks.watch.watcher import Watcher

    if not math.isfinite(daily_budget + interval):
        raise UsageError("--daily-budget and --interval take ordinary numbers.")
    inputs = Inputs(
        model=model, review=review, approve_plan=approve_plan, account=account, engine=engine_names(engine)
    )
    checkouts = [
        Checkout.on_this_machine(repo, orchestra_home(), inputs) for repo in dict.fromkeys(repos or ["."])
    ]
    with Watcher(checkouts, Limits(daily_budget, max_open), _log) as watcher:
        for checkout in checkouts:
            _log(f"Watching {checkout.forge.repository} for the label `{checkout.rules.label}`.")
        if not once:
            watcher.keep_watching(interval)
        watcher.make_pass()
        watcher.wait_for_runs()
        return Status.FAILED.exit_code if watcher.has_failed else 0


def _log(text: str) -> None:
    say(f"{time.strftime('%H:%M:%S')} {text}", err=True)
