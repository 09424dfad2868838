"""Names and describes the runner's pictures of the app, before and after the change."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestra.core.effects import Previewed
from orchestra.core.media import Media
from orchestra.core.preview import ScreenComparison
from orchestra.core.text import one_line

FOLDER = "screenshots"
SIDES = ("before", "after", "difference")
_SUFFIXES = {"image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}


@dataclass(frozen=True)
class NamedComparison:
    """One comparison, with the names that reports give it."""

    number: int
    comparison: ScreenComparison

    @property
    def name(self) -> str:
        return one_line(self.comparison.name, 200) or f"Screen {self.number}"

    @property
    def pictures(self) -> dict[str, Media]:
        """Its pictures by side, in the order of `SIDES`."""
        return {side: media for side in SIDES if (media := getattr(self.comparison, side))}

    @property
    def is_unchanged(self) -> bool:
        shown = self.comparison
        return bool(shown.before and shown.after) and not (
            shown.difference or shown.changed or shown.breakage
        )

    @property
    def finding(self) -> str:
        """One sentence on how its two sides compare."""
        shown = self.comparison
        if shown.breakage:
            return one_line(f"It fails with the change. {shown.breakage}", 500)
        if not (shown.before and shown.after):
            lacking = " or ".join(side for side in SIDES[:2] if side not in self.pictures)
            return one_line(f"There is no picture {lacking} the change. {shown.problem}", 500)
        if self.is_unchanged:
            return "No difference."
        return f"{f'{shown.changed:.1%}' if shown.changed >= 0.001 else 'Under 0.1%'} of the pixels differ."

    def path(self, side: str) -> str | None:
        """Return where a side's picture is among the artifacts. Names in events may come from another machine."""
        if not (media := self.pictures.get(side)):
            return None
        words = re.sub(r"[^a-z0-9]+", "-", self.comparison.name.lower())[:60].strip("-") or "home"
        return f"{FOLDER}/{self.number:02}-{words}-{side}.{_SUFFIXES.get(media.media_type, 'png')}"


def screens_of(preview: Previewed | None) -> list[NamedComparison]:
    """Return a preview's screens, in the order in which they were taken."""
    return [NamedComparison(*numbered) for numbered in enumerate(preview.comparisons if preview else (), 1)]


def picture_files(preview: Previewed | None) -> Iterator[tuple[str, Media]]:
    """Yield each of a preview's pictures, with its path among the artifacts."""
    for screen in screens_of(preview):
        yield from ((str(screen.path(side)), media) for side, media in screen.pictures.items())
