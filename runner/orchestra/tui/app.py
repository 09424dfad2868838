"""The terminal application."""

import asyncio
from collections import Counter
from contextlib import suppress
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Footer, Static

from orchestra.core.crash import describe
from orchestra.core.errors import OrchestraError, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.text import count, inert
from orchestra.runs.api import find
from orchestra.runs.fleet import fleet_of
from orchestra.tasks.board import Board, Glance, glance_at
from orchestra.tasks.listing import Listing, known_repositories
from orchestra.tasks.task import Task
from orchestra.tui import dialogs
from orchestra.tui.page import BAD, BUSY, MUTED, NOTICE, plain
from orchestra.tui.run_view import PAGES, RunView
from orchestra.tui.task_list import MAX_TASKS, TaskList

_POLL_SECONDS = 0.5


class RunsApp(App[None]):
    """Shows the list of tasks beside a run of the chosen one, and keeps both up to date."""

    TITLE = "Orchestra"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (100, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "dialog('approve')", "Approve"),
        Binding("r", "dialog('reject')", "Reject"),
        Binding("s", "dialog('send')", "Send"),
        Binding("c", "dialog('cancel')", "Cancel"),
        Binding("u", "dialog('resume')", "Resume"),
        Binding("m", "merge", "Merge"),
        Binding("k", "dialog('take')", "Take attempt"),
        Binding("left_square_bracket", "other_run(-1)", "Earlier run", key_display="["),
        Binding("right_square_bracket", "other_run(1)", show=False),
        Binding("n", "new_run", "New run"),
        Binding("i", "pick_issue", "Issues"),
        Binding("e", "everywhere", "All/here"),
        Binding("t", "toggle_dark", "Light/dark", show=False),
        Binding("escape", "focus('tasks')", show=False),
        Binding("q", "quit", "Quit"),
        *(Binding(str(number), f"show_page('{name}')", show=False) for number, name in enumerate(PAGES, 1)),
    ]

    def __init__(self, repository: str | None, *, everywhere: bool = False, first: str | None = None) -> None:
        super().__init__()
        self._repository = repository
        self._everywhere = everywhere or repository is None
        self._reload_now = asyncio.Event()
        self._offered: list[object] = []
        self._home = orchestra_home()
        self._board, self._fleet = Board(self._home), fleet_of(self._home)
        self._bar, self._list, self.view = Static(id="bar"), TaskList("tasks", first), RunView()
        self._warning = Static(id="warning")

    def compose(self) -> ComposeResult:
        yield self._bar
        yield self._warning
        hint = (
            "Press n to give a goal, or i to pick an issue."
            if self._repository
            else "Open a repository to start one."
        )
        yield Static(f"No tasks yet. {hint}", id="empty")
        yield Container(self._list, self.view, id="main")
        yield Footer()

    def on_mount(self) -> None:
        self._list.focus()
        self.run_worker(self._poll())

    def on_option_list_option_highlighted(self) -> None:
        self._reload_now.set()

    def on_option_list_option_selected(self) -> None:
        self.view.page.focus()

    def on_tabbed_content_tab_activated(self) -> None:
        self._reload_now.set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key's action applies now. Textual hides those that do not."""
        task = self._list.chosen_task
        if action in ("new_run", "pick_issue", "everywhere"):
            return self._repository is not None
        if action == "merge":
            return task is not None and task.can_merge
        if action == "other_run":
            return task is not None and len(task.stored_runs) > 1
        return action != "dialog" or self._applies(str(parameters[0]))

    def action_dialog(self, name: str) -> None:
        assert self.view.run and self.view.run_state
        dialog, _ = dialogs.DIALOGS[name]
        self.push_screen(dialog(self.view.run, self.view.run_state), lambda _: self._reload_now.set())

    def action_merge(self) -> None:
        assert self._list.chosen_task
        self.push_screen(dialogs.merge(self._list.chosen_task), lambda _: self._reload_now.set())

    def action_other_run(self, by: int) -> None:
        self._list.step_through_runs(by)
        self._reload_now.set()

    def action_new_run(self) -> None:
        self.run_worker(self._offer_new_run(with_issues=False), group="new", exclusive=True)

    def action_pick_issue(self) -> None:
        self.notify("Asking the forge for its open issues…", timeout=2)
        self.run_worker(self._offer_new_run(with_issues=True), group="new", exclusive=True)

    async def _offer_new_run(self, *, with_issues: bool) -> None:
        assert self._repository
        try:
            definitions = await asyncio.to_thread(dialogs.definitions_in, self._repository)
            issues = await asyncio.to_thread(dialogs.issues_in, self._repository) if with_issues else []
        except OrchestraError as error:
            self.notify(inert(str(error)), severity="error", markup=False)
        else:
            self.push_screen(dialogs.new_run(self._repository, definitions, issues, self._choose))

    def action_everywhere(self) -> None:
        self._everywhere = not self._everywhere
        if self.view.run_state and self.view.run_state.spec.repository != self._repository:
            self._list.choose_run(None)
        self._reload_now.set()

    def action_show_page(self, name: str) -> None:
        reading = self.focused is not self._list
        self.view.show_page(name)
        if reading:
            self.call_after_refresh(self.view.page.focus)

    def _applies(self, name: str) -> bool:
        run_state, (_, applies) = self.view.run_state, dialogs.DIALOGS[name]
        return run_state is not None and run_state.spec.id == self._list.chosen_run and applies(run_state)

    def _choose(self, run_id: str) -> None:
        self._list.choose_run(run_id)
        self._reload_now.set()

    async def _poll(self) -> None:
        """Reload at intervals, or sooner when asked.

        Nothing else reads the store, so a slow answer about one run is never shown for another.
        """
        while True:
            self._reload_now.clear()
            try:
                await self._reload()
            except Exception as error:
                self._bar.update(plain(describe(error), BAD))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reload_now.wait(), _POLL_SECONDS)

    async def _reload(self) -> None:
        if self._fleet:
            await self._fleet.discover(self._repository, limit=MAX_TASKS)
        listing, shown = await asyncio.to_thread(self._read)
        self._show(listing, shown)
        task, chosen = self._list.chosen_task, self._list.chosen_run
        try:
            if chosen != (self.view.run and self.view.run.id):
                self.view.open(await find(chosen) if chosen else None)
            self.view.show_task(task, next((glance for each, glance in shown if each is task), None))
            await self.view.reload()
        except UsageError:
            # `orchestra gc` has removed it.
            self._list.choose_run(None)
        offered: list[object] = [name for name in dialogs.DIALOGS if self._applies(name)]
        offered += [self.check_action(action, ()) for action in ("merge", "other_run")]
        if offered != self._offered:
            self._offered = offered
            self.screen_stack[0].refresh_bindings()

    def _read(self) -> tuple[Listing, list[tuple[Task, Glance]]]:
        is_here = self._repository and not self._everywhere
        roots = [str(self._repository)] if is_here else known_repositories(self._home, self._repository)
        listing = self._board.poll(roots)
        return listing, [(task, glance_at(self._home, task)) for task in listing.tasks[:MAX_TASKS]]

    def _show(self, listing: Listing, shown: list[tuple[Task, Glance]]) -> None:
        self._list.show(shown, with_repository=self._everywhere)
        self.screen_stack[0].set_class(not (shown or self._list.chosen_run), "-empty")
        states = Counter(task.state for task in listing.tasks)
        bar = plain("Orchestra  ", "bold") + plain(count(len(listing.tasks), "task"))
        for number, words, style in (
            (states["needs_you"], "needs you" if states["needs_you"] == 1 else "need you", NOTICE),
            (states["working"], "working", BUSY),
            (states["in_review"], "in review", ""),
        ):
            bar += plain(f"  {number} {words}" * bool(number), style)
        bar += plain(f"  {'all repositories' if self._everywhere else self._repository}", MUTED)
        if bar != self._bar.content:
            self._bar.update(bar)
        if (warning := plain("\n".join(listing.warnings), NOTICE)) != self._warning.content:
            self._warning.update(warning)
        self._warning.display = bool(listing.warnings)
