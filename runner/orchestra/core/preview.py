"""The pictures that the runner takes of the project's app, before and after a change."""

from dataclasses import dataclass

from orchestra.core.media import Media


@dataclass(frozen=True)
class ScreenComparison:
    """One screen of the app, on the base and on the change."""

    name: str
    """The page's path, or the step of a walk-through that led to it."""
    before: Media | None = None
    after: Media | None = None
    difference: Media | None = None
    """The picture after, with the pixels that differ marked. None if none do, or if a side is missing."""
    changed: float = 0.0
    """The share of the pixels that differ, from 0 to 1."""
    problem: str = ""
    """Why a side has no picture."""
    breakage: str = ""
    """How the app fails here with the change, if it works without."""
