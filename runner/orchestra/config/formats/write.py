"""Writes settings as YAML that our reader reads back unchanged, to files that stay inside the project."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from orchestra.config.formats.yaml_json import scalar
from orchestra.core.atomic import write_atomically
from orchestra.core.errors import Problem, UsageError


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    awkward = re.search("[\r\x85\u2028\u2029]|\n\n\\Z|\\A\\s", text) or not isinstance(scalar(text), str)
    return dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, '"' if awkward else "|" if "\n" in text else None
    )


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    words = all(isinstance(item, str) and re.fullmatch(r"[\w.-]+", item) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=words)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)


def to_yaml(data: Any) -> str:
    """Return the data as block-style YAML, in its own key order and without aliases."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)


def inside(root: Path, relative: str) -> Path:
    """Return the real path of a file in the project.

    Raises `UsageError` if a symbolic link leads out of the project, or into its Git folder.
    """
    root, path = root.resolve(), Path(os.path.realpath(root / relative))
    if not path.is_relative_to(root) or ".git" in (part.lower() for part in path.relative_to(root).parts):
        raise UsageError(Problem("This leads outside the project's files.", "Remove the link.", relative))
    return path


def write_file(path: Path, text: str) -> None:
    """Write a text file atomically. Raises `UsageError` if that fails."""
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        raise UsageError(Problem(f"Cannot write this: {error.strerror}.", file=str(path))) from error
