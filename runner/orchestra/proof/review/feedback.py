"""Writing the tasks that take doubts back to the team."""

from collections.abc import Sequence

from orchestra.agents.prompt_files import prompt
from orchestra.core.text import clip
from orchestra.proof.verdict import Doubt, Work

_MAX_POINTS = 20
_MAX_POINT_LENGTH = 2000


def round_task(doubts: Sequence[Doubt], *, changed: bool) -> str:
    """Return the task that asks the team to deal with these doubts."""
    sections = []
    for doubt in doubts:
        if doubt.kind == "checks":
            sections.append(prompt("repair" if changed else "still_needed", feedback=doubt.points[0]))
        else:
            sections.append(prompt(f"doubt_{doubt.kind}", points=bullets(doubt.points)))
    if any(doubt.kind != "checks" for doubt in doubts):
        sections.append(prompt("finish_again"))
    return "\n\n".join(sections)


def nothing_changed_task(work: Work) -> str:
    """Return the task for a team that should have made a change and has none."""
    sections = [prompt("doubt_left_out", points=bullets([work.left_out]))] if work.left_out else []
    return "\n\n".join([*sections, prompt("nothing_changed" if work.outcome == "done" else "finish_again")])


def bullets(points: Sequence[str]) -> str:
    """Return the points as a Markdown list of limited length."""
    lines = [f"- {clip(point, _MAX_POINT_LENGTH)}" for point in points[:_MAX_POINTS]]
    if len(points) > _MAX_POINTS:
        lines.append(f"- and {len(points) - _MAX_POINTS:,} more")
    return "\n".join(lines)
