"""Driving a run in this terminal, or handing it to the background."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import click

from orchestra.cli.output import print_json, say, warn
from orchestra.cli.progress import ProgressPrinter
from orchestra.cli.summary import print_outcome
from orchestra.config.run_request import RunRequest
from orchestra.core.home import orchestra_home
from orchestra.report.result import result_of
from orchestra.report.run_state import RunState
from orchestra.runs.api import find, launch
from orchestra.runs.extensions import Extensions
from orchestra.runs.handle import Run
from orchestra.runs.signals import until_signalled

__all__ = [
    "carry_on",
    "conclude",
    "run_in_background",
    "run_in_foreground",
    "until_signalled",
    "wait_or_cancel",
]

Action = Callable[[Run], Awaitable[bool | None]]
"""Sets a run going, or returns False where it only reached one that was live."""


def run_in_foreground(
    request: RunRequest, extensions: Extensions | None = None, *, prompts: bool = False
) -> RunState:
    """With `prompts`, a run that parks asks on the terminal, if there is one."""

    async def start() -> RunState:
        with ProgressPrinter() as progress:
            return await wait_or_cancel(await launch(request, extensions, on_event=progress))

    run_state = until_signalled(start())
    return _converse(run_state, extensions) if prompts else run_state


def run_in_background(request: RunRequest, *, as_json: bool) -> None:
    async def start() -> RunState:
        return await (await launch(request, detach=True)).run_state()

    run_state = until_signalled(start())
    for warning in run_state.warnings:
        warn(warning)
    _print_detached(run_state, as_json)


def carry_on(name: str, action: Action, *, detach: bool, as_json: bool) -> int:
    """Returns the exit code: the run's own, if it was driven here."""
    run_state, went_on = until_signalled(_act(name, action, None, detach))
    if went_on:
        return conclude(run_state, detach=detach, as_json=as_json)
    say(f"Sent. Run {run_state.spec.id} reads it at its next step.", err=True)
    if as_json:
        print_json(result_of(run_state))
    return 0


def conclude(run_state: RunState, *, detach: bool, as_json: bool) -> int:
    """Report on a run that this command set going. Returns the exit code."""
    if detach:
        _print_detached(run_state, as_json)
        return 0
    run_state = run_state if as_json else _converse(run_state, None)
    print_outcome(run_state, as_json=as_json)
    return run_state.status.exit_code


def has_person() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


async def _act(
    name: str, action: Action, extensions: Extensions | None, detach: bool
) -> tuple[RunState, bool]:
    found = await find(name)
    with ProgressPrinter(after=len(await found.events())) as progress:
        run = Run(found.id, orchestra_home(), extensions, progress)
        went_on = await action(run) is not False
        return await (wait_or_cancel(run) if went_on and not detach else run.run_state()), went_on


async def wait_or_cancel(run: Run) -> RunState:
    """A signal cancels the run, and no further one keeps it from saving its work."""

    async def stop() -> None:
        await run.cancel()
        await run.wait()

    try:
        await run.wait()
    except asyncio.CancelledError:
        stopping = asyncio.create_task(stop())
        while not stopping.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([stopping])
        stopping.result()
    return await run.run_state()


def _converse(run_state: RunState, extensions: Extensions | None) -> RunState:
    while (
        has_person() and (run_state.wants_approval or run_state.wants_answer) and (action := _ask(run_state))
    ):
        run_state, _ = until_signalled(_act(run_state.spec.id, action, extensions, False))
    return run_state


def _ask(run_state: RunState) -> Action | None:
    """None leaves the run waiting."""
    say(f"\n{'The plan' if run_state.wants_approval else 'A question for you'}:", err=True, bold=True)
    say(f"{run_state.reason}\n", err=True)
    how = "Approve? y, n, or say what to change" if run_state.wants_approval else "Your answer"
    try:
        reply = click.prompt(f"{how} (Enter to decide later)", "", show_default=False, err=True).strip()
    except click.Abort:
        return None
    if not reply:
        return None
    if run_state.wants_answer:
        return lambda run: run.send(reply)
    if reply.lower() in ("y", "yes"):
        return lambda run: run.approve()
    return lambda run: run.reject("" if reply.lower() in ("n", "no") else reply)


def _print_detached(run_state: RunState, as_json: bool) -> None:
    run = run_state.spec.id
    if as_json:
        print_json(result_of(run_state))
    else:
        say(run)
    say(f"In the background. Follow it with `orchestra logs -f {run}`, or `orchestra wait {run}`.", err=True)
