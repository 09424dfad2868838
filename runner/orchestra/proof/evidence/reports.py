"""Reads line coverage from LCOV, Cobertura and Go's profiles. Every input comes from the sandbox."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping

MAX_LINE = 1_000_000
_MAX_BLOCK_LINES = 2_000
_MAX_ROWS = 2_000_000
_GO_BLOCK = re.compile(r"(.+):(\d{1,9})\.\d+,(\d{1,9})\.\d+ (\d+) (\d+)")

Lines = dict[int, bool]
"""Whether each line that has code ran."""
Rows = Iterator[tuple[str, int, bool]]


class Locator:
    """Finds the changed file that a report means by a name."""

    def __init__(
        self, changed: Collection[str], paths: Collection[str], root: str, aliases: Mapping[str, str]
    ) -> None:
        """`aliases` are other names for files, such as Go's."""
        self._changed, self._paths, self._root, self._aliases = changed, set(paths), root, aliases
        self._names = {posixpath.basename(path) for path in changed}

    def find(self, name: str, folder: str) -> str | None:
        """Return the changed file that `name` means, if any. `folder` holds the report, from the clone's
        root.
        """
        if posixpath.basename(name) not in self._names:
            return None
        path = self._aliases.get(name) or self._locate(posixpath.normpath(name), folder)
        return path if path in self._changed else None

    def _locate(self, name: str, folder: str) -> str | None:
        if name.startswith("/"):
            return name.removeprefix(f"{self._root}/")
        parts = folder.split("/")
        for length in range(len(parts), -1, -1):
            if (path := posixpath.normpath(posixpath.join(*parts[:length], name))) in self._paths:
                return path
        matches = [path for path in self._paths if path.endswith(f"/{name}")]
        return matches[0] if len(matches) == 1 else None


def read_coverage(data: bytes, folder: str, locator: Locator) -> dict[str, Lines]:
    """Return which lines of the changed files ran. Raises ValueError for a file in none of the formats."""
    start = data.removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"<"):
        rows = _cobertura(data, folder, locator)
    else:
        lines = [line.strip() for line in start.decode(errors="replace").splitlines()]
        rows = _go(lines, locator) if start.startswith(b"mode:") else _lcov(lines, folder, locator)
    found: dict[str, Lines] = {}
    try:
        for count, (path, line, ran) in enumerate(rows):
            if count >= _MAX_ROWS:
                raise ValueError(f"it has more than {_MAX_ROWS:,} lines of changed files")
            if 0 < line <= MAX_LINE:
                known = found.setdefault(path, {})
                known[line] = ran or known.get(line, False)
    except (SyntaxError, LookupError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return found


def _lcov(lines: list[str], folder: str, locator: Locator) -> Rows:
    path, functions = None, dict[str, int]()
    for line in lines:
        kind, _, value = line.partition(":")
        if kind == "SF":
            path, functions = locator.find(value, folder), {}
        elif path and kind == "DA":
            number, hits = value.split(",")[:2]
            yield path, int(number), float(hits) != 0
        elif path and kind == "FN":
            functions[value.rpartition(",")[2]] = int(value.partition(",")[0])
        elif path and kind == "FNDA" and (name := value.rpartition(",")[2]) in functions:
            yield path, functions[name], float(value.partition(",")[0]) != 0


def _cobertura(data: bytes, folder: str, locator: Locator) -> Rows:
    from defusedxml.ElementTree import fromstring

    document = fromstring(data)
    sources = [(source.text or "").strip() for source in document.findall("sources/source")[:20]]
    for group in document.iterfind("packages/package/classes/class"):
        name = group.get("filename", "")
        found = (locator.find(posixpath.join(source, name), folder) for source in sources or [""])
        if path := next(filter(None, found), None):
            for line in group.iterfind("lines/line"):
                yield path, int(line.attrib["number"]), float(line.attrib["hits"]) != 0


def _go(lines: list[str], locator: Locator) -> Rows:
    for line in lines:
        block = _GO_BLOCK.fullmatch(line) if len(line) < 5_000 else None
        if block and int(block[4]) and (path := locator.find(block[1], "")):
            first, last = int(block[2]), int(block[3])
            for number in range(first, min(last, first + _MAX_BLOCK_LINES) + 1):
                yield path, number, int(block[5]) > 0
