"""`orchestra publish`."""

import click

from orchestra.cli.completion import run_ids
from orchestra.cli.output import json_option, say, warn
from orchestra.cli.run_options import flag
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home


@click.command()
@click.argument("name", metavar="RUN", shell_complete=run_ids)
@click.option("--allow-protected", is_flag=True, help="Push even though a protected path changed.")
@flag("allow_local")
@click.option(
    "--merge", is_flag=True, help="First have the team merge what others have pushed, and verify it."
)
@json_option
def publish(name: str, allow_protected: bool, allow_local: bool, merge: bool, as_json: bool) -> int:
    """Push a run's branch, and open or update its pull request. It is safe to repeat, and never forces.

    The work of a run that stopped short, or is flagged, becomes a draft.
    """
    from orchestra.cli.summary import print_outcome
    from orchestra.publish.republish import republish
    from orchestra.runs.api import find
    from orchestra.runs.signals import until_signalled

    if merge and allow_protected:
        raise UsageError(
            "--merge and --allow-protected do not go together. Merge first, and read the result."
        )
    run_id = until_signalled(find(name)).id
    if merge and (exit_code := _hand_back(run_id, allow_local, as_json)) is not None:
        return exit_code
    run_state = republish(run_id, orchestra_home(), allow_protected=allow_protected, allow_local=allow_local)
    for warning in run_state.warnings:
        warn(warning)
    print_outcome(run_state, as_json=as_json)
    return 0


def _hand_back(run_id: str, allow_local: bool, as_json: bool) -> int | None:
    from orchestra.cli.foreground import carry_on
    from orchestra.runs.creation import create
    from orchestra.runs.merge_remote import prepare_merge
    from orchestra.runs.signals import until_signalled

    prepared = until_signalled(prepare_merge(run_id, orchestra_home(), allow_local=allow_local))
    if prepared is None:
        say("There is nothing to merge.", err=True)
        return None
    say(f"Run {prepared.spec.id} merges the newer commits into {prepared.spec.branch}.", err=True, bold=True)
    ownership = create(prepared, orchestra_home())
    return carry_on(prepared.spec.id, lambda run: run.take_on(ownership), detach=False, as_json=as_json)
