"""Finds the projects in a repository: the one at its root, and those in subfolders."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from orchestra.core.environment import Linter
from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.project import Project

MAX_PROJECTS = 12
"""How many projects in subfolders are set up. The shallowest come first."""
MAX_DEPTH = 3
_MAX_FOLDERS_READ = 24
_HOLDS_NO_PROJECT = re.compile(
    r"(^|/)([._][^/]*|node_modules|bower_components|vendor(ed)?|(third|3rd)[-_]?party|extern(al)?|deps|contrib"
    r"|([^/]*[-_])?(examples?|samples?|demos?|docs?|fixtures?|templates?|bench(es|marks?)?|fuzz(ing|ers?)?)"
    r"|(examples?|samples?|demos?|docs?)[-_][^/]*|documentation|website|site|tutorials?|playground"
    r"|tests?|testing|test[-_]?data|spec|e2e|integration[-_]?tests?|scripts?|tools?|ci|build|dist|venv"
    r"|[^/]*\{\{[^/]*)(/|$)",
    re.I,
)
# React Native and Flutter keep a native project in each of these.
_APP_SHELLS = ("android", "ios", "macos", "windows", "linux")
_FINDS_ITS_SETTINGS = re.compile(r"(python -m )?(ruff|black|isort|gofmt|rustfmt|clang-format)\b")


@dataclass(frozen=True)
class Part:
    """The code of one language in one folder of a repository."""

    language: Language
    project: Project
    toolchain: Toolchain
    """Relative to that folder."""
    instead: Toolchain | None = None
    """The commands that a CI job or a task has for it, relative to the repository's root."""

    @property
    def folder(self) -> str:
        """Empty for the root."""
        return self.project.prefix.removesuffix("/")

    def from_root(self) -> Toolchain:
        """Return the toolchain as it is used from the repository's root, with the origin of each command."""
        own, folder, prefix = self.toolchain, self.folder, self.project.prefix

        def located(reason: str) -> str:
            return f"{prefix}: {reason}" if folder and reason else reason

        if self.instead:
            return replace(self.instead, image=own.image, image_reason=own.image_reason)
        origins = dict.fromkeys([*own.setup, *own.packages, *own.env], own.setup_reason)
        origins |= dict.fromkeys(own.checks, own.checks_reason) | dict(own.origins)
        names = {*own.packages, *own.env}
        return replace(
            own,
            setup=tuple(in_folder(folder, command) for command in own.setup),
            checks=tuple(in_folder(folder, command) for command in own.checks),
            setup_reason=located(own.setup_reason),
            checks_reason=located(own.checks_reason),
            image_reason=located(own.image_reason),
            dependency_files=tuple(prefix + path for path in own.dependency_files),
            linters=tuple(_linter_in_folder(folder, linter) for linter in own.linters),
            origins={
                line if line in names else in_folder(folder, line): located(origin)
                for line, origin in origins.items()
            },
        )


def in_folder(folder: str, command: str) -> str:
    """Return a command that runs in a folder, given from the repository's root."""
    if folder in ("", ".") or not command:
        return command
    if moved := re.match(r"cd (\w[\w./-]*) && ", command):
        folder, command = posixpath.join(folder, moved[1]), command[moved.end() :]
    return f"cd {shlex.quote(f'./{folder}' if folder.startswith('-') else folder)} && {command}"


def find_parts(project: Project, *, split: bool = False) -> list[Part]:
    """Return the repository's projects, in the order of the table of languages.

    A project at the root that has tests covers its language's subfolders, which are then members of its
    workspace. With `split`, it does so only if it has tests outside them.
    """
    by_name: dict[str, list[str]] = {}
    for path in project.paths:
        if path.count("/") <= MAX_DEPTH:
            folder, _, name = path.rpartition("/")
            by_name.setdefault(name, []).append(folder)
    parts = [part for language in LANGUAGES for part in _parts_in(language, project, by_name, split)]
    parts = [part for part in parts if not _is_member(part, parts)]
    nested = [part for part in parts if part.folder]
    nested.sort(key=lambda part: (not part.toolchain.checks, part.folder.count("/")))
    return [part for part in parts if part not in nested[MAX_PROJECTS:]]


def worth_setting_up(parts: Iterable[Part]) -> list[Part]:
    """Return the projects that have tests, or all if none has.

    A package.json that only holds a formatter should not cost a Python project its image, or a setup.
    """
    parts = list(parts)
    return [part for part in parts if (part.instead or part.toolchain).checks] or parts


def _is_member(part: Part, parts: list[Part]) -> bool:
    """Return whether a tested project of another language, further up, has this one's kind of manifest.

    The members of a Bun workspace look like Node projects.
    """
    return any(
        "/" not in path and re.fullmatch(part.language.manifests, path)
        for outer in parts
        if outer.language is not part.language and outer.toolchain.checks
        if part.folder and part.folder.startswith(outer.project.prefix)
        for path in outer.toolchain.dependency_files
    )


def _parts_in(language: Language, project: Project, by_name: dict[str, list[str]], split: bool) -> list[Part]:
    manifests = filter(re.compile(language.manifests).fullmatch, by_name)
    folders = {folder for name in manifests for folder in by_name[name]}
    root = language.detect(project)
    whole = [Part(language, project, root)] if root else []
    if root and root.checks and "" in folders and not split:
        return whole
    nested = _nested(language, project, folders - {""})
    if not nested or (root and not any(part.toolchain.checks for part in nested)):
        return whole
    rest = project.without(part.folder for part in nested)
    remainder = language.detect(rest)
    if not (remainder and remainder.checks):
        return nested
    return whole if "" in folders else [Part(language, rest, remainder), *nested]


def _nested(language: Language, project: Project, folders: set[str]) -> list[Part]:
    candidates = [folder for folder in folders if not _is_passed_over(project, folder)]
    candidates.sort(key=lambda folder: (folder.count("/"), folder))
    parts: list[Part] = []
    for folder in candidates[:_MAX_FOLDERS_READ]:
        if any(part.toolchain.checks and folder.startswith(f"{part.folder}/") for part in parts):
            continue
        inner = project.within(folder)
        if toolchain := language.detect(inner):
            parts.append(Part(language, inner, toolchain))
    return parts


def _is_passed_over(project: Project, folder: str) -> bool:
    names = folder.split("/")
    shells = ["/".join(names[:depth]) for depth, name in enumerate(names) if name in _APP_SHELLS]
    manifests = (posixpath.join(app, name) for app in shells for name in ("package.json", "pubspec.yaml"))
    return bool(_HOLDS_NO_PROJECT.search(folder) or project.present(*manifests))


def _linter_in_folder(folder: str, linter: Linter) -> Linter:
    if not folder:
        return linter

    def formatter(command: str) -> str:
        if _FINDS_ITS_SETTINGS.match(command):
            return command
        # The paths that are appended start at the repository's root.
        up = "../" * len(folder.split("/"))
        script = in_folder(folder, f'{command} "${{@/#/{up}}}"')
        return shlex.join(["bash", "-c", script, "-"])

    return Linter(
        in_folder(folder, linter.command),
        tuple(in_folder(folder, command) for command in linter.setup),
        {f"{folder}/{glob}": formatter(command) for glob, command in linter.formats.items()},
    )
