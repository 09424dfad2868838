"""One run: its outcome, and its overview, log and diff, kept up to date."""

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static, TabbedContent, TabPane

from orchestra.core.errors import OrchestraError
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.report.story import Story
from orchestra.report.wording import headline, spent_line
from orchestra.runs.handle import Run
from orchestra.tui.contents import diff_of, log_of
from orchestra.tui.overview import overview_of
from orchestra.tui.page import BAD, MUTED, NOTICE, Line, Page, plain
from orchestra.tui.run_list import LOOKS

PAGES = ("overview", "log", "diff")


class RunView(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None
        self.story: Story | None = None
        """The run as it is shown."""
        self._recorded: Story | None = None
        self._seq = 0
        self._diff_is_stale = True

    def compose(self) -> ComposeResult:
        yield Static(id="outcome")
        with TabbedContent():
            for number, name in enumerate(PAGES, 1):
                with TabPane(Content.assemble((f"{number} ", MUTED), name.title()), id=f"{name}-tab"):
                    yield Page(name, follows=name == "log")

    @property
    def page(self) -> Page:
        return self._page(self.query_one(TabbedContent).active.removesuffix("-tab"))

    def turn_to(self, name: str) -> None:
        self.query_one(TabbedContent).active = f"{name}-tab"

    def open(self, run: Run) -> None:
        self.run, self.story, self._recorded, self._seq, self._diff_is_stale = run, None, None, 0, True
        for name in PAGES:
            self._page(name).clear()

    async def catch_up(self) -> None:
        """Reads only the events that are new, and the diff only while it is in view."""
        if self.run is None:
            return
        status = await self.run.status()
        events = await self.run.events(self._seq)
        self._recorded = story = self._recorded or Story.of(events[:1])
        for event in events:
            story.add(event)
            self._seq = event.seq
            self._diff_is_stale |= bool(event.checkpoint) or event.kind == "landed"
        story = story.standing_at(status)
        if events or story != self.story:
            self.story = story
            self.query_one("#outcome", Static).update(_outcome(story))
            self._page("overview").show(overview_of(story))
            self._page("log").extend(line for event in events for line in log_of(event))
        if self._diff_is_stale and self.page.id == "diff":
            self._diff_is_stale = False
            try:
                self._page("diff").show(diff_of(await self.run.patch()))
            except OrchestraError as error:
                self._page("diff").show([Line(str(error), BAD)])

    def _page(self, name: str) -> Page:
        return self.query_one(f"#{name}", Page)


def _outcome(story: Story) -> Content:
    mark, style = LOOKS[story.status]
    unproven = story.status is Status.SUCCEEDED and story.head and not story.verified
    return Content.assemble(
        plain(one_line(story.subject or story.spec.goal, 300), "bold"),
        plain(f"\n{mark} {headline(story)}", NOTICE if unproven else style),
        plain(f"\n{story.spec.id} · {spent_line(story.spending.total, story.seconds)}", MUTED),
    )
