"""Reads the instruction files of Claude Code, Gemini CLI, Copilot and Cursor, and says when each applies."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from orchestra.config.formats.other_tools import fields_and_body
from orchestra.config.formats.yaml_json import read_json
from orchestra.config.located import Findings, Location, decode
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

PLAIN_FILES = (
    "CLAUDE.md",
    ".claude/CLAUDE.md",
    "GEMINI.md",
    ".github/copilot-instructions.md",
    ".cursorrules",
)
RULE_FILE = re.compile(
    r"(?P<folder>(?:[^/]+/)*?)"
    r"(?:(?P<claude>\.claude/rules/.+\.md)|\.github/instructions/.+\.instructions\.md|\.cursor/rules/.+\.mdc)"
)
_MAX_GLOBS = 200
# Each wildcard multiplies the time that a match may take.
_MAX_WILDCARDS = 6
_BRACES = re.compile(r"\{([^{}]*)\}")
_GLOB_IN_A_LIST = re.compile(r"(?:\{[^{}]*\}|[^,\n])+")


@dataclass(frozen=True)
class Instructions:
    """One file of instructions, and the paths that it applies to."""

    path: str
    text: str
    always: bool = True
    """Whether it applies to everything in its folder."""
    globs: tuple[str, ...] = ()
    description: str = ""

    @property
    def on_request(self) -> bool:
        """Whether the agent decides, from the description, if it applies."""
        return bool(self.description) and not (self.always or self.globs)

    def applies_to(self, path: str) -> bool:
        """Return whether it applies to a path, which starts from the folder that the file is for."""
        return self.always or (bool(self.globs) and self._patterns.match_file(path))

    @cached_property
    def _patterns(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        patterns: list[Any] = []
        for glob in self.globs:
            with suppress(ValueError, re.error):
                patterns += GitIgnoreSpec.from_lines([glob]).patterns
        return GitIgnoreSpec(patterns)


def gemini_names(files: FileTree) -> list[str]:
    """Return the Markdown files that `context.fileName` names in Gemini CLI's settings."""
    location = Location(".gemini/settings.json")
    try:
        settings = read_json(decode(files.read(location.file) or b"{}", location), location, Findings())
        names = settings["context"]["fileName"]
    except (UsageError, LookupError, TypeError):
        return []
    listed = names[:10] if isinstance(names, list) else [names]
    return [name for name in map(str, listed) if re.fullmatch(r"[\w.-]+\.md", name)]


def read_rule(path: str, text: str) -> Instructions:
    """Read a file that `RULE_FILE` matches. Raises `UsageError` if its front matter never ends."""
    fields, body = fields_and_body(text + "\n", Location(path))
    if re.search("coding-agent|cloud-agent", str(fields.get("excludeagent"))):
        return Instructions(path, "", always=False)
    globs = _globs(fields.get("paths") or fields.get("applyto") or fields.get("globs"))
    match = RULE_FILE.fullmatch(path)
    always = (
        str(fields.get("alwaysapply")).lower() == "true"
        or not {"**", "**/*"}.isdisjoint(globs)
        or bool(match and match["claude"] and not globs)
    )
    return Instructions(path, body.strip(), always, globs, str(fields.get("description") or ""))


def _globs(value: Any) -> tuple[str, ...]:
    """Return the patterns in a list or in text with commas, which need not be valid YAML.

    `{a,b}` is expanded.
    """
    text = "\n".join(map(str, value)) if isinstance(value, list) else str(value or "")
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    entries = _GLOB_IN_A_LIST.findall(text[:10_000])
    waiting = [entry.strip().removeprefix("- ").strip(" '\"").removeprefix("./") for entry in entries]
    globs: list[str] = []
    while waiting and len(globs) < _MAX_GLOBS:
        glob = waiting.pop(0)
        if braces := _BRACES.search(glob):
            before, after = glob[: braces.start()], glob[braces.end() :]
            waiting[:0] = [before + choice.strip() + after for choice in braces[1].split(",")[:_MAX_GLOBS]]
            del waiting[_MAX_GLOBS:]
        else:
            globs.append(glob)
    return tuple(glob for glob in globs if glob and len(re.findall(r"\*+", glob)) <= _MAX_WILDCARDS)
