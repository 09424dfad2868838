"""Renders the body of a pull request."""

import re
from collections.abc import Callable
from dataclasses import replace

from orchestra.core.spending import dollars
from orchestra.core.text import count
from orchestra.forges import sanitise
from orchestra.forges.bodies import MARK, fit
from orchestra.report import markdown
from orchestra.report.markdown import ReportSection, join
from orchestra.report.run_state import RunState
from orchestra.report.screenshot_text import PictureLinks
from orchestra.report.task_story import TaskStory, story_after, story_line
from orchestra.report.template import Section, sections_of

# The most characters that any one text may keep, tried in turn until the body fits.
_MAX_LENGTHS = (30_000, 12_000, 5_000, 2_000, 800, 300, 100)
_GOAL_IN_VIEW = 1_000
_RUNS_IN_VIEW = 20
_LINK = re.compile(r"^Closes #(\d+)\r?$", re.M)


def pull_request_body(
    run_state: RunState,
    template: str | None,
    limit: int,
    story: TaskStory | None = None,
    hide: Callable[[str], str] = str,
    links: PictureLinks | None = None,
) -> str:
    """Return a body of at most `limit` characters, laid out by the repository's template if it has one.

    To fit, long texts are shortened first, and then the template is dropped. The proof and the flags always
    stay. `story` is that of the whole task, and `hide` takes secrets out of its hidden copy.
    """
    top = join([f"{MARK} -->", story_line(story, limit // 4, hide) if story else ""])
    story = story or story_after(None, [], run_state)
    for sections in (sections_of(template or ""), []):
        for max_length in _MAX_LENGTHS:
            text = join([top, _arranged(run_state, story, sections, max_length, links)])
            if len(text) <= limit:
                return text
    parts = markdown.parts(run_state, _MAX_LENGTHS[-1])
    essentials = (str(parts[name]) for name in ("flags", "proof"))
    return fit(join([top, markdown.opening(run_state, _MAX_LENGTHS[-1]), _link(story), *essentials]), limit)


def linked_issue(body: str) -> int | None:
    """Return the issue that a body written by us closes. Sanitised text cannot contain such a line."""
    match = _LINK.search(body)
    return int(match[1]) if match else None


def _arranged(
    run_state: RunState,
    story: TaskStory,
    sections: list[Section],
    max_length: int,
    links: PictureLinks | None,
) -> str:
    whole = replace(run_state, spec=replace(run_state.spec, goal=story.goal), plan=story.plan)
    parts = {"link": ReportSection("", _link(story)), **markdown.parts(whole, max_length, links)}
    cost, reproduce = parts.pop("cost"), parts.pop("reproduce")
    parts["history"] = ReportSection("History", _history(story, max_length))
    parts |= {
        "cost": ReportSection(cost.title, join([_whole_cost(story), cost.text])),
        "reproduce": reproduce,
    }
    parts["goal"] = _folded(parts["goal"])
    filled = []
    for section in sections:
        answer = parts.pop(section.topic).text if section.topic in parts else ""
        heading = section.title and f"## {sanitise.table_cell(section.title)}"
        filled += [heading, answer, sanitise.markdown(section.kept_when_filled if answer else section.text)]
    first = [str(parts.pop(name)) for name in ("link", "flags") if name in parts]
    return join([markdown.opening(run_state, max_length), *first, *filled, *map(str, parts.values())])


def _folded(goal: ReportSection) -> ReportSection:
    """Collapse a long goal, which would push the change and its proof off the screen."""
    if len(goal.text) <= _GOAL_IN_VIEW:
        return goal
    return ReportSection(
        goal.title, join(["<details><summary>As it was given</summary>", goal.text, "</details>"])
    )


def _link(story: TaskStory) -> str:
    return f"Closes #{story.issue}" if story.issue else ""


def _history(story: TaskStory, max_length: int) -> str:
    """Return a table of the task's latest runs, unless it has had only one, with one commit."""
    if len(story.runs) == 1 and len(story.runs[0].commits) < 2:
        return ""
    shown = story.runs[-min(_RUNS_IN_VIEW, max_length // 100) :]
    rows = (
        [
            f"`{run.id}`",
            "; ".join(f"{commit} {subject}" for commit, subject in run.commits),
            run.verdict,
            dollars(run.cost_usd),
        ]
        for run in shown
    )
    note = f"These are the latest {count(len(shown), 'run')}." if len(shown) < len(story.runs) else ""
    return join([note, markdown.table(["Run", "Commits", "Verdict", "Cost"], rows)])


def _whole_cost(story: TaskStory) -> str:
    if len(story.runs) == 1:
        return ""
    unknown = ", besides models whose price is unknown" * any(run.cost_usd is None for run in story.runs)
    return f"**{dollars(story.cost_usd)} for the whole task**{unknown}. The latest run:"
