"""A scrolling page of text. What agents wrote is shown as `Line`s, which are never parsed as markup."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from textual.content import Content
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from orchestra.core.text import inert

MAX_LINE_LENGTH = 5_000
GOOD, BAD, NOTICE, BUSY = "$text-success", "$text-error", "$text-warning", "$text-primary"
MUTED = "$foreground 60%"
STYLES = {"good": GOOD, "bad": BAD, "warn": NOTICE, "busy": BUSY, "plain": ""}
"""The style for each tone of a verdict."""


def plain(text: str, style: str = "") -> Content:
    """Return text that any widget shows literally. Given a `str`, Textual would interpret the markup in it."""
    return Content.styled(inert(text), style) if style else Content(inert(text))


@dataclass(frozen=True)
class Line:
    """One line of a page, before wrapping."""

    text: str = ""
    style: str = ""
    margin: str = ""
    """A label or number, beside which the text wraps."""


class Page(ScrollView, can_focus=True):
    """A page of lines. It draws only the rows in view, so a long log or diff scrolls as fast as a short one."""

    def __init__(self, id: str, *, follows: bool = False) -> None:
        """With `follows`, the page stays scrolled to its end until the user scrolls away."""
        super().__init__(id=id)
        self.lines: list[Line] = []
        self._follows = follows
        self._rows: list[Line] = []
        self._width = 0

    def clear(self) -> None:
        self.show([])
        self.scroll_home(animate=False, immediate=True)

    def show(self, lines: Iterable[Line]) -> None:
        """Replace the page's lines."""
        at_end = self.is_vertical_scroll_end
        self.lines, self._rows = [], []
        self._add(lines, at_end)

    def extend(self, lines: Iterable[Line]) -> None:
        """Add lines at the end."""
        self._add(lines, self.is_vertical_scroll_end)

    def on_resize(self) -> None:
        if (width := self.scrollable_content_region.width) not in (0, self._width):
            self._width = width
            self.show(self.lines)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        row = self._rows[index] if index < len(self._rows) else Line()
        padding = " " * (self._width - len(row.margin) - cell_len(row.text))
        content = plain(row.margin, MUTED) + plain(row.text + padding, row.style)
        strips = Visual.to_strips(self, content, content.cell_length or 1, 1, self.visual_style)
        return strips[0].adjust_cell_length(self._width, self.rich_style)

    def _add(self, lines: Iterable[Line], at_end: bool) -> None:
        for line in lines:
            self.lines.append(line)
            # A page that has never been shown has no width yet.
            self._rows += _wrapped(line, self._width) if self._width else ()
        self.virtual_size = Size(self._width, len(self._rows))
        if self._follows and at_end:
            self.scroll_end(animate=False, x_axis=False)
        self.refresh()


def _wrapped(line: Line, width: int) -> Iterator[Line]:
    margin, room = line.margin, max(width - len(line.margin), 8)
    for text in inert(line.text).expandtabs(4).split("\n"):
        if len(text) > MAX_LINE_LENGTH:
            text = f"{text[:MAX_LINE_LENGTH]} [{len(text) - MAX_LINE_LENGTH:,} more characters]"
        for row in [text] if cell_len(text) <= room else (piece.plain for piece in Content(text).wrap(room)):
            yield Line(row, line.style, margin)
            margin = " " * len(margin)
