"""The overview page: what a run needs from the user, then its checks, then the rest."""

from collections.abc import Iterable, Iterator

from orchestra.core.proof import Check, Proof
from orchestra.core.spec import BACKGROUND
from orchestra.core.spending import dollars
from orchestra.core.text import count
from orchestra.report.details import details_of, what_to_try
from orchestra.report.phrases import AFTER, MARKS, results_of
from orchestra.report.run_state import RunState
from orchestra.report.verdict import summary_title
from orchestra.tui.page import MUTED, NOTICE, STYLES, Line

_LOG_LINES = 20
_ITEMS_IN_A_LIST = 50


def overview_of(run_state: RunState) -> Iterator[Line]:
    """Yield the overview's lines, leaving out empty sections."""
    to_try = what_to_try(run_state)
    sections: dict[str, Iterable[Line]] = {
        "The plan to approve": _plan(run_state.reason if run_state.wants_approval else ""),
        "The question": _text(run_state.reason if run_state.wants_answer else ""),
        "Why it stopped": _text(
            "" if run_state.wants_approval or run_state.wants_answer else run_state.reason
        ),
        **{
            detail.title: [
                Line(str(item), STYLES[item.tone], f"{MARKS[item.tone]} ")
                for item in detail.first(_ITEMS_IN_A_LIST)
            ]
            for detail in details_of(run_state)
        },
        "Checks": _checks(run_state.proof) if run_state.proof else (),
        f"To try the {to_try} yourself": _text(f"orchestra shell {run_state.spec.id}" if to_try else ""),
        summary_title(run_state): _text("" if run_state.wants_approval else run_state.summary),
        "Plan": _plan("" if run_state.wants_approval else run_state.plan),
        "Goal": _text(run_state.spec.goal.partition(BACKGROUND)[0]),
        "Attached": (Line(f"{media.name} ({media.summary})") for media in run_state.spec.attachments),
        "Warnings": (
            Line(text, NOTICE, "! ") for text in filter(None, [run_state.spec.label, *run_state.warnings])
        ),
        "Cost": _costs(run_state),
        "Where": _locations(run_state),
    }
    for title, section in sections.items():
        if lines := list(section):
            yield from (Line(title, "bold $text-accent"), *lines, Line())


def _text(text: str) -> list[Line]:
    return [Line(text.strip())] if text.strip() else []


def _plan(text: str) -> Iterator[Line]:
    for line in text.strip().splitlines():
        if line.startswith("- [x] "):
            yield Line(line[6:], MUTED, "✓ ")
        else:
            yield Line(line[6:], margin="○ ") if line.startswith("- [ ] ") else Line(line)


def _checks(proof: Proof) -> Iterator[Line]:
    ran = [check for check in proof.checks if check.head]
    if not ran:
        yield Line("No checks were run, so this change is not verified.", NOTICE)
    for check in ran:
        yield from _check(check, proof)
    if proof.passed is False:
        yield from (Line(line, MUTED, "│ ") for line in proof.feedback.strip().splitlines()[-_LOG_LINES:])


def _check(check: Check, proof: Proof) -> Iterator[Line]:
    results = results_of(check, proof)
    tone, width = results[AFTER].tone, max(map(len, results))
    yield Line(f"{MARKS[tone]} {check.command}", STYLES[tone])
    for column, result in results.items():
        yield Line(result.text, margin=f"  {column.lower():{width}}  ")


def _costs(run_state: RunState) -> Iterator[Line]:
    spending = run_state.spending
    width = max(map(len, spending.by_agent), default=0)
    for agent, spent in spending.by_agent.items():
        figures = (dollars(spent.cost_usd), count(spent.steps, "step"), count(spent.tokens.total, "token"))
        yield Line(f"{agent:{width}}  {', '.join(figures)}, {spending.models[agent]}")


def _locations(run_state: RunState) -> Iterator[Line]:
    places = {
        "repository": run_state.spec.repository,
        "branch": run_state.branch,
        "pull request": run_state.pr_url,
        "artifacts": None if run_state.status.is_live else run_state.spec.artifacts,
    }
    yield from (Line(place, margin=f"{label:14}") for label, place in places.items() if place)
    yield from (Line(f"{kept.ref}  {kept.reason}", margin=f"{'kept':14}") for kept in run_state.kept)
