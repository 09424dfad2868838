"""`orchestra show`, `logs`, `diff` and `wait`."""

import asyncio
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from orchestra.cli.completion import run_argument, run_ids
from orchestra.cli.output import json_option, print_diff, print_json, say, warn
from orchestra.core.codec import to_json
from orchestra.core.events import Event

if TYPE_CHECKING:
    from orchestra.report.run_state import RunState

TIMED_OUT = 124


@click.command()
@run_argument
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a run's status, checks and next steps. RUN is an id, a prefix of one, or `last`."""
    from orchestra.runs.api import find

    async def look() -> "RunState":
        return await (await find(name)).run_state()

    print_stored(asyncio.run(look()), as_json=as_json, with_goal=True)


def print_stored(run_state: "RunState", *, as_json: bool, with_goal: bool = False) -> None:
    """Print the outcome of a run that may have stopped some time ago, with what people have added since."""
    from orchestra.cli.summary import print_outcome
    from orchestra.core.home import orchestra_home
    from orchestra.records.additions import additions_to

    added = additions_to(run_state, orchestra_home())
    if as_json and added.unverified:
        warn(added.unverified)
    print_outcome(run_state, as_json=as_json, with_goal=with_goal, added=added)


@click.command()
@run_argument
@click.option("--follow", "-f", is_flag=True, help="Follow the run until it stops. Ctrl-C leaves it running.")
@click.option(
    "--after", type=click.IntRange(0, 2**53), default=0, metavar="SEQ", help="Start after this event."
)
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
def logs(name: str, follow: bool, after: int, as_json: bool) -> None:
    """Print a run's log, with its steps numbered. RUN is an id, a prefix of one, or `last`."""
    from orchestra.core.effects import ModelCalled
    from orchestra.core.status import Status
    from orchestra.report.lines import log_lines
    from orchestra.runs.api import find

    steps = 0

    def print_event(event: Event) -> None:
        nonlocal steps
        steps += isinstance(event.payload, ModelCalled)
        if event.seq > after:
            for line in [to_json(event)] if as_json else log_lines(event, steps):
                (click.echo if as_json else say)(line)

    async def read() -> None:
        run = await find(name)
        if follow:
            async for event in run.stream():
                print_event(event)
        else:
            for event in await run.events():
                print_event(event)
        if await run.status() is Status.INTERRUPTED:
            say(f"Its process died. Resume it with `orchestra resume {run.id}`.", err=True)

    asyncio.run(read())


@click.command()
@run_argument
@json_option
def diff(name: str, as_json: bool) -> None:
    """Print a run's change so far, to read or to `git apply`. RUN is an id, a prefix of one, or `last`."""
    from orchestra.report.gaps import gaps_of
    from orchestra.runs.api import find

    async def read() -> tuple["RunState", bytes]:
        run = await find(name)
        return await run.run_state(), await run.patch()

    run_state, patch = asyncio.run(read())
    run_id = run_state.spec.id
    if as_json:
        print_json({"id": run_id, "patch": patch.decode(errors="replace")})
    elif not patch:
        say(f"Run {run_id} has changed nothing.", err=True)
    elif sys.stdout.isatty():
        print_diff(patch, gaps_of(run_state))
    else:
        click.echo(patch, nl=False)


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1, shell_complete=run_ids)
@click.option(
    "--timeout", metavar="T", help=f"Give up after this long, such as 90 or 5m, and exit {TIMED_OUT}."
)
@json_option
def wait(names: tuple[str, ...], timeout: str | None, as_json: bool) -> int:
    """Wait until runs end or need your input. The default is `last`.

    The exit code is that of the first run that did not succeed.
    """
    from orchestra.report.result import result_of
    from orchestra.runs.api import find

    async def watch() -> list["RunState"]:
        runs = [await find(name) for name in names or ["last"]]
        with suppress(TimeoutError):
            async with asyncio.timeout(_seconds(timeout)):
                for run in runs:
                    await run.wait()
        return [await run.run_state() for run in runs]

    run_states = asyncio.run(watch())
    if as_json and len(run_states) > 1:
        print_json([result_of(run_state) for run_state in run_states])
    else:
        for run_state in run_states:
            print_stored(run_state, as_json=as_json)
    if any(run_state.status.is_live for run_state in run_states):
        return TIMED_OUT
    return next(filter(None, (run_state.status.exit_code for run_state in run_states)), 0)


def _seconds(timeout: str | None) -> float | None:
    if timeout is None:
        return None
    from orchestra.config.user_settings import from_flags

    return from_flags({"timeout": timeout}).timeout
