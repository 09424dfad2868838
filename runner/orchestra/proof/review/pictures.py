"""Chooses and describes the pictures of the app that the reviewer is shown."""

from dataclasses import replace

from orchestra.core.effects import Previewed
from orchestra.core.media import Media
from orchestra.core.preview import ScreenComparison
from orchestra.core.text import one_line

MAX_SHOWN = 3
"""Screens, each with up to three pictures."""


def pictures_for_review(previewed: Previewed | None) -> tuple[str, tuple[Media, ...]]:
    """Return a section for the reviewer's task, and the pictures that it names: those that changed most."""
    if not previewed:
        return "", ()
    screens = list(enumerate(previewed.comparisons, 1))
    by_change = sorted(
        screens, key=lambda pair: -(1 if pair[1].after and not pair[1].before else pair[1].changed)
    )
    shown = [pair for pair in by_change if pair[1].difference or pair[1].problem][:MAX_SHOWN] or screens[:1]
    media = tuple(
        replace(picture, name=f"{number}-{side}.png")
        for number, screen in sorted(shown, key=lambda pair: pair[0])
        for side, picture in (
            ("before", screen.before),
            ("after", screen.after),
            ("difference", screen.difference),
        )
        if picture and (side != "before" or picture.commit != (screen.after and screen.after.commit))
    )
    lines = [f"{number}. {screen.name}: {_outcome(screen)}" for number, screen in screens]
    text = "\n".join(lines) or f"There are no pictures. {one_line(previewed.problem, 1000)}"
    return f"\n\n# The app before and after the change, as the runner saw it\n\n{text}", media


def _outcome(screen: ScreenComparison) -> str:
    if screen.problem:
        return one_line(screen.problem, 500)
    return (
        f"{screen.changed:.2%} of the pixels differ, marked in red."
        if screen.difference
        else "no difference."
    )
