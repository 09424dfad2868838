"""Reads a project's files for the rules that detect its environment."""

import codecs
import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

from orchestra.core.files import FileTree
from orchestra.core.text import one_line

MAX_FILE_BYTES = 2**20
_NOT_THE_PROJECT = re.compile(r"(^|/)(node_modules|vendor|third_party|testdata|fixtures|\.?venv)/")


class Project:
    """A project's files, as text or parsed.

    Reading never fails, because fixing a broken file may be the goal of the run.
    """

    def __init__(self, files: FileTree) -> None:
        self._files = files
        self.paths = frozenset(files.paths())
        self.unreadable: dict[str, str] = {}
        """Why each file that could not be parsed was skipped."""

    def present(self, *paths: str) -> list[str]:
        """Return those of the paths that exist, in the order given."""
        return [path for path in paths if path in self.paths]

    def matching(self, pattern: str) -> list[str]:
        """Return the files whose whole path matches a regular expression, without vendored code or fixtures."""
        matches = filter(re.compile(pattern).fullmatch, self.paths)
        return sorted(path for path in matches if not _NOT_THE_PROJECT.search(path))

    def text(self, path: str) -> str:
        """Return a file's text with LF line ends, or nothing if it is missing or too large."""
        data = (self._files.read(path) if path in self.paths else None) or b""
        if len(data) > MAX_FILE_BYTES:
            self.unreadable[path] = "it is over 1 MiB"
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
            self.unreadable[path] = one_line(str(error), 200)
            return {}

    def pinned(self, file: str, *tool_names: str) -> tuple[str, str] | None:
        """Return a pinned version and the file that pins it: the tool's own, or else `.tool-versions`."""
        for line in self.text(file).splitlines():
            if words := line.partition("#")[0].split():
                return words[0], file
        for line in self.text(".tool-versions").splitlines():
            if len(words := line.split()) > 1 and words[0] in tool_names:
                return words[1], ".tool-versions"
        return None


def table(data: object, *keys: str) -> dict[str, Any]:
    """Return the mapping under `keys`, or an empty one if something else is there."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def string(data: object, *keys: str) -> str:
    """Return the text under `keys`, or nothing if something else is there."""
    value = table(data, *keys[:-1]).get(keys[-1])
    return value if isinstance(value, str) else ""
