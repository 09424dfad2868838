"""The list of runs."""

from functools import lru_cache
from pathlib import PurePath

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.core.spending import dollars
from orchestra.core.status import Status
from orchestra.core.text import age, one_line
from orchestra.journal.store import RunRow, Store
from orchestra.report.run_state import RunState
from orchestra.report.verdict import STANDINGS, TELLING_EVENTS, StatusBadge, standing_of
from orchestra.runs.api import list_runs
from orchestra.tui.page import MUTED, STYLES, plain

MAX_RUNS = 200
ICONS = {
    "check": "✓",
    "cross": "✗",
    "dash": "-",
    "spinner": "●",
    "clock": "○",
    "person": "?",
    "half": "◐",
    "pause": "!",
    "alert": "!",
}


async def runs_to_show(repository: str | None) -> list[RunRow]:
    """Return the waiting runs, however old, and then the newest."""
    waiting = await list_runs(repo=repository, statuses=[Status.WAITING], limit=MAX_RUNS)
    newest = await list_runs(repo=repository, limit=MAX_RUNS)
    return list({run.id: run for run in (*waiting, *newest)}.values())


class RunList(OptionList):
    """The list from which the user chooses a run."""

    chosen: str | None = None
    """The run to show. One that was asked for by name need not be in the list."""

    def watch_highlighted(self, highlighted: int | None) -> None:
        super().watch_highlighted(highlighted)
        if highlighted is not None:
            self.chosen = self.options[highlighted].id

    def show(self, runs: list[RunRow], *, with_repository: bool) -> None:
        """Update the list. The highlight stays on the chosen run, even if that has moved."""
        prompts = {run.id: _prompt(run, with_repository) for run in runs}
        self.chosen = current = self.chosen or next(iter(prompts), None)
        with self.prevent(OptionList.OptionHighlighted):
            if list(prompts) != [option.id for option in self.options]:
                self.set_options(Option(prompt, id) for id, prompt in prompts.items())
            for option, (id, prompt) in zip(self.options, prompts.items(), strict=True):
                if option.prompt != prompt:
                    self.replace_option_prompt(id, prompt)
            self.highlighted = list(prompts).index(current) if current in prompts else None


@lru_cache(2 * MAX_RUNS)
def _badge(home: OrchestraHome, run: RunRow) -> StatusBadge:
    """Return a finished run's badge, which unlike its status says whether the change is verified.

    The row changes with every event, so it serves as the cache key.
    """
    with Store(home) as store:
        events = store.events(run.id, kinds=TELLING_EVENTS)
    return standing_of(RunState.of(events)) if events else STANDINGS[run.status]


def _prompt(run: RunRow, with_repository: bool) -> Content:
    badge = _badge(orchestra_home(), run) if run.status.is_finished else STANDINGS[run.status]
    mark, style = ICONS[badge.icon], STYLES[badge.tone] or MUTED
    place = [PurePath(run.repository).name] * with_repository
    facts = one_line(" · ".join([age(run.created), dollars(run.cost_usd), *place]), 200)
    return Content.assemble(
        plain(f"{mark} ", style),
        plain(one_line(run.goal, 200)),
        plain(f"\n  {badge.label.lower()}", style),
        plain(f" · {facts}", MUTED),
    )
