"""Driving a run in this terminal."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

from orchestra.cli.output import say, warn
from orchestra.cli.progress import Progress
from orchestra.core.home import orchestra_home
from orchestra.core.text import one_line
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.report.story import Story
from orchestra.runs.creation import create
from orchestra.runs.driver import drive
from orchestra.runs.preparation import Prepared, prepare
from orchestra.runs.recorded import team_of
from orchestra.runs.request import Extensions, RunRequest

T = TypeVar("T")


def run_in_foreground(request: RunRequest, extensions: Extensions | None = None) -> Story:
    extensions = extensions or Extensions()

    async def start() -> Story:
        prepared = await prepare(request, extensions, orchestra_home())
        _announce(prepared)
        with create(prepared, orchestra_home()) as ownership:
            return await drive_with_progress(ownership, extensions)

    return until_signalled(start())


async def drive_with_progress(ownership: Ownership, extensions: Extensions) -> Story:
    with Store(orchestra_home()) as store:
        earlier = store.events(ownership.run_id)
    typed_by_hand = any(
        "manual" in (agent.provider, (agent.model or "").partition("/")[0])
        for agent in team_of(earlier).all_agents()
    )
    with Progress(earlier, live=not typed_by_hand) as progress:
        return await drive(ownership, orchestra_home(), extensions, listeners=[progress])


def until_signalled(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C, `kill` and a closed terminal all cancel the work, which then stops cleanly."""

    async def main() -> T:
        task = asyncio.create_task(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Under nohup, a closed terminal is meant to change nothing.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _announce(prepared: Prepared) -> None:
    spec, environment = prepared.spec, prepared.spec.environment
    say(f"Run {spec.id}: {one_line(spec.goal, 100)}", err=True, bold=True)
    image = f", {environment.image}" if environment.image and spec.sandbox == "docker" else ""
    for label, text in (
        ("Team", ", ".join(dict.fromkeys(agent.id for agent in prepared.team.all_agents()))),
        ("Sandbox", f"{spec.sandbox or 'none needed'}{image}"),
        ("Setup", "; ".join(environment.setup) or "none"),
        ("Checks", "; ".join(environment.checks) or "none, so a change will not be verified"),
    ):
        say(f"  {label:<9}{text}", err=True)
    for warning in prepared.warnings:
        warn(warning)
