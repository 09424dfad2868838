"""The view of one run."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static, TabbedContent, TabPane

from orchestra.core.effects import Landed
from orchestra.core.errors import OrchestraError
from orchestra.core.notes import RunEnded, RunStarted
from orchestra.core.text import one_line
from orchestra.report.gaps import gaps_of
from orchestra.report.phrases import spent_line
from orchestra.report.run_state import RunState
from orchestra.report.running_checks import RunningChecks
from orchestra.report.verdict import standing_of
from orchestra.runs.handle import Run
from orchestra.tui.contents import diff_of, log_of
from orchestra.tui.overview import overview_of
from orchestra.tui.page import BAD, BUSY, MUTED, STYLES, Line, Page, plain
from orchestra.tui.run_list import ICONS

PAGES = ("overview", "log", "diff")


class RunView(Vertical):
    """Shows a run's outcome above its overview, log and diff pages."""

    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None
        self.run_state: RunState | None = None
        """The run as it is shown."""
        self._recorded: RunState | None = None
        self._checks = RunningChecks()
        self._seq = 0
        self._diff_is_stale = True

    def compose(self) -> ComposeResult:
        yield Static(id="subject")
        yield Static(id="outcome")
        with TabbedContent():
            for number, name in enumerate(PAGES, 1):
                with TabPane(Content.assemble((f"{number} ", MUTED), name.title()), id=f"{name}-tab"):
                    yield Page(name, follows=name == "log")

    @property
    def page(self) -> Page:
        """The page in view."""
        return self._page(self.query_one(TabbedContent).active.removesuffix("-tab"))

    def show_page(self, name: str) -> None:
        self.query_one(TabbedContent).active = f"{name}-tab"

    def open(self, run: Run) -> None:
        """Switch to another run. The next `reload` fills the pages."""
        self.run, self.run_state, self._recorded, self._seq, self._diff_is_stale = run, None, None, 0, True
        self._checks = RunningChecks()
        for name in PAGES:
            self._page(name).clear()

    async def reload(self) -> None:
        """Update the pages. It reads only new events, and reads the diff only while that is in view."""
        if self.run is None:
            return
        status = await self.run.status()
        events = await self.run.events(self._seq)
        self._recorded = run_state = self._recorded or RunState.of(events[:1])
        for event in events:
            run_state.add(event)
            self._checks.add(event)
            self._seq = event.seq
            self._diff_is_stale |= bool(event.checkpoint) or isinstance(
                event.payload, Landed | RunStarted | RunEnded
            )
        run_state = run_state.standing_at(status)
        if events or run_state != self.run_state:
            self.run_state = run_state
            subject = plain(one_line(run_state.subject or run_state.spec.goal, 300), "bold")
            self.query_one("#subject", Static).update(subject)
            self.query_one("#outcome", Static).update(_outcome(run_state, self._checks))
            self._page("overview").show(overview_of(run_state))
            self._page("log").extend(line for event in events for line in log_of(event))
        if self._diff_is_stale and self.page.id == "diff":
            self._diff_is_stale = False
            try:
                self._page("diff").show(diff_of(await self.run.patch(), gaps_of(run_state)))
            except OrchestraError as error:
                self._page("diff").show([Line(str(error), BAD)])

    def _page(self, name: str) -> Page:
        return self.query_one(f"#{name}", Page)


def _outcome(run_state: RunState, checks: RunningChecks) -> Content:
    badge = standing_of(run_state)
    return Content.assemble(
        plain(f"{ICONS[badge.icon]} {badge.sentence}", STYLES[badge.tone]),
        *(plain(f"\n  {line}", BUSY) for line in checks.lines if run_state.status.is_live),
        plain(f"\n{run_state.spec.id} · {spent_line(run_state.spending.total, run_state.seconds)}", MUTED),
    )
