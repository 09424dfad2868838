"""`orchestra publish`."""

import asyncio

import click

from orchestra.cli.completion import required_run_argument
from orchestra.cli.output import json_option, say, warn
from orchestra.cli.run_options import flag
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home


@click.command()
@required_run_argument
@click.option("--allow-protected", is_flag=True, help="Push even though a protected path changed.")
@flag("allow_local")
@click.option(
    "--merge", is_flag=True, help="First have the team merge what others have pushed, and verify it."
)
@json_option
def publish(name: str, allow_protected: bool, allow_local: bool, merge: bool, as_json: bool) -> int:
    """Push a run's branch, and open or update its pull request. It is safe to repeat, and never force-pushes.

    An unfinished or flagged run becomes a draft.
    """
    from orchestra.cli.summary import print_outcome
    from orchestra.runs.api import find
    from orchestra.runs.signals import until_signalled

    if merge and allow_protected:
        raise UsageError(
            "--merge and --allow-protected cannot be used together. Merge first, and read the result."
        )
    run = until_signalled(find(name))
    if merge and (exit_code := _merge_remote(run.id, allow_local, as_json)) is not None:
        return exit_code
    asyncio.run(run.publish(allow_protected=allow_protected, allow_local=allow_local))
    run_state = asyncio.run(run.run_state())
    for warning in run_state.warnings:
        warn(warning)
    print_outcome(run_state, as_json=as_json)
    return 0


def _merge_remote(run_id: str, allow_local: bool, as_json: bool) -> int | None:
    """Run the team to merge others' commits, and return that run's exit code. None if there are none."""
    from orchestra.cli.foreground import continue_run
    from orchestra.runs.prepare import create
    from orchestra.runs.signals import until_signalled
    from orchestra.runs.update import prepare_update

    prepared = until_signalled(
        prepare_update(run_id, orchestra_home(), publish=True, allow_local=allow_local)
    )
    if prepared is None:
        say("There is nothing to merge.", err=True)
        return None
    say(f"Run {prepared.spec.id} merges the newer commits into {prepared.spec.branch}.", err=True, bold=True)
    ownership = create(prepared, orchestra_home())
    return continue_run(prepared.spec.id, lambda run: run.take_on(ownership), detach=False, as_json=as_json)
