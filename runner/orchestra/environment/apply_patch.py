"""The `apply_patch` command of a sandbox. It edits files by a patch in the format that OpenAI's models write.

It runs in the sandbox, so it uses only the standard library of Python 3.8.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

USAGE = """\
A patch looks like this, and goes on standard input or in one argument:
*** Begin Patch
*** Update File: src/app.py
@@ def greet():
 unchanged line
-old line
+new line
*** Add File: notes.txt
+first line
*** Delete File: old.py
*** End Patch"""
_FILE_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: *(\S.*)")
_LINE_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? *(@@|$)")
_BYTE_ORDER_MARK = "\ufeff"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
# Models copy text more faithfully than the space around it.
_COMPARISONS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


class PatchError(Exception):
    """The patch is malformed, or does not fit the files."""


@dataclass
class Hunk:
    """One change to a file."""

    anchors: list[str] = field(default_factory=list)
    """The texts after `@@`: lines to find, one after another, above the change."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each line's sign, and its text."""
    at_end: bool = False


@dataclass
class PatchSection:
    """The part of a patch that concerns one file."""

    action: str
    path: str
    move_to: str = ""
    hunks: list[Hunk] = field(default_factory=list)


def parse(text: str) -> list[PatchSection]:
    """Return the parts of a patch."""
    lines = text.lstrip(_BYTE_ORDER_MARK).replace("\r\n", "\n").split("\n")
    marks = [line.rstrip() for line in lines]
    if "*** Begin Patch" not in marks or "*** End Patch" not in marks:
        raise PatchError(f"The line `*** Begin Patch` or `*** End Patch` is missing. {USAGE}")
    patches: list[PatchSection] = []
    is_inside = False
    for number, (line, mark) in enumerate(zip(lines, marks), 1):  # noqa: B905 (Python 3.8)
        if mark in ("*** Begin Patch", "*** End Patch"):
            is_inside = mark == "*** Begin Patch"
        elif is_inside and (header := _FILE_HEADER.fullmatch(mark)):
            patches.append(PatchSection(header[1], header[2]))
        elif is_inside and not (patches and _add_line(patches[-1], line)) and mark:
            raise PatchError(f"Line {number} of the patch is out of place: {line[:200]!r}. {USAGE}")
    if not patches:
        raise PatchError(f"The patch names no file. {USAGE}")
    return patches


def _add_line(patch: PatchSection, line: str) -> bool:
    """Add a line of the patch to its file's part. Return False if it cannot stand there."""
    if patch.action == "Delete" or (patch.action == "Add" and line[:1] not in ("+", "")):
        return False
    if line.startswith("*** Move to:"):
        patch.move_to = line.partition(":")[2].strip()
        return True
    if not patch.hunks or (line.startswith("@@") and patch.hunks[-1].lines):
        patch.hunks.append(Hunk())
    hunk = patch.hunks[-1]
    if line.startswith("@@"):
        anchor = _LINE_NUMBERS.sub("", line[2:].strip()).strip()
        hunk.anchors += [anchor] if anchor.strip("@") else []
    elif line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif line[:1] in " +-":
        hunk.lines.append((line[:1], line[1:]))
    else:
        return line.startswith("\\ No newline")
    return True


def _without_blank_ends(lines: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """Drop the empty lines that only separate the parts of a patch. Others stand for empty lines of the file."""
    signed = [index for index, (sign, _) in enumerate(lines) if sign]
    return lines[signed[0] : signed[-1] + 1] if signed else []


def updated(text: str, hunks: list[Hunk], remarks: list[str]) -> str:
    """Return `text` with the hunks applied. Every other byte stays as it was."""
    mark = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
    ending = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"
    lacks_ending = text != mark and not text.endswith("\n")
    lines = re.findall(r"[^\n]*\n", text[len(mark) :] + ending * lacks_ending)
    shown = [_STRAY_BYTE.sub("\ufffd", line.rstrip("\r\n")) for line in lines]
    result: list[str] = []
    position = 0
    for hunk in hunks:
        if not (changes := _without_blank_ends(hunk.lines)):
            continue
        start = _place_of(hunk, [old for sign, old in changes if sign != "+"], shown, position, remarks)
        result += lines[position:start]
        position = start
        for sign, line in changes:
            if sign != "-":
                result.append(line + ending if sign == "+" else lines[position])
            position += sign != "+"
    whole = "".join(result + lines[position:])
    return mark + (re.sub(r"\r?\n\Z", "", whole) if lacks_ending else whole)


def _place_of(hunk: Hunk, old: list[str], lines: list[str], position: int, remarks: list[str]) -> int:
    """Return the index of the line where a hunk starts: its first match at or after `position`."""
    start = position
    for anchor in hunk.anchors:
        # An anchor may be only the start of its line, and may be one that an earlier hunk has passed.
        places = [index for index, line in enumerate(lines) if line.strip() == anchor]
        places = places or [index for index, line in enumerate(lines) if line.strip().startswith(anchor)]
        if not places:
            raise PatchError(f"no line starts with {anchor!r}, which follows `@@`.")
        start = next((index for index in places if index >= start), start)
    if not old:
        return min(start + 1, len(lines)) if hunk.anchors and not hunk.at_end else len(lines)
    for compare in _COMPARISONS:
        if found := list(_matches([*map(compare, lines)], [*map(compare, old)], start)):
            if len(found) > 1 and not hunk.anchors and not hunk.at_end:
                remarks.append(
                    f"a hunk was applied at old line {found[0] + 1}, and also fits at {found[1] + 1}"
                )
            return found[-1] if hunk.at_end else found[0]
    where = f" after line {start}" if start else ""
    raise PatchError(f"these lines are not in the file{where}:\n" + "\n".join(old[:20]))


def _matches(lines: list[str], wanted: list[str], start: int) -> Iterator[int]:
    for index in range(start, len(lines) - len(wanted) + 1):
        if lines[index] == wanted[0] and lines[index : index + len(wanted)] == wanted:
            yield index


class Changes:
    """The files as a patch leaves them. Nothing is written until all of it is known to apply."""

    def __init__(self) -> None:
        self._files: dict[str, str | None] = {}
        self._moved_from: dict[str, str] = {}

    def add(self, patch: PatchSection) -> str:
        """Take in one file's part, and return a line that says what it does."""
        path = os.path.normpath(patch.path)
        if patch.action == "Add":
            self._require_free(path)
            lines = _without_blank_ends([line for hunk in patch.hunks for line in hunk.lines])
            self._files[path] = "".join(f"{text}\n" for _, text in lines)
            return f"Added {path}"
        if not self._exists(path):
            raise PatchError("there is no such file.")
        if patch.action == "Delete":
            self._files[path] = None
            return f"Deleted {path}"
        if not patch.move_to and not any(
            sign in ("+", "-") for hunk in patch.hunks for sign, _ in hunk.lines
        ):
            raise PatchError("its part has no line that starts with `+` or `-`.")
        remarks: list[str] = []
        target, text = os.path.normpath(patch.move_to or path), self._text(path, patch.hunks)
        if target != path:
            self._require_free(target)
            self._files[path], self._moved_from[target] = None, path
        self._files[target] = updated(text, patch.hunks, remarks)
        done = f"Updated {path}" if target == path else f"Moved {path} to {target}"
        return "; ".join([done, *remarks])

    def write(self) -> None:
        for path, text in self._files.items():
            if text is not None:
                os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
                with open(path, "wb") as file:
                    file.write(text.encode(errors="surrogateescape"))
                if os.path.exists(source := self._moved_from.get(path, "")):
                    shutil.copymode(source, path)
        for path, text in self._files.items():
            if text is None and os.path.lexists(path):
                os.unlink(path)

    def _exists(self, path: str) -> bool:
        if path in self._files:
            return self._files[path] is not None
        return os.path.isfile(path) or os.path.islink(path)

    def _require_free(self, path: str) -> None:
        if self._exists(path) or os.path.isdir(path):
            raise PatchError(f"{path} exists already. Update it, or delete it earlier in the patch.")
        folder = path
        while (folder := os.path.dirname(folder)).strip("/"):
            if os.path.isfile(folder) or self._files.get(folder) is not None:
                raise PatchError(f"{folder} is a file, not a folder.")

    def _text(self, path: str, hunks: list[Hunk]) -> str:
        if (text := self._files.get(path)) is None:
            with open(path, "rb") as file:
                text = file.read().decode(errors="surrogateescape")
        if hunks and "\0" in text[:8000]:
            raise PatchError("it is not UTF-8 text.")
        added = (line for hunk in hunks for sign, line in hunk.lines if sign == "+")
        if _STRAY_BYTE.search(text) and not all(line.isascii() for line in added):
            raise PatchError("it is not valid UTF-8, so only ASCII can be added to it.")
        return text


def apply(text: str) -> list[str]:
    """Apply a patch to the files under the current folder, and return a line for each file."""
    changes, report = Changes(), []
    for patch in parse(text):
        try:
            report.append(changes.add(patch))
        except (PatchError, OSError, ValueError) as error:
            raise PatchError(f"{patch.path}: {error}") from None
    changes.write()
    return report


def main() -> None:
    text = sys.argv[1] if len(sys.argv) > 1 else sys.stdin.buffer.read().decode(errors="surrogateescape")
    try:
        print("\n".join(apply(text)))
    except PatchError as error:
        sys.exit(f"Nothing was changed. {error}")
    except OSError as error:
        sys.exit(f"The patch was applied only in part: {error}")


if __name__ == "__main__":
    main()
