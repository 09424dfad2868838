"""Decides whether an editable Python install already reflects a change, so that setup need not run again."""

import posixpath
import re
from collections.abc import Sequence

from orchestra.core.files import FileChange
from orchestra.repo.checkpoints import CheckpointRepo

_ARGUMENT = r"-e \S+|-r \S+|--group \S+|-[qU]|--upgrade|'?[A-Za-z][\w\[\],<>=!~.-]*'?"
_INSTALLS_NO_COPY = re.compile(
    rf"(?:python3? -m |uv )?pip install(?: (?:{_ARGUMENT}))+"
    r"|uv sync(?: --(?:frozen|locked|dev|all-extras|all-groups|(?:extra|group) [\w-]+))*"
    r"|python3? -c 'import \w+' 2>/dev/null"
)
_BUILDS_OR_COPIES = re.compile(
    rb"(?im)mypyc|cython|cmdclass|ext_modules|maturin|meson|scikit.build|hooks|backend-path|file:"
    rb"|\{[^}\n]*\bpath *=|^\.|^-r |editable *= *false|package_dir *= *\{[^}]*,|force-include"
)
_READ_IN_PLACE = re.compile(r"\.(?:pyi?|md|rst)$|^(?:docs?|tests?|\.github)/|^(?:CHANGE|AUTHORS)[^/]*$")
_SETS_VERSION = re.compile(rb"(?im)^[+-]\s*_*version_*\b[^=\n]*=")


def follows_change(checkpoints: CheckpointRepo, setup: Sequence[str], old: str, new: str) -> bool:
    """Return whether the install made at `old` also serves `new`. In any doubt, the answer is no.

    Building an editable wheel takes seconds in each sandbox.
    """
    steps = [step.strip() for command in setup for step in re.split(r"&&|\|\|", command)]
    if not steps or not all(map(_INSTALLS_NO_COPY.fullmatch, steps)) or not checkpoints.has(old):
        return False
    text, files = " ".join(steps), checkpoints.files(old)
    if any(not re.match(r"'?\.(?:\[|'|$)", target) for target in re.findall(r"-e (\S+)", text)):
        return False
    manifests = ["pyproject.toml", "setup.py", *re.findall(r"-r (\S+)", text)]
    if any(_BUILDS_OR_COPIES.search(files.read(path) or b"") for path in manifests):
        return False
    packages = {posixpath.dirname(path) for path in files.paths()} - {"", "src"}
    if not all(_is_read_in_place(change, packages) for change in checkpoints.changes(old, new)):
        return False
    return not _SETS_VERSION.search(checkpoints.patch(old, new, binary=False))


def _is_read_in_place(change: FileChange, packages: set[str]) -> bool:
    if change.path == "setup.py" or not _READ_IN_PLACE.search(change.path):
        return False
    # An install lists its top-level packages, and its metadata needs the README.
    return change.kind == "modified" or posixpath.dirname(change.path) in packages
