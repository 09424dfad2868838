"""Prints results to stdout and everything else to stderr, with terminal escape codes removed."""

import os
from collections.abc import Iterable, Mapping, Sequence

import click

from orchestra.core.codec import to_json
from orchestra.core.text import inert

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_DIFF_COLORS = {"+": "green", "-": "red", "@": "cyan"}


def say(text: str = "", *, err: bool = False, color: str | None = None, bold: bool = False) -> None:
    """Print a line of text, with escape codes removed."""
    text = plain(text)
    click.echo(click.style(text, fg=color, bold=bold or None) if color or bold else text, err=err)


def warn(text: str) -> None:
    """Print a warning to stderr."""
    say(f"Warning: {text}", err=True, color="yellow")


def print_json(value: object) -> None:
    """Print a value as indented JSON. Dataclasses become objects."""
    click.echo(to_json(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns, under a bold header."""
    cells = [[" ".join(inert(str(cell)).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        say("  ".join(map(str.ljust, row, widths)).rstrip(), bold=number == 0)


def print_diff(patch: bytes, gaps: Mapping[str, Mapping[int, str]] | None = None) -> None:
    """Print a patch in color. With `gaps`, a margin marks the lines that the tests miss."""
    from orchestra.report.gaps import with_gaps

    for line, why in with_gaps(patch.decode(errors="replace"), gaps or {}):
        margin = "" if not gaps else "  " if why is None else "! "
        color = _DIFF_COLORS.get(line[:1]) if why is None else "yellow"
        say(margin + line, color=color, bold=line.startswith(("diff ", "--- ", "+++ ")))
        if why is not None:
            say(f"! ^ {why}", color="yellow", bold=True)


def plain(text: str) -> str:
    """Return text that neither a terminal nor GitHub Actions would treat as a command."""
    text = inert(text)
    if os.environ.get("GITHUB_ACTIONS"):
        from orchestra.forges.sanitise import log_line

        return log_line(text)
    return text
