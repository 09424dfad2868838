"""What Orchestra knows about one language, and what it finds in a project of that language."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestra.core.environment import Linter
from orchestra.environment.project import Project


@dataclass(frozen=True)
class Toolchain:
    """How one project's code in one language is installed and tested.

    Commands, paths and globs are relative to the project's own folder, which may not be the repository's root.
    """

    setup: tuple[str, ...]
    setup_reason: str
    checks: tuple[str, ...]
    checks_reason: str
    dependency_files: tuple[str, ...]
    image: str | None = None
    """The language's official image, where Orchestra's own would not do."""
    image_reason: str = ""
    program: str | None = None
    """The program that any other image must be given, such as `cargo`."""
    linters: tuple[Linter, ...] = ()
    """The linters, type checkers and formatters that the project has settings for."""
    packages: tuple[str, ...] = ()
    """System packages that the project needs."""
    env: Mapping[str, str] = field(default_factory=dict)
    origins: Mapping[str, str] = field(default_factory=dict)
    """Where a command, package or variable came from, if its reason above does not say."""


@dataclass(frozen=True, kw_only=True)
class Language:
    """One entry of the table in `registry.py`."""

    name: str
    detect: Callable[[Project], Toolchain | None]
    """Returns None for a project that is not in this language."""
    alternatives: Callable[[Project], list[Toolchain]] = lambda project: []
    """Returns other ways to install and test the project, to try if the first does not prove itself."""
    sources: str
    """A regular expression for the whole path of a source file."""
    manifests: str = ""
    """A regular expression for the name of a file that makes its folder a project, such as `Cargo\\.toml`."""
    index: str
    """The name of its package index. Runs store it, so it never changes."""
    index_hosts: tuple[str, ...] = ()
    """Where that index is when the user has set no mirror. A sandbox may reach these to add a dependency."""
    other_indexes: tuple[str, ...] = ()
    """The indexes of other languages that it also installs from."""
    system_packages: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a toolchain's `program`, its packages by package manager (`apt-get`, `apk`, `dnf`; `*` for any other).

    Spaces separate packages, and `a|b` means `a` where it exists. By default the package is named as the program is.
    """
    installers: Mapping[str, str] = field(default_factory=dict)
    """For a `program` that system packages may not provide, shell commands that install it, as root.

    They may use the functions of `layer.sh`.
    """
    home_files: Mapping[str, str] = field(default_factory=dict)
    """Settings files for its tools, by their paths under the sandbox's home."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Variables that make its tools work unattended, as an ordinary user. A leading `~` is the sandbox's home."""


def formats(command: str, suffixes: str) -> dict[str, str]:
    """Return `Linter.formats` for a command that formats the files with these suffixes, which spaces separate."""
    return {f"*.{suffix}": command for suffix in suffixes.split()}


def commented_json(project: Project, path: str) -> dict[str, Any]:
    """Return the mapping in a JSON file that may have comments."""

    def loads(text: str) -> object:
        try:
            return json.loads(text)
        except ValueError:
            # It is far slower, and most such files are plain JSON.
            import json5

            return json5.loads(text)

    return project.parse(path, loads)


def pinned_version(project: Project, file: str, *tool_names: str, parts: int = 2) -> tuple[str, str] | None:
    """Return the first `parts` numbers of a pinned version, and the file that pins it.

    Only numbers are returned, so a repository cannot choose more of an image's name than its version.
    """
    pin, source = project.pinned(file, *tool_names) or ("", "")
    found = re.search(r"(?<![a-z\d])v?(\d{1,4}(?:\.\d{1,4})*)", pin)
    return (".".join(found[1].split(".")[:parts]), source) if found else None
