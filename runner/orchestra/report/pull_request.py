"""Renders the body of a pull request."""

import re

from orchestra.forges import sanitise
from orchestra.forges.bodies import MARK, fit
from orchestra.report import markdown
from orchestra.report.markdown import Part, join
from orchestra.report.run_state import RunState
from orchestra.report.template import Section, sections_of

# The most characters that any one text may keep, tried in turn until the body fits.
_MAX_LENGTHS = (30_000, 12_000, 5_000, 2_000, 800, 300, 100)
_GOAL_IN_VIEW = 1_000
_LINK = re.compile(r"^Closes #(\d+)\r?$", re.M)


def pull_request_body(run_state: RunState, template: str | None, limit: int) -> str:
    """Return a body of at most `limit` characters, laid out by the repository's template if it has one.

    To fit, long texts are shortened first, and then the template is dropped. The proof and the flags always
    stay.
    """
    for sections in (sections_of(template or ""), []):
        for max_length in _MAX_LENGTHS:
            text = _arranged(run_state, sections, max_length)
            if len(text) <= limit:
                return text
    parts = markdown.parts(run_state, _MAX_LENGTHS[-1])
    essentials = (str(parts[name]) for name in ("flags", "proof"))
    return fit(
        join([f"{MARK} -->", markdown.opening(run_state, _MAX_LENGTHS[-1]), _link(run_state), *essentials]),
        limit,
    )


def linked_issue(body: str) -> int | None:
    """Return the issue that a body written by us closes. Sanitised text cannot contain such a line."""
    match = _LINK.search(body)
    return int(match[1]) if match else None


def _arranged(run_state: RunState, sections: list[Section], max_length: int) -> str:
    parts = {"link": Part("", _link(run_state)), **markdown.parts(run_state, max_length)}
    parts["goal"] = _folded(parts["goal"])
    filled = []
    for section in sections:
        answer = parts.pop(section.topic).text if section.topic in parts else ""
        heading = section.title and f"## {sanitise.table_cell(section.title)}"
        filled += [heading, answer, sanitise.markdown(section.kept_when_filled if answer else section.text)]
    first = [str(parts.pop(name)) for name in ("link", "flags") if name in parts]
    return join(
        [f"{MARK} -->", markdown.opening(run_state, max_length), *first, *filled, *map(str, parts.values())]
    )


def _folded(goal: Part) -> Part:
    """Collapse a long goal, which would push the change and its proof off the screen."""
    if len(goal.text) <= _GOAL_IN_VIEW:
        return goal
    return Part(goal.title, join(["<details><summary>As it was given</summary>", goal.text, "</details>"]))


def _link(run_state: RunState) -> str:
    return f"Closes #{run_state.spec.issue}" if run_state.spec.issue else ""
