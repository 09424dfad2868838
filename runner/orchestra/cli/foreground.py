"""Runs a run in this terminal, or starts it in the background."""

import asyncio
import sys
from collections.abc import Awaitable, Callable

import click

from orchestra.cli.output import print_json, say, warn
from orchestra.cli.progress import ProgressPrinter
from orchestra.cli.summary import print_outcome
from orchestra.config.run_request import RunRequest
from orchestra.core.concurrency import uninterrupted
from orchestra.core.extensions import Extensions
from orchestra.report.result import result_of
from orchestra.report.run_state import RunState
from orchestra.runs.api import find, launch
from orchestra.runs.handle import Run
from orchestra.runs.signals import until_signalled

Action = Callable[[Run], Awaitable[bool | None]]
"""Restarts a run. It returns False if the run was already live, and only got a message."""


def run_in_foreground(
    request: RunRequest, extensions: Extensions | None = None, *, prompts: bool = False
) -> RunState:
    """Start a run, show its progress, and return its state once it stops.

    With `prompts`, a plan or question is put to the user at the terminal, if there is one.
    """

    async def start() -> RunState:
        with ProgressPrinter() as progress:
            return await wait_or_cancel(await launch(request, extensions, on_event=progress))

    run_state = until_signalled(start())
    return _prompt_while_waiting(run_state) if prompts else run_state


def run_in_background(request: RunRequest, *, as_json: bool) -> None:
    """Start a run in a process of its own, and print its id."""

    async def start() -> RunState:
        return await (await launch(request, detach=True)).run_state()

    run_state = until_signalled(start())
    for warning in run_state.warnings:
        warn(warning)
    _print_detached(run_state, as_json)


def continue_run(name: str, action: Action, *, detach: bool, as_json: bool) -> int:
    """Apply an action to an existing run, and return the exit code: the run's own, if it ran here."""
    run_state, restarted = until_signalled(_act(name, action, detach))
    if restarted:
        return report_outcome(run_state, detach=detach, as_json=as_json)
    say(f"Sent. Run {run_state.spec.id} reads it at its next step.", err=True)
    if as_json:
        print_json(result_of(run_state))
    return 0


def report_outcome(run_state: RunState, *, detach: bool, as_json: bool) -> int:
    """Print the outcome of a run that this command started or restarted, and return the exit code."""
    if detach:
        _print_detached(run_state, as_json)
        return 0
    run_state = run_state if as_json else _prompt_while_waiting(run_state)
    print_outcome(run_state, as_json=as_json)
    return run_state.status.exit_code


def is_interactive() -> bool:
    """Return whether there is a terminal at which to prompt the user."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


async def _act(name: str, action: Action, detach: bool) -> tuple[RunState, bool]:
    """Apply an action, and wait unless detached. Return the run's state, and whether the action restarted it."""
    found = await find(name)
    with ProgressPrinter(after=len(await found.events())) as progress:
        run = await find(found.id, on_event=progress)
        restarted = await action(run) is not False
        return await (wait_or_cancel(run) if restarted and not detach else run.run_state()), restarted


async def wait_or_cancel(run: Run) -> RunState:
    """Wait for a run, and return its state.

    A signal cancels the run. Later signals are ignored, so that it can save its work.
    """

    async def stop() -> None:
        await run.cancel()
        await run.wait()

    try:
        await run.wait()
    except asyncio.CancelledError:
        await uninterrupted(asyncio.create_task(stop()))
    return await run.run_state()


def _prompt_while_waiting(run_state: RunState) -> RunState:
    """Put the run's plans and questions to the user, until it ends or they leave it waiting."""
    while (
        is_interactive()
        and (run_state.wants_approval or run_state.wants_answer)
        and (action := _ask(run_state))
    ):
        run_state, _ = until_signalled(_act(run_state.spec.id, action, False))
    return run_state


def _ask(run_state: RunState) -> Action | None:
    """Prompt for an approval or an answer. Return the action to take, or None to leave the run waiting."""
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
