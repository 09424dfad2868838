"""Finds a Python project's own linters, type checkers, formatters and pre-commit hooks."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orchestra.core.environment import Linter
from orchestra.environment.languages.python_hooks import HOOKS_FILE, Hook, read_hooks
from orchestra.environment.languages.python_install import (
    REQUIREMENTS,
    dependency_groups,
    group_requirements,
    pip_arguments,
)
from orchestra.environment.languages.python_session import (
    UNKNOWN,
    PythonSession,
    split_command,
    without_launcher,
)
from orchestra.environment.project import Project, table

_REWRITES = re.compile(
    r"--(fix|fix-only|unsafe-fixes|show-fixes|exit-non-zero-on-\w+|check|check-only|diff|quiet)|-[qc]"
)
_NOT_SOURCE = re.compile(r"(tests?|testing|docs?|examples?|scripts|benchmarks?)/")


@dataclass(frozen=True)
class _Tool:
    start: str
    """How a command that runs it begins."""
    check: str
    """The options that make it report, and change nothing."""
    hooks: tuple[str, ...]
    files: tuple[str, ...] = ()
    """The files that hold nothing but its settings."""
    format: str = ""
    checks_types: bool = False

    @property
    def package(self) -> str:
        return self.start.split()[0]


_RUFF_FILES = ("ruff.toml", ".ruff.toml")
_TOOLS = (
    _Tool("ruff check", "--no-fix", ("ruff", "ruff-check"), _RUFF_FILES),
    _Tool("ruff format", "--check", ("ruff-format",), _RUFF_FILES, format="ruff format --force-exclude"),
    _Tool("black", "--check", ("black", "black-jupyter"), format="black -q"),
    _Tool("isort", "--check-only", ("isort",), (".isort.cfg",)),
    _Tool("flake8", "", ("flake8",), (".flake8",)),
    _Tool("mypy", "", ("mypy",), ("mypy.ini", ".mypy.ini"), checks_types=True),
    _Tool("pyright", "", ("pyright",), ("pyrightconfig.json",), checks_types=True),
)


def python_linters(
    project: Project, pyproject: dict[str, Any], sessions: Sequence[PythonSession]
) -> tuple[tuple[Linter, ...], dict[str, str]]:
    """Return the linters that the project has settings, a hook or a session for, and where each command is from."""
    finder = _Finder(project, pyproject, sessions, read_hooks(project))
    found = [each for tool in _TOOLS if (each := finder.linter(tool))]
    found += finder.other_hooks()
    origins = {command: source for linter, source in found for command in (linter.command, *linter.setup)}
    return tuple(linter for linter, _ in found), origins


@dataclass
class _Finder:
    project: Project
    pyproject: dict[str, Any]
    sessions: Sequence[PythonSession]
    hooks: list[Hook]

    def linter(self, tool: _Tool) -> tuple[Linter, str] | None:
        hook = next((hook for hook in self.hooks if _is_hook_of(tool, hook)), None)
        session, arguments = self._session(tool)
        if not (source := session.source if session else HOOKS_FILE if hook else self._settings(tool)):
            return None
        if not session and hook:
            arguments = [*(_arguments(tool, _entry(hook)) or ()), *hook.args]
        arguments = [word for word in arguments if not _REWRITES.fullmatch(word)]
        paths = [word for word in arguments if self._is_path(word)]
        targets = [] if paths or {"-p", "-m"} & {*arguments} else self._targets(tool)
        command = shlex.join([*tool.start.split(), *tool.check.split(), *arguments, *targets])
        # Without this extra, Pyright downloads Node.js when it first runs.
        pinned = self._pinned(tool.package, hook, session).replace("pyright", "pyright[nodejs]")
        needs = [pinned, *(hook.dependencies if hook else ())]
        needs += self._companions(tool, session)
        formats = {}
        # A formatter that is kept to some files would be handed the others too.
        if tool.format and not (hook and hook.is_limited):
            options = shlex.join(word for word in arguments if word not in (*paths, *tool.format.split()))
            folders = [] if "." in paths else [path.rstrip("/") for path in paths]
            globs = [path if path.endswith(".py") else f"{path}/*.py" for path in folders] or ["*.py"]
            formats = dict.fromkeys(globs, f"{tool.format} {options}".strip())
        return Linter(command, (f"pip install {pip_arguments(needs)}",), formats), source

    def other_hooks(self) -> list[tuple[Linter, str]]:
        """Return pre-commit itself, for the hooks whose tools are not run directly."""
        skipped = [hook.id for hook in self.hooks if any(_is_hook_of(tool, hook) for tool in _TOOLS)]
        # This one would refuse every commit on a protected branch.
        skipped += [hook.id for hook in self.hooks if hook.id == "no-commit-to-branch"]
        if len(skipped) == len(self.hooks):
            return []
        skip = f"SKIP={shlex.quote(','.join(dict.fromkeys(skipped)))} " if skipped else ""
        return [(Linter(f"{skip}pre-commit run --all-files", ("pre-commit install-hooks",)), HOOKS_FILE)]

    def _session(self, tool: _Tool) -> tuple[PythonSession | None, list[str]]:
        """Return the first session that runs the tool, and the arguments that it gives."""
        for session in self.sessions:
            for words in session.commands if session.folder == "." else ():
                if (arguments := _arguments(tool, words)) is not None:
                    return session, [] if UNKNOWN in "".join(arguments) else arguments
        return None, []

    def _settings(self, tool: _Tool) -> str:
        """Return the file that has the tool's settings, or ""."""
        own = self.project.present(*tool.files)
        if tool.start == "ruff format":
            # Many projects lint with Ruff and format with something else, or with nothing.
            own = [file for file in own if "format" in self.project.toml(file)]
            return "pyproject.toml" if "format" in table(self.pyproject, "tool", "ruff") else "".join(own[:1])
        if tool.package in table(self.pyproject, "tool") and tool.package != "flake8":
            own.append("pyproject.toml")
        own += [
            file
            for file, text in self._shared.items()
            if re.search(rf"(?m)^\[(tool:)?{tool.package}\]", text)
        ]
        # Settings often outlive the tool that Ruff has replaced.
        is_replaced = tool.package in ("black", "isort", "flake8") and any(
            "ruff" in hook.id for hook in self.hooks
        )
        return own[0] if own and not is_replaced else ""

    @cached_property
    def _shared(self) -> dict[str, str]:
        return {file: self.project.text(file) for file in self.project.present("setup.cfg", "tox.ini")}

    def _is_path(self, word: str) -> bool:
        path = word.rstrip("/")
        is_folder = any(each.startswith(f"{path}/") for each in self.project.paths)
        return path == "." or is_folder or (path.endswith(".py") and path in self.project.paths)

    def _targets(self, tool: _Tool) -> list[str]:
        if tool.package in ("black", "isort"):
            return ["."]
        if tool.package != "mypy" or {"files", "packages", "modules"} & {
            *table(self.pyproject, "tool", "mypy")
        }:
            return []
        texts = [
            *map(self.project.text, self.project.present(*tool.files)),
            self._shared.get("setup.cfg", ""),
        ]
        if any(
            re.search(r"(?m)^\[mypy\]\n(?:(?!\[).*\n)*?(files|packages|modules) *=", text) for text in texts
        ):
            return []
        packages = self.project.matching(r"(src/)?\w+/__init__\.py")
        return [path.rpartition("/")[0] for path in packages if not _NOT_SOURCE.match(path)] or ["."]

    def _pinned(self, package: str, hook: Hook | None, session: PythonSession | None) -> str:
        """Return the requirement for a tool: its hook's version, else the lock file's, else as it is declared."""
        locked = re.search(rf'(?m)^name = "{package}"\nversion = "([\w.]+)"', self._lock)
        if version := (hook.version if hook else "") or (locked[1] if locked else ""):
            return f"{package}=={version}"
        text = "\n".join([*(session.requirements if session else ()), self._declared])
        declared = re.findall(rf"(?im)^{package} *((?:[<>=~!]=?=? *[\w.*]+ *,? *)+)", text)
        exact = [each for each in declared if each.startswith("==")]
        return package + "".join((exact or declared)[:1]).replace(" ", "")

    @cached_property
    def _lock(self) -> str:
        file = "".join(self.project.present("uv.lock", "poetry.lock", "pdm.lock")[:1])
        text = self.project.text(file)
        # A lock file that is too large to read only costs the pin.
        self.project.unreadable.pop(file, None)
        return text

    @cached_property
    def _declared(self) -> str:
        """Every requirement that the project declares, one to a line."""
        groups = table(self.pyproject, "project", "optional-dependencies"), dependency_groups(self.pyproject)
        listed = [line for each in groups for name in each for line in group_requirements(each, name)]
        return "\n".join([*listed, *map(self.project.text, self.project.matching(REQUIREMENTS)[:10])])

    def _companions(self, tool: _Tool, session: PythonSession | None) -> list[str]:
        """Return the declared stubs or plugins that the tool would use."""
        if not tool.checks_types and tool.package != "flake8":
            return []
        name = r"types-[\w.-]+|[\w.-]+-stubs" if tool.checks_types else r"flake8-[\w.-]+|pep8-naming"
        text = "\n".join([*(session.requirements if session else ()), self._declared])
        found = re.findall(rf"(?im)^({name})( *[<>=~!][\w<>=~!.,*]+)?", text)
        return list({package.lower(): package + version.strip() for package, version in found}.values())


def _entry(hook: Hook) -> list[str]:
    return without_launcher(next(iter(split_command(hook.entry)), []))


def _is_hook_of(tool: _Tool, hook: Hook) -> bool:
    return _arguments(tool, _entry(hook)) is not None if hook.entry else hook.id in tool.hooks


def _arguments(tool: _Tool, words: list[str]) -> list[str] | None:
    """Return the arguments that a command gives to the tool, or None if it runs something else."""
    start = tool.start.split()
    return words[len(start) :] if words[: len(start)] == start else None
