"""`orchestra push`, `fetch`, `fork` and `replay`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestra.cli.completion import required_run_argument, run_argument, run_ids
from orchestra.cli.control import continue_options, trust_option
from orchestra.cli.output import json_option, print_diff, print_json, say
from orchestra.cli.run_options import flag
from orchestra.core.status import USAGE_EXIT_CODE, Status
from orchestra.core.text import one_line

if TYPE_CHECKING:
    from orchestra.records.divergence import Divergence, ReplayResult
    from orchestra.report.run_state import RunState

_FILE = click.Path(dir_okay=False, path_type=Path)
_remote_option = click.option("--remote", metavar="NAME|URL", help="The Git remote.  [default: origin]")
_OUTCOMES = {
    "new": "fetched",
    "updated": "brought up to date",
    "unchanged": "up to date",
    "ahead": "this machine has more of it",
}


@click.command()
@required_run_argument
@_remote_option
@click.option("--to-file", type=_FILE, metavar="FILE", help="Write it to a file instead.")
@flag("allow_local")
@json_option
def push(name: str, remote: str | None, to_file: Path | None, allow_local: bool, as_json: bool) -> None:
    """Send a run's record to a remote, so that another clone can show, resume, fork or replay it.

    Anyone who can fetch it can read the whole transcript, and any unpushed work that the run started from. A
    record that contains a secret is refused.
    """
    from orchestra.repo.remotes import without_login
    from orchestra.runs.api import find

    async def send() -> tuple[str, str]:
        run = await find(name)
        return run.id, await run.push(remote, to_file=to_file, allow_local=allow_local)

    run_id, commit = asyncio.run(send())
    place = str(to_file or without_login(remote or "origin"))
    if as_json:
        print_json({"id": run_id, "commit": commit, "to": place})
        return
    say(f"The record of run {run_id} is in {place}. Whoever has that can read the whole transcript.")
    source = f"--from-file {to_file.name}" if to_file else run_id + (f" --remote {place}" if remote else "")
    say(f"In another clone: orchestra fetch {source}")


@click.command()
@click.argument("name", metavar="[RUN]", required=False, shell_complete=run_ids)
@_remote_option
@click.option("--from-file", type=_FILE, metavar="FILE", help="Read what `push --to-file` wrote.")
@trust_option
@click.option("--force", is_flag=True, help="Discard the run's steps that only this machine has.")
@json_option
def fetch(name: str | None, trust: bool | None, as_json: bool, **options: Any) -> int:
    """Fetch the record of one run, or every record on a remote. Nothing in a record is executed."""
    from orchestra.runs import api

    fetched = asyncio.run(api.fetch(name, trust=bool(trust), **options))
    if as_json:
        print_json(fetched)
    elif not fetched:
        say("The remote has no records. `orchestra push RUN` sends one.")
    for record in () if as_json else fetched:
        say(
            f"{record.id}  {record.reason or _OUTCOMES[record.outcome]}",
            color="red" if record.reason else None,
        )
        for setting in record.untrusted:
            say(f"  Not trusted: {setting}", color="yellow")
        if record.untrusted:
            say(f"  To continue it here, first run `orchestra trust {record.id}`.")
    return USAGE_EXIT_CODE if any(record.reason for record in fetched) else 0


@click.command()
@run_argument
@click.option("--at", type=int, required=True, metavar="STEP", help="The last step to keep; 0 keeps none.")
@click.option("--hint", default="", metavar="TEXT", help="A message for the agents to read first.")
@continue_options
def fork(name: str, at: int, detach: bool, as_json: bool, **changes: Any) -> int:
    """Start a new run from another's files and conversation at a step. `orchestra logs` numbers the steps.

    The original is unchanged. The exit code is the new run's.
    """
    from orchestra.cli import foreground
    from orchestra.cli.progress import ProgressPrinter
    from orchestra.runs.api import find
    from orchestra.runs.signals import until_signalled

    async def start() -> "RunState":
        original = await find(name)
        with ProgressPrinter(of_fork=True) as progress:
            run = await original.fork(at, detach=detach, on_event=progress, **changes)
            return await (run.run_state() if detach else foreground.wait_or_cancel(run))

    return foreground.report_outcome(until_signalled(start()), detach=detach, as_json=as_json)


@click.command()
@run_argument
@click.option("--sandbox", metavar="KIND", help="docker, bubblewrap or host.  [default: the run's own]")
@trust_option
@json_option
def replay(name: str, sandbox: str | None, trust: bool | None, as_json: bool) -> int:
    """Replay a run's recorded model replies with real tools. No key is needed.

    It exits 0 if the files come out the same. Otherwise it says where they first differ, and exits 1.
    """
    from orchestra.cli.foreground import wait_or_cancel
    from orchestra.cli.progress import ProgressPrinter
    from orchestra.core.extensions import Extensions
    from orchestra.core.home import orchestra_home
    from orchestra.records.recording import ENDED
    from orchestra.runs.api import find
    from orchestra.runs.handle import start_replay
    from orchestra.runs.signals import until_signalled

    async def play() -> "ReplayResult | None":
        run_id, home = (await find(name)).id, orchestra_home()
        with ProgressPrinter() as progress:
            started = await start_replay(
                run_id, Extensions(), home, sandbox=sandbox, trust=bool(trust), on_event=progress
            )
            run_state = await wait_or_cancel(started.run)
        return (
            None
            if run_state.status is Status.CANCELLED and run_state.reason != ENDED
            else await started.result()
        )

    if (result := until_signalled(play())) is None:
        raise click.Abort
    if as_json:
        print_json(result)
    else:
        print_replay_verdict(result.divergence, f"run {result.original}")
        if result.original_status.is_finished and result.status is not result.original_status:
            say(f"The original ended as `{result.original_status}`, and the replay as `{result.status}`.")
        say(f"The replay is run {result.id}.")
    return 0 if result.same else 1


def print_replay_verdict(divergence: "Divergence | None", original: str) -> None:
    """Print whether a replay's files match those of `original`, and if not, where they first differ."""
    if divergence is None:
        say(f"\nThe files came out the same as in {original}.", color="green", bold=True)
        return
    say(f"\nIt diverges from {original} at step {divergence.step}.", color="red", bold=True)
    say(divergence.cause)
    if divergence.paths:
        say(f"Files: {one_line(', '.join(divergence.paths), 1000)}")
    print_diff(divergence.diff.encode())
