"""Reads a project's files for the rules that detect its environment."""

import codecs
import copy
import json
import math
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from orchestra.core.files import FileTree
from orchestra.core.text import one_line

MAX_FILE_BYTES = 2**20
MISE_FILES = ("mise.toml", ".mise.toml", ".config/mise.toml", ".config/mise/config.toml", ".mise/config.toml")
_NOT_THE_PROJECT = re.compile(r"(^|/)(node_modules|vendor|third_party|testdata|fixtures|\.?venv)/")


@dataclass
class _Allowance:
    left: float


class Project:
    """A project's files, as text or parsed.

    Reading never fails, because fixing a broken file may be the goal of the run.
    """

    def __init__(self, files: FileTree) -> None:
        self.files = files
        """The whole repository's."""
        self.paths = frozenset(files.paths())
        self.unreadable: dict[str, str] = {}
        """Why each file that could not be parsed was skipped, by its path from the repository's root."""
        self.prefix = ""
        """The project's folder in the repository, with a final slash. Empty at the root."""
        self.parent: Project | None = None
        """The project that this one is `within`."""
        self._allowance = _Allowance(math.inf)

    def limited(self, work: int) -> Self:
        """Return the project with a limit on all that is done with it, past which its files read as empty.

        Reading one byte is one unit of work. Limits on single files are not enough where files can call each other.
        """
        limited = copy.copy(self)
        limited._allowance = _Allowance(work)
        return limited

    def spend(self, work: int) -> bool:
        """Count some work against the limit, and return whether it may be done."""
        self._allowance.left -= work
        return self._allowance.left >= 0

    def within(self, folder: str) -> Self:
        """Return the project in a subfolder, with paths relative to that."""
        if folder in ("", "."):
            return self
        self.spend(len(self.paths) // 10)
        inner, start = copy.copy(self), f"{folder}/"
        inner.paths = frozenset(path[len(start) :] for path in self.paths if path.startswith(start))
        inner.prefix, inner.parent = self.prefix + start, self
        return inner

    def without(self, folders: Iterable[str]) -> Self:
        """Return the project as if it lacked these subfolders."""
        rest, starts = copy.copy(self), tuple(f"{folder}/" for folder in folders)
        rest.paths = frozenset(path for path in self.paths if not path.startswith(starts))
        return rest

    def present(self, *paths: str) -> list[str]:
        """Return those of the paths that exist, in the order given."""
        return [path for path in paths if path in self.paths]

    def matching(self, pattern: str) -> list[str]:
        """Return the files whose whole path matches a regular expression, without vendored code or fixtures."""
        self.spend(len(self.paths) // 10)
        matches = filter(re.compile(pattern).fullmatch, self.paths)
        return sorted(path for path in matches if not _NOT_THE_PROJECT.search(path))

    def text(self, path: str) -> str:
        """Return a file's text with LF line ends, or nothing if it is missing or too large."""
        data = (self.files.read(self.prefix + path) if path in self.paths and self.spend(0) else None) or b""
        if len(data) > MAX_FILE_BYTES:
            self.unreadable[self.prefix + path] = "it is over 1 MiB"
            self.spend(len(data) // 10)
            return ""
        if not self.spend(len(data)):
            return ""
        # PowerShell's `pip freeze > requirements.txt` writes UTF-16, and pip reads it.
        encoding = "utf-16" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig"
        return data.decode(encoding, errors="replace").replace("\r\n", "\n")

    def toml(self, path: str) -> dict[str, Any]:
        return self.parse(path, tomllib.loads)

    def json(self, path: str) -> dict[str, Any]:
        return self.parse(path, json.loads)

    def parse(self, path: str, loads: Callable[[str], object]) -> dict[str, Any]:
        """Return the mapping that `loads` makes of a file, or an empty one if that fails."""
        text = self.text(path)
        try:
            return table(loads(text)) if text.strip() else {}
        except (ValueError, RecursionError) as error:
            self.unreadable[self.prefix + path] = one_line(str(error), 200)
            return {}

    def pinned(self, file: str, *tool_names: str) -> tuple[str, str] | None:
        """Return a pinned version and the file that pins it: the tool's own, `.tool-versions` or mise's.

        As with version managers, a project in a subfolder falls back on the pins above it.
        """
        for line in self.text(file).splitlines():
            if words := line.partition("#")[0].split():
                return words[0], file
        for tool, version, path in self._tool_versions():
            if tool in tool_names:
                return version, path
        return self.parent.pinned(file, *tool_names) if self.parent else None

    def _tool_versions(self) -> Iterator[tuple[str, str, str]]:
        for line in self.text(".tool-versions").splitlines():
            if len(words := line.split()) > 1:
                yield words[0], words[1], ".tool-versions"
        for path in self.present(*MISE_FILES):
            for tool, wanted in table(self.toml(path), "tools").items():
                first = wanted[0] if isinstance(wanted, list) and wanted else wanted
                if version := first if isinstance(first, str) else string(first, "version"):
                    yield tool.removeprefix("core:"), version, path


def table(data: object, *keys: str) -> dict[str, Any]:
    """Return the mapping under `keys`, or an empty one if something else is there."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def string(data: object, *keys: str) -> str:
    """Return the text under `keys`, or nothing if something else is there."""
    value = table(data, *keys[:-1]).get(keys[-1])
    return value if isinstance(value, str) else ""


def items(value: object) -> list[Any]:
    """Return a setting that may be one value or a list of them, as a list."""
    return value if isinstance(value, list) else [] if value is None else [value]
