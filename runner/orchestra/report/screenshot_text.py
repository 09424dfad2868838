"""Renders the runner's pictures in Markdown, for `report.md` and for a pull request."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestra.core.effects import Previewed
from orchestra.core.text import count, one_line
from orchestra.forges import sanitise
from orchestra.report.phrases import code
from orchestra.report.screenshots import NamedComparison, picture_files, screens_of

MAX_SHOWN = 10


@dataclass(frozen=True)
class PictureLinks:
    """Where a reader finds the pictures. Both fields are the runner's own text."""

    addresses: Mapping[str, str] = field(default_factory=dict)
    """By each picture's commit."""
    elsewhere: str = ""
    """A sentence on where those without an address are."""


def local_links(preview: Previewed | None) -> PictureLinks:
    """Return the links for a report that lies in the artifacts folder."""
    addresses = {media.commit: path for path, media in reversed(list(picture_files(preview)))}
    return PictureLinks(addresses, "All the pictures are in `screenshots/`.")


def shown_screens(preview: Previewed | None) -> list[NamedComparison]:
    """Return the screens whose pictures are embedded: the first that are not known to be unchanged."""
    return [screen for screen in screens_of(preview) if not screen.is_unchanged][:MAX_SHOWN]


def screenshot_text(preview: Previewed | None, links: PictureLinks, max_length: int) -> str:
    """Return a table of pictures for each screen that differs, and one line for those that do not."""
    if preview is None:
        return ""

    def text(words: str) -> str:
        return sanitise.table_cell(one_line(words, max_length))

    screens, shown = screens_of(preview), shown_screens(preview)[: max_length // 100]
    same = [screen for screen in screens if screen.is_unchanged]
    parts = [text(f"The runner could not take its pictures. {preview.problem}") if preview.problem else ""]
    for screen in shown:
        parts += [text(f"{code(screen.name)}: {screen.finding}"), _table(screen, links)]
    if rest := len(screens) - len(shown) - len(same):
        parts.append(f"Not shown here: {count(rest, 'more screen')}.")
    if same:
        parts.append(text(f"No difference: {', '.join(code(screen.name) for screen in same)}."))
    if rest or any(media.commit not in links.addresses for each in shown for media in each.pictures.values()):
        parts.append(links.elsewhere)
    return "\n\n".join(filter(None, parts))


def _table(screen: NamedComparison, links: PictureLinks) -> str:
    cells = {
        side.capitalize(): f"![{side.capitalize()}]({address})"
        for side, media in screen.pictures.items()
        if (address := links.addresses.get(media.commit))
    }
    rows = (cells, ["---"] * len(cells), cells.values())
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) if cells else ""
