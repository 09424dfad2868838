"""Planning several runs from one command: the issues of a list, or the items of a checklist."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import Problem, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import BACKGROUND
from orchestra.core.text import clip, one_line
from orchestra.forges.dependencies import in_order
from orchestra.repo.repository import Repository
from orchestra.runs.prepare import trusted_settings
from orchestra.runs.task_start import TaskStart

MAX_RUNS = 50
_ITEM = re.compile(r"(?:[-*+]|\d{1,9}[.)])[ \t]+\[([ xX])](?:[ \t]+(.*))?")


@dataclass(frozen=True)
class PlannedRun:
    """One run of a series."""

    name: str
    request: RunRequest
    needs: tuple[str, ...] = ()
    """The names of the earlier runs that must succeed first."""
    follows_previous: bool = False
    """It is stacked on the last run that made a change."""


@dataclass(frozen=True)
class Item:
    """One item of a checklist, with its details."""

    text: str
    is_done: bool
    line: int


@dataclass(frozen=True)
class Checklist:
    title: str
    """All that stands outside the items."""
    items: tuple[Item, ...]
    has_prose: bool
    """Whether that is more than one line on top."""


def read_checklist(text: str) -> Checklist:
    """Split Markdown into the items of its task list at the margin, and the rest."""
    items: list[tuple[re.Match[str], int, list[str]]] = []
    rest: list[str] = []
    in_item = in_fence = has_prose = False
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), 1):
        if not in_fence and (match := _ITEM.fullmatch(line.rstrip())):
            items.append((match, number, []))
            in_item = True
        elif in_item and not line[:1].strip():
            items[-1][2].append(line)
        elif line.strip():
            is_underline = len(rest) == 1 and not line.strip("=- ")
            has_prose = has_prose or bool(items) or (bool(rest) and not is_underline)
            in_item, in_fence = False, in_fence != line.startswith(("```", "~~~"))
            rest += [] if is_underline else [line]
    found = (
        Item(f"{match[2] or ''}\n{textwrap.dedent(chr(10).join(details))}".strip(), match[1] != " ", number)
        for match, number, details in items
    )
    return Checklist("\n".join(rest).strip().lstrip("# "), tuple(found), has_prose)


def plan_stack(request: RunRequest, checklist: Checklist, name: str) -> list[PlannedRun]:
    """Return a run for each item that is not ticked, each stacked on the one before. `name` is the file's."""
    items, title = checklist.items, one_line(checklist.title.partition("\n")[0], 200)
    if all(item.is_done for item in items):
        cause = "Every item is ticked." if items else "There is no checklist here."
        raise UsageError(Problem(cause, "Write each step as `- [ ] …`, or pass --no-stack.", name))
    if empty := next((item for item in items if not (item.text or item.is_done)), None):
        raise UsageError(Problem("This item is empty.", "Say what to do, or remove it.", name, empty.line))
    _refuse_too_many(sum(not item.is_done for item in items))
    planned: list[PlannedRun] = []
    for place, item in enumerate(items, 1):
        if item.is_done:
            continue
        outline = "\n".join(
            f"{number}. {one_line(other.text, 200)} ({_standing(other, number - place)})"
            for number, other in enumerate(items, 1)
        )
        background = (
            "Each step becomes a change of its own, so do this one only, and leave the checks passing."
            f"\n\n{clip(checklist.title, 20_000)}\n\n{clip(outline, 20_000)}"
        )
        whole = f"This is step {place} of {len(items)}" + (f" of “{title}”." if title else ".")
        goal = f"{item.text}\n\n{whole}{BACKGROUND}{background}"
        needs = tuple(run.name for run in planned[-1:])
        planned.append(PlannedRun(f"step {place}", replace(request, goal=goal), needs, follows_previous=True))
    return planned


def plan_issues(request: RunRequest, numbers: Sequence[int], home: OrchestraHome) -> list[PlannedRun]:
    """Return a run for each issue, each after those that it depends on. Raise `UsageError` if one never could start."""
    _refuse_too_many(len(numbers))
    repository = Repository.open(request.repo, home)
    _, settings = trusted_settings(request, repository, Extensions(), home)
    tasks = TaskStart(request, repository, settings.loaded.team, home)
    for number in numbers:
        tasks.refuse_circle(number)
        for dependency in tasks.dependencies(number):
            if dependency not in numbers and not request.read_only:
                tasks.parent_for(number, dependency)
    return [
        PlannedRun(
            f"issue {number}",
            replace(request, issue=number),
            tuple(f"issue {other}" for other in tasks.dependencies(number) if other in numbers),
        )
        for number in in_order(numbers, tasks.dependencies)
    ]


def _standing(item: Item, distance: int) -> str:
    return "done" if item.is_done or distance < 0 else "for later" if distance else "yours"


def _refuse_too_many(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UsageError(f"That makes {runs} runs, and one command starts at most {MAX_RUNS}. Split them up.")
