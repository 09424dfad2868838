"""The form dialog and its fields."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Checkbox, Input, Label, Select, Static, TextArea

from orchestra.core.crash import describe
from orchestra.tui.page import plain


def field(label: str, widget: Widget) -> Widget:
    """Return a widget with a label beside it."""
    return Horizontal(Label(label), widget, classes="field")


def line_field(id: str, label: str, hint: str) -> Widget:
    """Return a labelled, single-line input."""
    return field(label, Input(placeholder=hint, id=id, compact=True))


def text_field(id: str, hint: str) -> Widget:
    """Return a multi-line input."""
    return TextArea(placeholder=hint, id=id, compact=True, highlight_cursor_line=False)


class FormDialog(ModalScreen[None]):
    """A modal form. If its action fails, it shows the error and keeps what was typed."""

    AUTO_FOCUS = "TextArea, Input, #submit"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "submit", priority=True),
        Binding("escape", "close"),
    ]

    def __init__(
        self,
        title: str,
        about: str,
        fields: Sequence[Widget],
        verb: str,
        act: Callable[..., Awaitable[object]],
    ) -> None:
        """On submit, call `act` with each field's value under its id. A blank single-line input is None."""
        super().__init__()
        self._title, self._about, self._fields, self._verb, self._act = title, about, fields, verb, act

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog"):
            yield Static(plain(self._title), id="title")
            if self._about:
                yield VerticalScroll(Static(plain(self._about)), id="about")
            yield from self._fields
            yield VerticalScroll(Static(), id="error")
            with Horizontal(id="buttons"):
                yield Button(f"{self._verb}  ^s", "primary", id="submit", compact=True)
                yield Button("Back  esc", id="back", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_submit() if event.button.id == "submit" else self.action_close()

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_close(self) -> None:
        if not self._buttons.disabled:
            self.dismiss()

    def action_submit(self) -> None:
        # A second press while the first is being handled would start, and pay for, a second run.
        if not self._buttons.disabled:
            self._buttons.disabled = True
            self.run_worker(self._submit())

    @property
    def _buttons(self) -> Widget:
        return self.query_one("#buttons")

    async def _submit(self) -> None:
        try:
            await self._act(**self._values())
        except Exception as error:
            self.query_one("#error").display = True
            self.query_one("#error Static", Static).update(plain(describe(error)))
            self._buttons.disabled = False
        else:
            self.dismiss()

    def _values(self) -> dict[str, Any]:
        return {
            **{str(widget.id): widget.text for widget in self.query(TextArea)},
            **{str(widget.id): widget.value.strip() or None for widget in self.query(Input)},
            **{str(widget.id): widget.value for widget in self.query(Checkbox)},
            **{str(widget.id): widget.value for widget in self.query(Select)},
        }
