"""Reads the hooks in `.pre-commit-config.yaml`.

It goes line by line: a YAML parser is slow to load, and drops the comment that gives a frozen hook's version.
"""

import re
from dataclasses import dataclass

from orchestra.environment.project import Project

HOOKS_FILE = ".pre-commit-config.yaml"
_MAX_HOOKS = 200


@dataclass(frozen=True)
class Hook:
    """One hook. Its lists hold only plain words."""

    id: str
    version: str
    """The release that its repository is pinned to, or "" for a local hook or a bare commit."""
    entry: str
    args: tuple[str, ...]
    dependencies: tuple[str, ...]
    is_limited: bool
    """Whether it is kept to some of the files, or from the usual stage."""


def read_hooks(project: Project) -> list[Hook]:
    """Return the project's hooks, in order."""
    text = re.sub(r"(?m)^ *#.*\n", "", project.text(HOOKS_FILE))
    limited = r"(?m)^{}(files|exclude|stages):"
    all_limited = bool(re.search(limited.format(""), text))
    hooks = []
    for repository in re.split(r"(?m)^[ -]*repo:", text)[1:]:
        release = re.search(r"(?m)^ *rev: *(?:\S+ +# *(?:frozen: *)?|['\"])?v?(\d+(?:\.\w+)+)", repository)
        for block in re.split(r"(?m)^ *- +(?=id:)", repository)[1:]:
            hooks.append(
                Hook(
                    id="".join(_values(block, "id")),
                    version=release[1] if release else "",
                    entry=" ".join(_values(block, "entry")),
                    args=_values(block, "args"),
                    dependencies=_values(block, "additional_dependencies"),
                    is_limited=all_limited or bool(re.search(limited.format(" +"), block)),
                )
            )
    return hooks[:_MAX_HOOKS]


def _values(block: str, key: str) -> tuple[str, ...]:
    """Return a key's one value, or the items of its list."""
    block = re.sub(r"(?m)(?<= )#.*", "", block[:5000])
    if not (
        found := re.search(rf"(?m)^ *{key}:\s*(?:\[((?:[^\[\]]|\[[^\[\]]*\])*)\]|((?:- .*\s*)+)|(.*))", block)
    ):
        return ()
    if found[1] is not None:
        items = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", found[1])
    else:
        items = re.findall(r"(?m)^ *- (.*)", found[2]) if found[2] else [found[3]]
    return tuple(re.sub(r"""^(["'])(.*)\1$""", r"\2", item.strip()) for item in items if item.strip())
