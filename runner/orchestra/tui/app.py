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
from orchestra.core.status import Status
from orchestra.core.text import count, inert
from orchestra.journal.store import RunRow
from orchestra.runs.api import find
from orchestra.tui import dialogs
from orchestra.tui.page import BAD, BUSY, MUTED, NOTICE, plain
from orchestra.tui.run_list import RunList, runs_to_show
from orchestra.tui.run_view import PAGES, RunView

_POLL_SECONDS = 0.5


class RunsApp(App[None]):
    """Shows the list of runs beside the chosen run, and keeps both up to date."""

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
        Binding("n", "new_run", "New run"),
        Binding("e", "everywhere", "All/here"),
        Binding("t", "toggle_dark", "Light/dark", show=False),
        Binding("escape", "focus('runs')", show=False),
        Binding("q", "quit", "Quit"),
        *(Binding(str(number), f"show_page('{name}')", show=False) for number, name in enumerate(PAGES, 1)),
    ]

    def __init__(self, repository: str | None, *, everywhere: bool = False, first: str | None = None) -> None:
        super().__init__()
        self._repository = repository
        self._everywhere = everywhere or repository is None
        self._reload_now = asyncio.Event()
        self._offered: list[str] = []
        self._bar, self._list, self.view = Static(id="bar"), RunList(id="runs"), RunView()
        self._list.chosen = first

    def compose(self) -> ComposeResult:
        yield self._bar
        hint = "Press n to start one." if self._repository else "Open a repository to start one."
        yield Static(f"No runs yet. {hint}", id="empty")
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
        if action in ("new_run", "everywhere"):
            return self._repository is not None
        return action != "dialog" or self._applies(str(parameters[0]))

    def action_dialog(self, name: str) -> None:
        assert self.view.run and self.view.run_state
        dialog, _ = dialogs.DIALOGS[name]
        self.push_screen(dialog(self.view.run, self.view.run_state), lambda _: self._reload_now.set())

    async def action_new_run(self) -> None:
        assert self._repository
        try:
            definitions = await asyncio.to_thread(dialogs.definitions_in, self._repository)
        except OrchestraError as error:
            self.notify(inert(str(error)), severity="error", markup=False)
        else:
            self.push_screen(dialogs.new_run(self._repository, definitions, self._choose))

    def action_everywhere(self) -> None:
        self._everywhere = not self._everywhere
        if self.view.run_state and self.view.run_state.spec.repository != self._repository:
            self._list.chosen = None
        self._reload_now.set()

    def action_show_page(self, name: str) -> None:
        reading = self.focused is not self._list
        self.view.show_page(name)
        if reading:
            self.call_after_refresh(self.view.page.focus)

    def _applies(self, name: str) -> bool:
        run_state, (_, applies) = self.view.run_state, dialogs.DIALOGS[name]
        return run_state is not None and run_state.spec.id == self._list.chosen and applies(run_state)

    def _choose(self, run_id: str) -> None:
        self._list.chosen = run_id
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
        self._show(await runs_to_show(None if self._everywhere else self._repository))
        try:
            if (chosen := self._list.chosen) and chosen != (self.view.run and self.view.run.id):
                self.view.open(await find(chosen))
            if chosen:
                await self.view.reload()
        except UsageError:
            # `orchestra gc` has removed it.
            self._list.chosen = None
        if (offered := [name for name in dialogs.DIALOGS if self._applies(name)]) != self._offered:
            self._offered = offered
            self.screen_stack[0].refresh_bindings()

    def _show(self, runs: list[RunRow]) -> None:
        self._list.show(runs, with_repository=self._everywhere)
        self.screen_stack[0].set_class(not self._list.chosen, "-empty")
        statuses = Counter(run.status for run in runs)
        bar = plain("Orchestra  ", "bold") + plain(count(len(runs), "run"))
        for status, style in ((Status.WAITING, NOTICE), (Status.RUNNING, BUSY)):
            bar += plain(f"  {statuses[status]} {status}" * bool(statuses[status]), style)
        bar += plain(f"  {'all repositories' if self._everywhere else self._repository}", MUTED)
        if bar != self._bar.content:
            self._bar.update(bar)
