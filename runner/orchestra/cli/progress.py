"""A run's progress on stderr: plain lines, and on a terminal a live footer with what each agent is doing."""

import sys
import time
from typing import TYPE_CHECKING

from orchestra.cli.output import plain, say
from orchestra.core.codec import from_data
from orchestra.core.events import Event
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Spending
from orchestra.core.text import one_line
from orchestra.report.lines import describe_call, lines_of
from orchestra.report.phrases import spent_line
from orchestra.report.running_checks import RunningChecks, is_check_note, is_interim

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live


class ProgressPrinter:
    """A listener that hears a run from its first event, and shows those whose `seq` is above `after`."""

    def __init__(self, after: int = 0, *, of_fork: bool = False) -> None:
        """What a fork inherits ends with its `forked` note, and is not shown again."""
        self._after = after
        self._inheriting = of_fork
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
        if event.kind in ("run_created", "run_started"):
            self._settings.append(event)
        if event.kind == "run_created":
            self._id = event.data["id"]
        self._inheriting &= not (event.kind == "forked" and event.data["id"] == self._id)
        if event.seq <= self._after or (self._inheriting and event.kind != "run_created"):
            return
        if event.kind == "run_created":
            _announce(event)
        elif event.kind == "run_started" and not event.data.get("queued"):
            self._begin(event)
        self._track(event)
        if self._live and is_interim(event):
            return
        color = "yellow" if event.kind in ("warning", "network_refused", "agent_stopped") else None
        for line in lines_of(event):
            if self._live:
                self._live.console.print(plain(line), style=color or ("" if event.path else "dim"))
            else:
                say(line, err=True, color=color)

    def _track(self, event: Event) -> None:
        self._checks.add(event)
        if is_check_note(event):
            return
        if not event.path:
            self._runner_doing = event.data["text"] if event.kind == "progress" else ""
        elif event.kind == "agent_started" or (
            event.kind == "task" and event.agent in self._spending.by_agent
        ):
            self._doing[event.path] = (event.agent, [])
        elif event.kind == "model":
            calls = event.data["reply"]["calls"]
            self._doing[event.path] = (event.agent, [describe_call(c["name"], c["arguments"]) for c in calls])
            self._runner_doing = ""
        elif event.kind == "tool" and event.path in self._doing:
            del self._doing[event.path][1][:1]
        elif event.kind == "task_ended":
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
    from orchestra.records.stored_settings import team_of

    spec = from_data(RunSpec, created.data)
    environment = spec.environment
    say(f"Run {spec.id}: {one_line(spec.goal, 100)}", err=True, bold=True)
    image = f", {environment.image}" if environment.image and spec.sandbox == "docker" else ""
    for label, text in (
        ("Team", ", ".join(dict.fromkeys(agent.id for agent in team_of([created]).all_agents()))),
        ("Sandbox", f"{spec.sandbox or 'none needed'}{image}"),
        ("Setup", "; ".join(environment.setup) or "none"),
        ("Checks", "; ".join(environment.checks) or "none, so a change will not be verified"),
    ):
        say(f"  {label:<9}{text}", err=True)
