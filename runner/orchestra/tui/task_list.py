"""The list of tasks."""

from collections.abc import Sequence
from pathlib import PurePath

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from orchestra.core.text import age, count, one_line
from orchestra.tasks.board import Glance
from orchestra.tasks.task import Task, pull_number
from orchestra.tui.page import MUTED, STYLES, plain

MAX_TASKS = 200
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
    "pull": "◇",
    "merge": "◆",
}


class TaskList(OptionList):
    """The list from which the user chooses a task, and one of its runs."""

    def __init__(self, id: str, first_run: str | None) -> None:
        super().__init__(id=id)
        self._tasks: dict[str, Task] = {}
        self._key: str | None = None
        self._asked_for = first_run
        """A run that the user chose. It need not be of any task in the list."""

    @property
    def chosen_task(self) -> Task | None:
        return self._tasks.get(self._key or "")

    @property
    def chosen_run(self) -> str | None:
        """The run to show: the one that was asked for, or else the chosen task's current one."""
        task = self.chosen_task
        return self._asked_for or (task.run.id if task and task.run else None)

    def choose_run(self, run_id: str | None) -> None:
        """Choose a run, and with the next `show` its task. With None, choose the first task."""
        self._asked_for, self._key = run_id, None

    def step_through_runs(self, by: int) -> None:
        """Choose an earlier or a later run of the chosen task."""
        runs = self.chosen_task.stored_runs if self.chosen_task else ()
        if self.chosen_run in runs:
            self._asked_for = runs[(runs.index(self.chosen_run) + by) % len(runs)]

    def watch_highlighted(self, highlighted: int | None) -> None:
        super().watch_highlighted(highlighted)
        if highlighted is not None and (key := self.options[highlighted].id) != self._key:
            self._key, self._asked_for = key, None

    def show(self, tasks: Sequence[tuple[Task, Glance]], *, with_repository: bool) -> None:
        """Update the list. The highlight stays on the chosen task, even if that has moved."""
        self._tasks = {_key(task): task for task, _ in tasks}
        prompts = {_key(task): _prompt(task, glance, with_repository) for task, glance in tasks}
        if self._key not in prompts:
            wanted = (key for key, task in self._tasks.items() if self._asked_for in (None, *task.runs))
            self._key = next(wanted, None)
        current, asked_for = self._key, self._asked_for
        with self.prevent(OptionList.OptionHighlighted):
            if list(prompts) != [option.id for option in self.options]:
                self.set_options(Option(prompt, id) for id, prompt in prompts.items())
            for option, (id, prompt) in zip(self.options, prompts.items(), strict=True):
                if option.prompt != prompt:
                    self.replace_option_prompt(id, prompt)
            self.highlighted = list(prompts).index(current) if current else None
        self._key, self._asked_for = current, asked_for


def links_of(task: Task) -> list[str]:
    """Return short names for a task's issue and pull request."""
    number, kind = pull_number(task.pr_url), "draft" if task.pull and task.pull.draft else "PR"
    return [f"#{task.issue}"] * bool(task.issue) + [f"{kind} {number}"] * bool(number)


def _key(task: Task) -> str:
    return f"{task.repository}\n{task.id}"


def _prompt(task: Task, glance: Glance, with_repository: bool) -> Content:
    badge = glance.badge
    mark, style = ICONS[badge.icon], STYLES[badge.tone] or MUTED
    is_live = task.state == "working" and task.run
    facts = [
        *links_of(task),
        *[task.cost] * bool(task.runs),
        count(task.run.steps, "step") if is_live and task.run else age(task.updated),
        *[PurePath(task.repository).name] * with_repository,
    ]
    says_why = glance.why and task.state in ("needs_you", "working", "blocked", "queued")
    return Content.assemble(
        plain(f"{mark} ", style),
        plain(one_line(task.title, 200)),
        plain(f"\n  {badge.label.lower()}", style),
        plain(f" · {one_line(' · '.join(facts), 200)}", MUTED),
        plain(f"\n  {one_line(glance.why, 200)}" if says_why else "", MUTED),
    )
