"""The view of one run."""

import asyncio

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.widgets import Static, TabbedContent, TabPane

from orchestra.core.effects import Landed
from orchestra.core.errors import OrchestraError
from orchestra.core.home import orchestra_home
from orchestra.core.notes import RunEnded, RunStarted
from orchestra.core.text import one_line
from orchestra.records.additions import additions_to
from orchestra.report.gaps import gaps_of
from orchestra.report.phrases import spent_line
from orchestra.report.run_state import RunState
from orchestra.report.running_checks import RunningChecks
from orchestra.report.verdict import standing_of
from orchestra.runs.handle import Run
from orchestra.tasks.board import BADGES, Glance
from orchestra.tasks.take_attempt import attempts_of
from orchestra.tasks.task import Task
from orchestra.tui.contents import diff_of, lines_of_attempts, log_of
from orchestra.tui.overview import overview_of
from orchestra.tui.page import BAD, BUSY, MUTED, NOTICE, STYLES, Line, Page, plain
from orchestra.tui.task_list import ICONS, links_of

PAGES = ("overview", "log", "diff", "attempts")


class RunView(Vertical):
    """Shows a run's outcome above its pages, under a line about its task."""

    def __init__(self) -> None:
        super().__init__()
        self.run: Run | None = None
        self.run_state: RunState | None = None
        """The run as it is shown."""
        self._recorded: RunState | None = None
        self._checks = RunningChecks()
        self._seq = 0
        self._diff_is_stale = True
        self._attempts_shown: object = None

    def compose(self) -> ComposeResult:
        yield Static(id="subject")
        yield Static(id="task")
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

    def show_task(self, task: Task | None, glance: Glance | None) -> None:
        """Show the task's state, links and cost. For a task with no run here, that is all there is."""
        self.set_class(self.run is None, "-no-run")
        self.query_one("#task").display = task is not None
        if task is None or glance is None:
            return
        facts = [*links_of(task), *[f"{task.cost} in all"] * bool(task.runs)]
        if self.run and self.run.id in task.runs and len(task.runs) > 1:
            facts.append(f"run {task.runs.index(self.run.id) + 1} of {len(task.runs)}")
        state = BADGES[task.state]
        line = plain(state.label, STYLES[state.tone]) + plain("".join(f" · {fact}" for fact in facts), MUTED)
        texts = {"task": line + plain(f" · {one_line(task.reason, 300)}" * bool(self.run and task.reason))}
        if self.run is None:
            where = "Its runs are not stored on this machine." if task.runs else "It has no run yet."
            about = "\n".join(filter(None, [glance.why, where, task.issue_url, task.pr_url]))
            texts |= {"subject": plain(task.title, "bold"), "outcome": plain(f"\n{about}")}
        for name, text in texts.items():
            if (widget := self.query_one(f"#{name}", Static)).content != text:
                widget.update(text)

    def open(self, run: Run | None) -> None:
        """Switch to another run, or to none. The next `reload` fills the pages."""
        self.run, self.run_state, self._recorded, self._seq, self._diff_is_stale = run, None, None, 0, True
        self._checks, self._attempts_shown = RunningChecks(), None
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
        if is_changed := bool(events or run_state != self.run_state):
            self.run_state = run_state
            subject = plain(one_line(run_state.subject or run_state.spec.goal, 300), "bold")
            self.query_one("#subject", Static).update(subject)
            self.query_one("#outcome", Static).update(_outcome(run_state, self._checks))
            self._page("overview").show(overview_of(run_state))
            self._page("log").extend(line for event in events for line in log_of(event))
        page = self.page
        try:
            if page.id == "diff" and self._diff_is_stale:
                self._diff_is_stale = False
                page.show(diff_of(await self.run.patch(), gaps_of(run_state)))
            elif page.id == "attempts" and self._attempts_shown != (run_state.head, run_state.kept):
                self._attempts_shown = run_state.head, list(run_state.kept)
                page.show(
                    lines_of_attempts(await asyncio.to_thread(attempts_of, run_state, orchestra_home()))
                )
        except OrchestraError as error:
            page.show([Line(str(error), BAD)])
        if is_changed and not run_state.status.is_live:
            await self._warn_if_moved(run_state)

    async def _warn_if_moved(self, run_state: RunState) -> None:
        """Say above the verdict if the branch is at a commit that no run has checked."""
        moved = (await asyncio.to_thread(additions_to, run_state, orchestra_home())).unverified
        if moved and run_state is self.run_state:
            outcome = plain(f"! {moved}\n", NOTICE) + _outcome(run_state, self._checks)
            self.query_one("#outcome", Static).update(outcome)

    def _page(self, name: str) -> Page:
        return self.query_one(f"#{name}", Page)


def _outcome(run_state: RunState, checks: RunningChecks) -> Content:
    badge = standing_of(run_state)
    return Content.assemble(
        plain(f"{ICONS[badge.icon]} {badge.sentence}", STYLES[badge.tone]),
        *(plain(f"\n  {line}", BUSY) for line in checks.lines if run_state.status.is_live),
        plain(f"\n{run_state.spec.id} · {spent_line(run_state.spending.total, run_state.seconds)}", MUTED),
    )
