"""Driving a run in this terminal, or handing it to the background."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import click

from orchestra.cli.output import print_json, say, warn
from orchestra.cli.progress import Progress
from orchestra.cli.summary import print_outcome
from orchestra.core.home import orchestra_home
from orchestra.report.result import result_of
from orchestra.report.run_state import Story
from orchestra.runs.api import find, launch
from orchestra.runs.handle import Run
from orchestra.runs.request import Extensions, RunRequest
from orchestra.runs.signals import until_signalled

__all__ = ["attend", "carry_on", "conclude", "run_in_background", "run_in_foreground", "until_signalled"]

Action = Callable[[Run], Awaitable[bool | None]]
"""Sets a run going, or returns False where it only reached one that was live."""


def run_in_foreground(
    request: RunRequest, extensions: Extensions | None = None, *, prompts: bool = False
) -> Story:
    """With `prompts`, a run that parks asks on the terminal, if there is one."""

    async def start() -> Story:
        with Progress() as progress:
            return await attend(await launch(request, extensions, on_event=progress))

    story = until_signalled(start())
    return _converse(story, extensions) if prompts else story


def run_in_background(request: RunRequest, *, as_json: bool) -> None:
    async def start() -> Story:
        return await (await launch(request, detach=True)).story()

    story = until_signalled(start())
    for warning in story.warnings:
        warn(warning)
    _print_detached(story, as_json)


def carry_on(name: str, action: Action, *, detach: bool, as_json: bool) -> int:
    """Returns the exit code: the run's own, if it was driven here."""
    story, went_on = until_signalled(_act(name, action, None, detach))
    if went_on:
        return conclude(story, detach=detach, as_json=as_json)
    say(f"Sent. Run {story.spec.id} reads it at its next step.", err=True)
    if as_json:
        print_json(result_of(story))
    return 0


def conclude(story: Story, *, detach: bool, as_json: bool) -> int:
    """Report on a run that this command set going. Returns the exit code."""
    if detach:
        _print_detached(story, as_json)
        return 0
    story = story if as_json else _converse(story, None)
    print_outcome(story, as_json=as_json)
    return story.status.exit_code


def has_person() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


async def _act(name: str, action: Action, extensions: Extensions | None, detach: bool) -> tuple[Story, bool]:
    found = await find(name)
    with Progress(after=len(await found.events())) as progress:
        run = Run(found.id, orchestra_home(), extensions, progress)
        went_on = await action(run) is not False
        return await (attend(run) if went_on and not detach else run.story()), went_on


async def attend(run: Run) -> Story:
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
    return await run.story()


def _converse(story: Story, extensions: Extensions | None) -> Story:
    while has_person() and (story.wants_approval or story.wants_answer) and (action := _ask(story)):
        story, _ = until_signalled(_act(story.spec.id, action, extensions, False))
    return story


def _ask(story: Story) -> Action | None:
    """None leaves the run waiting."""
    say(f"\n{'The plan' if story.wants_approval else 'A question for you'}:", err=True, bold=True)
    say(f"{story.reason}\n", err=True)
    how = "Approve? y, n, or say what to change" if story.wants_approval else "Your answer"
    try:
        reply = click.prompt(f"{how} (Enter to decide later)", "", show_default=False, err=True).strip()
    except click.Abort:
        return None
    if not reply:
        return None
    if story.wants_answer:
        return lambda run: run.send(reply)
    if reply.lower() in ("y", "yes"):
        return lambda run: run.approve()
    return lambda run: run.reject("" if reply.lower() in ("n", "no") else reply)


def _print_detached(story: Story, as_json: bool) -> None:
    run = story.spec.id
    if as_json:
        print_json(result_of(story))
    else:
        say(run)
    say(f"In the background. Follow it with `orchestra logs -f {run}`, or `orchestra wait {run}`.", err=True)
