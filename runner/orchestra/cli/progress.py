"""Prints a run's progress to stderr. On a terminal, a live footer shows what each agent is doing."""

import sys
import time
from typing import TYPE_CHECKING

from orchestra.cli.output import plain, say
from orchestra.core.effects import (
    AgentStarted,
    AgentStopped,
    EnvironmentChosen,
    ModelCalled,
    TaskEnded,
    TaskGiven,
    ToolUsed,
)
from orchestra.core.environment import SETUP_AGENT, Environment
from orchestra.core.events import Event
from orchestra.core.notes import CheckProgress, Forked, NetworkRefused, ProgressNote, RunStarted, WarningNote
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Spending
from orchestra.core.text import one_line
from orchestra.report.lines import describe_call, lines_of
from orchestra.report.phrases import spent_line
from orchestra.report.running_checks import RunningChecks, is_interim

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live


class ProgressPrinter:
    """An event listener that must get all of a run's events, and prints those whose `seq` is above `after`."""

    def __init__(self, after: int = 0, *, of_fork: bool = False) -> None:
        """With `of_fork`, skip the events that were copied from the original run."""
        self._after = after
        self._in_inherited_events = of_fork
        self._id = ""
        self._settings: list[Event] = []
        self._spending = Spending()
        self._clock_start = 0.0
        self._doing: dict[str, tuple[str, list[str]]] = {}
        self._runner_doing = ""
        self._checks = RunningChecks()
        self._live: Live | None = None

    def __enter__(self) -> "ProgressPrinter":
        return self

    def _begin(self, event: Event) -> None:
        """Start the clock and, on a terminal that the `manual` model does not need, the footer."""
        from orchestra.records.stored_settings import team_of
        from orchestra.runs.detach import is_played_by_hand

        self._clock_start = time.monotonic() - event.elapsed
        if sys.stderr.isatty() and not self._live and not is_played_by_hand(team_of(self._settings)):
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner

            self._spinner = Spinner("dots", style="cyan")
            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(
                console=console, get_renderable=self._footer, transient=True, refresh_per_second=8
            )
            self._live.start()

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, event: Event) -> None:
        self._spending.add(event)
        payload = event.payload
        if isinstance(payload, RunSpec | RunStarted):
            self._settings.append(event)
        if isinstance(payload, RunSpec):
            self._id = payload.id
        elif isinstance(payload, Forked) and payload.id == self._id:
            self._in_inherited_events = False
        if event.seq <= self._after or (self._in_inherited_events and not isinstance(payload, RunSpec)):
            return
        if isinstance(payload, RunSpec):
            _announce(event)
        elif isinstance(payload, EnvironmentChosen) and self._settings:
            _announce_environment(RunSpec.of(self._settings[0]).sandbox, payload.environment)
        elif isinstance(payload, RunStarted) and not payload.queued:
            self._begin(event)
        self._track(event)
        if self._live and is_interim(event):
            return
        color = "yellow" if isinstance(payload, WarningNote | NetworkRefused | AgentStopped) else None
        for line in lines_of(event):
            if self._live:
                self._live.console.print(plain(line), style=color or ("" if event.path else "dim"))
            else:
                say(line, err=True, color=color)

    def _track(self, event: Event) -> None:
        """Update what the footer says that the runner and each agent are doing."""
        self._checks.add(event)
        match event.payload:
            case CheckProgress():
                pass
            case payload if not event.path:
                self._runner_doing = payload.text if isinstance(payload, ProgressNote) else ""
            case AgentStarted():
                self._doing[event.path] = (event.agent, [])
            case TaskGiven() if event.agent in self._spending.by_agent:
                self._doing[event.path] = (event.agent, [])
            case ModelCalled(reply=reply):
                calls = [describe_call(call.name, call.arguments) for call in reply.calls]
                self._doing[event.path] = (event.agent, calls)
                self._runner_doing = ""
            case ToolUsed() if event.path in self._doing:
                del self._doing[event.path][1][:1]
            case TaskEnded():
                self._doing.pop(event.path, None)

    def _footer(self) -> "RenderableType":
        from rich.console import Group
        from rich.text import Text

        rows = [f"{agent}: {next(iter(calls), 'thinking')}" for agent, calls in list(self._doing.values())]
        rows += self._checks.lines or filter(None, [self._runner_doing])
        self._spinner.update(text=spent_line(self._spending.total, time.monotonic() - self._clock_start))
        texts = (
            Text(f"  {plain(one_line(row, 300))}", "cyan", no_wrap=True, overflow="ellipsis") for row in rows
        )
        return Group(Text(), self._spinner, *texts)


def _announce(created: Event) -> None:
    """Print the run's goal, team, sandbox, setup and checks."""
    from orchestra.records.stored_settings import team_of

    spec = RunSpec.of(created)
    say(f"Run {spec.id}: {one_line(spec.goal, 100)}", err=True, bold=True)
    if spec.engines:
        from orchestra.config.engines import variants

        # Each attempt has a team of its own.
        _say_field("Attempts", ", ".join(map(str, variants(spec.engines, spec.models))))
    else:
        titles = dict.fromkeys(agent.title for agent in team_of([created]).all_agents())
        _say_field("Team", SETUP_AGENT if spec.setup_only else ", ".join(titles))
    if spec.environment.stage != "detected" or not spec.sandbox:
        _announce_environment(spec.sandbox, spec.environment)


def _announce_environment(sandbox: str | None, environment: Environment) -> None:
    from orchestra.environment.image import describe_image

    _say_field(
        "Sandbox",
        f"docker, {describe_image(environment)}" if sandbox == "docker" else sandbox or "none needed",
    )
    _say_field("Setup", "; ".join(environment.setup) or "none")
    _say_field("Checks", "; ".join(environment.checks) or "none, so a change will not be verified")


def _say_field(label: str, text: str) -> None:
    say(f"  {label:<9}{text}", err=True)
