"""Appends a lesson to the AGENTS.md of a working tree."""

import re
from pathlib import Path

from orchestra.config.layers import AGENTS_MD
from orchestra.core.errors import UsageError
from orchestra.lessons.lesson import Lesson

_HEADING = "## Lessons"


def append_lesson(root: Path, lesson: Lesson) -> Path:
    """Add the lesson as the file's last line, with the file's own line ends, and return the file's path."""
    present = {path.name for path in root.iterdir()}
    path = root / next((name for name in AGENTS_MD if name in present), AGENTS_MD[0])
    if not path.resolve().is_relative_to(root.resolve()) or ".git" in path.resolve().parts[len(root.parts) :]:
        raise UsageError(f"{path} is a link that leaves the working tree. Add the lesson to it by hand.")
    try:
        old = path.read_bytes() if path.exists() else b""
        if b"\0" in old:
            raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        with path.open("ab") as file:
            file.write(_addition(old, lesson))
    except OSError as error:
        raise UsageError(f"Could not add the lesson to {path}: {error.strerror}.") from None
    return path


def _addition(old: bytes, lesson: Lesson) -> bytes:
    text = re.sub(r"\r\n?", "\n", old.decode("utf-8-sig", "replace"))
    files = ", ".join(f"`{file}`" for file in lesson.files)
    item = f"- {files}: {lesson.text}{f' ({lesson.url})' if lesson.url else ''}\n"
    if item in text:
        return b""
    added = "\n" if text and not text.endswith("\n") else ""
    # Without a heading of its own, the line would join the last section, which may be one agent's instruction.
    if re.findall(r"^#{1,2} .*\S", text, re.M)[-1:] != [_HEADING]:
        added += ("\n" if text and not text.endswith("\n\n") else "") + f"{_HEADING}\n\n"
    line_end = re.search(rb"\r\n|\r|\n", old)
    return (added + item).encode().replace(b"\n", line_end[0] if line_end else b"\n")
