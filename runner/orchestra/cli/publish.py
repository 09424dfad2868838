"""`orchestra publish`."""

import asyncio

import click

from orchestra.cli.completion import required_run_argument
from orchestra.cli.output import json_option, warn
from orchestra.cli.run_options import flag
from orchestra.cli.update import run_update
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home


@click.command()
@required_run_argument
@click.option("--allow-protected", is_flag=True, help="Push even though a protected path changed.")
@flag("allow_local")
@click.option(
    "--merge", is_flag=True, help="First merge what others have pushed, as `orchestra update` does."
)
@json_option
def publish(name: str, allow_protected: bool, allow_local: bool, merge: bool, as_json: bool) -> int:
    """Push a run's branch, and open or update its pull request. It is safe to repeat, and never force-pushes.

    An unfinished or flagged run becomes a draft.
    """
    from orchestra.cli.inspect_run import print_stored
    from orchestra.records.additions import additions_to
    from orchestra.runs.api import find
    from orchestra.runs.signals import until_signalled

    if merge and allow_protected:
        raise UsageError(
            "--merge and --allow-protected cannot be used together. Merge first, and read the result."
        )
    run = until_signalled(find(name))
    if merge:
        exit_code = run_update(run.id, publish=True, allow_local=allow_local, as_json=as_json)
        if exit_code is not None:
            return exit_code
    asyncio.run(run.publish(allow_protected=allow_protected, allow_local=allow_local))
    run_state = asyncio.run(run.run_state())
    for warning in run_state.warnings:
        warn(warning)
    if additions_to(run_state, orchestra_home()).unverified:
        warn(
            f"The later commits on {run_state.spec.branch} were not pushed."
            f" To check and push them, run `orchestra publish {run.id} --merge`."
        )
    print_stored(run_state, as_json=as_json)
    return 0
