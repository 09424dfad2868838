"""`orchestra update`."""

import click

from orchestra.cli.completion import required_run_argument
from orchestra.cli.output import json_option, print_json, say
from orchestra.cli.run_options import flag
from orchestra.core.home import orchestra_home


@click.command()
@required_run_argument
@click.option("--onto", metavar="REF", help="The branch or commit to merge, if not the task's own base.")
@flag("allow_local")
@json_option
def update(name: str, onto: str | None, allow_local: bool, as_json: bool) -> int:
    """Merge a newer base, and others' commits, into a run's branch, and prove the work again.

    The team is called only if the merge conflicts or its proof fails. The result is pushed only if the task
    was published. The exit code is the new run's.
    """
    from orchestra.runs.api import find
    from orchestra.runs.signals import until_signalled

    run = until_signalled(find(name))
    if (exit_code := run_update(run.id, onto=onto, allow_local=allow_local, as_json=as_json)) is not None:
        return exit_code
    if as_json:
        print_json(until_signalled(run.result()))
    return 0


def run_update(
    run_id: str, *, onto: str | None = None, publish: bool = False, allow_local: bool, as_json: bool
) -> int | None:
    """Run the update of a task, and return its exit code, or None if there is nothing to merge."""
    from orchestra.cli.foreground import continue_run
    from orchestra.runs.prepare import create
    from orchestra.runs.signals import until_signalled
    from orchestra.runs.update import prepare_update

    home = orchestra_home()
    prepared = until_signalled(
        prepare_update(run_id, home, onto=onto, publish=publish, allow_local=allow_local)
    )
    if prepared is None:
        say("There is nothing to merge.", err=True)
        return None
    say(f"Run {prepared.spec.id} merges the newer commits into {prepared.spec.branch}.", err=True, bold=True)
    ownership = create(prepared, home)
    return continue_run(prepared.spec.id, lambda run: run.take_on(ownership), detach=False, as_json=as_json)
