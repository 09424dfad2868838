"""A project's files as the detectors read them, and what a detector finds."""

import codecs
import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from orchestra.core.files import FileTree
from orchestra.core.text import one_line

MAX_FILE_BYTES = 2**20
_NOT_THE_PROJECT = re.compile(r"(^|/)(node_modules|vendor|third_party|testdata|fixtures|\.?venv)/")


@dataclass(frozen=True)
class Toolchain:
    """How one of a project's languages is installed and tested."""

    setup: tuple[str, ...]
    setup_reason: str
    checks: tuple[str, ...]
    checks_reason: str
    dependency_files: tuple[str, ...]
    image: str | None = None
    """The language's official image, where Orchestra's own would not do."""
    image_reason: str = ""
    program: str | None = None
    """What any other image must be given."""


class Project:
    """Reading never fails: mending a broken file may be the very goal of the run."""

    def __init__(self, files: FileTree) -> None:
        self._files = files
        self.paths = frozenset(files.paths())
        self.unreadable: dict[str, str] = {}
        """Why each file that could not be parsed was passed over."""

    def present(self, *paths: str) -> list[str]:
        return [path for path in paths if path in self.paths]

    def matching(self, pattern: str) -> list[str]:
        """The project's own files whose whole path matches a regular expression."""
        matches = filter(re.compile(pattern).fullmatch, self.paths)
        return sorted(path for path in matches if not _NOT_THE_PROJECT.search(path))

    def text(self, path: str) -> str:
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
        text = self.text(path)
        try:
            return table(loads(text)) if text.strip() else {}
        except (ValueError, RecursionError) as error:
            self.unreadable[path] = one_line(str(error), 200)
            return {}

    def pinned(self, file: str, *tool_names: str) -> tuple[str, str] | None:
        """A version from the tool's own file or from `.tool-versions`, and which file it was."""
        for line in self.text(file).splitlines():
            if words := line.partition("#")[0].split():
                return words[0], file
        for line in self.text(".tool-versions").splitlines():
            if len(words := line.split()) > 1 and words[0] in tool_names:
                return words[1], ".tool-versions"
        return None


def table(data: object, *keys: str) -> dict[str, Any]:
    """The mapping under `keys`; empty where a file has something else there."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def string(data: object, *keys: str) -> str:
    value = table(data, *keys[:-1]).get(keys[-1])
    return value if isinstance(value, str) else ""
