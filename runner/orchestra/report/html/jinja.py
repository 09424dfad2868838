"""The template environment. Whatever a template prints is escaped, and stripped of control codes."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from jinja2 import BytecodeCache, Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined

from orchestra.core.spending import dollars
from orchestra.core.text import clip, count, inert, one_line
from orchestra.report import phrases
from orchestra.report.html import prose

TEMPLATES = Path(__file__).with_name("templates")
STATIC = Path(__file__).with_name("static")


@cache
def environment(*folders: Path) -> Environment:
    """Return the Jinja environment. A template in one of `folders` overrides the shared one of the same name."""
    made = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        bytecode_cache=_bytecode_cache(),
    )
    made.filters |= {
        "basename": os.path.basename,
        "clip": clip,
        "counted": count,
        "dollars": dollars,
        "drawing": prose.drawing,
        "duration": phrases.duration,
        "grouped": "{:,}".format,
        "inline": prose.inline,
        "markdown": prose.markdown,
        "moment": lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds"),
        "one_line": one_line,
    }
    return made


def _shown(value: object) -> object:
    return inert(value) if type(value) is str and not value.isprintable() else value


def _bytecode_cache() -> BytecodeCache | None:
    """Return a cache in `__pycache__`, if it is writable. Compiling the templates takes longer than filling them."""
    folder = TEMPLATES / "__pycache__"
    with suppress(OSError):
        folder.mkdir(exist_ok=True)
    return FileSystemBytecodeCache(str(folder)) if os.access(folder, os.W_OK) else None
