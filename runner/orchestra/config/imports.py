"""Replaces `@path` imports in guidance with the documents that they name."""

import posixpath
import re
from collections.abc import Callable

from orchestra.config.located import Findings, Location

MAX_IMPORT_DEPTH = 5
# The working tree may hold an untracked `.env` or key, which a repository must not be able to send to a model.
_DOCUMENT = re.compile(r"(?:\.(?:md|mdc|mdx|markdown|rst|adoc|txt)|(?:^|/)readme)$", re.I)
_PLACEHOLDER = re.compile(r"[<{$*]")
_CODE_OR_IMPORT = re.compile(r"``[^\n]*?``|`[^`\n]*`|(?<![^\s(*])@((?:\\ |[^\s`])+)")


class ImportExpander:
    """Imports each document at most once, and stops after `limit` characters."""

    def __init__(self, read: Callable[[str], str | None], limit: int, findings: Findings) -> None:
        self._read = read
        self._room = limit
        self._findings = findings
        self.seen: set[str] = set()

    def expand(self, text: str, file: str, depth: int = 0) -> str:
        """Return the text with its imports expanded.

        An import on a line of its own is replaced by its document. One in a sentence adds the document at the
        end.
        """
        self.seen.add(file)
        if "@" not in text:
            return text
        lines, in_code, added = text.split("\n"), _code_lines(text), []
        for number, line in enumerate(lines):
            for match in () if number in in_code else _CODE_OR_IMPORT.finditer(line):
                name = (match[1] or "").rstrip(".,;:!?)*").partition("#")[0].replace("\\ ", " ")
                if not _DOCUMENT.search(name) or _PLACEHOLDER.search(name):
                    continue
                alone = match[0] == line.strip()
                document = self._document(name, file, depth, self._findings if alone else Findings())
                if document is not None and alone:
                    lines[number] = document
                elif document:
                    added.append(f"[From {name}]\n{document}")
        return "\n\n".join(["\n".join(lines), *added]).strip()

    def _document(self, name: str, file: str, depth: int, findings: Findings) -> str | None:
        """Return an imported document, an empty string if it was imported before, or None if it cannot be.

        Claude Code and Gemini CLI resolve the name from the importing file's folder, and Cursor from the
        root.
        """
        for folder in (posixpath.dirname(file), ""):
            path = posixpath.normpath(posixpath.join(folder, name))
            if path in self.seen:
                return ""
            if path.startswith(("/", "../", "~")) or (text := self._read(path)) is None:
                continue
            if depth >= MAX_IMPORT_DEPTH or self._room <= 0:
                why = "the guidance is too long" if self._room <= 0 else "imports nest too deep"
                findings.warn(Location(file), f"`@{name}` is not imported: {why}.")
                return None
            self._room -= len(text)
            return self.expand(text, path, depth + 1)
        findings.warn(Location(file), f"`@{name}` is not imported: the repository has no such file.")
        return None


def _code_lines(text: str) -> set[int]:
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").disable("inline").parse(text)
    blocks = (token.map for token in tokens if token.type in ("fence", "code_block") and token.map)
    return {number for start, end in blocks for number in range(start, end)}
