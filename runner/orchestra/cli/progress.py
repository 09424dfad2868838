"""A run's progress on stderr: plain lines, and on a terminal a live footer with what each agent is doing."""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from orchestra.cli.output import plain, say
from orchestra.core.events import Event
from orchestra.core.spending import Spending
from orchestra.core.text import one_line
from orchestra.report.lines import describe_call, lines_of
from orchestra.report.wording import spent_line

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live


class Progress:
    """A listener for the journal. `earlier` are the events from before this process."""

    def __init__(self, earlier: Sequence[Event], *, live: bool = True) -> None:
        self._spending = Spending(earlier)
        self._clock_start = time.monotonic() - earlier[-1].elapsed
        self._doing: dict[str, tuple[str, list[str]]] = {}
        self._runner_doing = ""
        self._live: Live | None = None
        self._wants_live = live and sys.stderr.isatty()

    def __enter__(self) -> "Progress":
        if self._wants_live:
            from rich.console import Console
            from rich.live import Live
            from rich.spinner import Spinner

            self._spinner = Spinner("dots", style="cyan")
            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._live = Live(
                console=console, get_renderable=self._footer, transient=True, refresh_per_second=8
            )
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, event: Event) -> None:
        self._spending.add(event)
        self._track(event)
        color = "yellow" if event.kind in ("warning", "network_refused", "agent_stopped") else None
        for line in lines_of(event):
            if self._live:
                self._live.console.print(plain(line), style=color or ("" if event.path else "dim"))
            else:
                say(line, err=True, color=color)

    def _track(self, event: Event) -> None:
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
        rows += filter(None, [self._runner_doing])
        self._spinner.update(text=spent_line(self._spending.total, time.monotonic() - self._clock_start))
        texts = (
            Text(f"  {plain(one_line(row, 300))}", "cyan", no_wrap=True, overflow="ellipsis") for row in rows
        )
        return Group(Text(), self._spinner, *texts)
