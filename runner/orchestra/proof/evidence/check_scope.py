"""Finds which languages and folders a check can exercise, as far as its command shows."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from orchestra.core.files import FileTree
from orchestra.proof.commands import split_steps
from orchestra.proof.runners.table import LAUNCHER, RUNNERS

_LINTERS = {
    "Python": r"ruff|flake8|black|isort|mypy|pyright|pylint|compileall|py_compile",
    "JavaScript": r"eslint|tsc|prettier|biome|oxlint|standard|xo",
    "Go": r"go (?:vet|build)|gofmt|golangci-lint|staticcheck",
    "Rust": r"cargo (?:clippy|fmt|check|build)",
    "Ruby": r"rubocop",
    "PHP": r"phpstan|phpcs|php -l",
    "shell": r"shellcheck|shfmt",
}
_HARMLESS = re.compile(r"(?:echo|export|set|mkdir|rm|coverage (?:report|xml|lcov|html|erase|combine))(?: |$)")
_SCRIPT = re.compile(
    r"(?:npm|pnpm|yarn) (?:run(?:-script)? )?(?:--silent |-s )?([\w:-]+)(?: --silent| -s| -- .*)?"
)
_MAX_DEPTH = 3


@dataclass(frozen=True)
class CommandScope:
    """The folder and language that one step of a check tests or lints."""

    folder: str
    """From the clone's root, ending in a slash; empty for the root."""
    language: str | None = None
    """None for a script or a program that may do anything."""
    lints: bool = False


def steps_of(command: str, tree: FileTree, folder: str = "", depth: int = 0) -> Iterator[CommandScope]:
    """Yield the scope of each step of a command, following the scripts of `package.json`."""
    for part in split_steps(command):
        text = part.lstrip("( ")
        if moved := re.fullmatch(r"cd ([\w./-]+)", text):
            folder = f"{posixpath.normpath(folder + moved[1])}/".removeprefix("./")
        elif text and not _HARMLESS.match(text):
            text = re.sub(LAUNCHER, "", text, count=1)
            script = _script(text, tree, folder) if depth < _MAX_DEPTH else None
            yield from steps_of(script, tree, folder, depth + 1) if script else [_step(text, folder)]
        if text.endswith(")"):
            folder = ""


def _step(text: str, folder: str) -> CommandScope:
    known_folder = "" if ".." in text.replace("./...", "") else folder
    if found := RUNNERS.match(text):
        return CommandScope(known_folder, found[0].language)
    for language, pattern in _LINTERS.items():
        if re.match(rf"(?:{pattern})(?:[ )]|$)", text):
            return CommandScope(known_folder, language, lints=True)
    if re.match(r"node (?:\S*/)?\S*test\S*$", text):
        return CommandScope(folder, "JavaScript")
    return CommandScope(folder)


def _script(text: str, tree: FileTree, folder: str) -> str | None:
    if not (named := _SCRIPT.fullmatch(text)):
        return None
    try:
        scripts = json.loads((tree.read(f"{folder}package.json") or b"").decode("utf-8-sig"))["scripts"]
        names = (f"pre{named[1]}", named[1], f"post{named[1]}")
        return " && ".join(scripts[name] for name in names if name in scripts or name == named[1])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
