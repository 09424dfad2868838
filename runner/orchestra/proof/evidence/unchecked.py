"""Finds changed code in a language or folder that no check exercises."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from functools import cache

from orchestra.proof.evidence.check_scope import CommandScope
from orchestra.proof.evidence.languages import language
from orchestra.proof.paths import is_test_file
from orchestra.repo.trees import CommitTree

_MAX_FILES_LOOKED_UP = 20
_DATA = re.compile(r"(?:^|/)(?:templates?|fixtures?|snippets?|stubs)/")
# A test that has one of these words may start code in the language.
_STARTED_BY = {
    "Python": ("python", "python3"),
    "JavaScript": ("nodejs", '"node"', "'node'", "npm", "npx", "playwright", "selenium"),
    "Go": ("go.mod", "go build", "go run", '"go"'),
    "Rust": ("cargo",),
    "Java": ("javac", "gradlew", "mvn", '"java"'),
    "Ruby": ("ruby",),
    "PHP": ("php",),
    "C#": ("dotnet",),
}
_RUST_BINDINGS = ("pyo3", "maturin", "napi", "neon", "wasm-bindgen", "magnus", "cdylib", "staticlib")

Search = Callable[[tuple[str, ...]], Sequence[str]]


def unchecked_paths(paths: Collection[str], steps: Sequence[CommandScope], tree: CommitTree) -> list[str]:
    """Return those of `paths` that none of the steps can exercise. A doubtful file is not among them."""
    search = cache(tree.containing)
    found = [
        path for path in paths if steps and not _DATA.search(path) and not _is_plainly_exercised(path, steps)
    ]
    testers = [step for step in steps if not step.lints]
    # Looking up a name reads the whole project, so only the first few are.
    if any(_is_named(path, testers, search) for path in found[:_MAX_FILES_LOOKED_UP]):
        found = [path for path in found[:_MAX_FILES_LOOKED_UP] if not _is_named(path, testers, search)]
    return [path for path in found if not any(_may_start(path, step, search) for step in testers)]


def _is_plainly_exercised(path: str, steps: Sequence[CommandScope]) -> bool:
    return any(
        (step.language is None and (path.startswith(step.folder) or step.folder.startswith(("/", ".."))))
        or (step.language == language(path) and path.startswith(step.folder))
        for step in steps
    )


def _is_named(path: str, testers: Sequence[CommandScope], search: Search) -> bool:
    """Return whether code that is tested names the file, as it would a script that it calls."""
    return any(
        other != path and other.startswith(step.folder) and step.language in (None, language(other))
        for step in testers
        for other in search((posixpath.basename(path),))
    )


def _may_start(path: str, step: CommandScope, search: Search) -> bool:
    kind = language(path) or ""
    if kind == "C" or (kind == "Rust" and search(_RUST_BINDINGS)):
        return True
    if step.language in (None, kind):
        # A neighbouring package of the same repository, if the tested one uses it.
        shared = posixpath.commonpath([path, step.folder])
        name = path.removeprefix(shared).lstrip("/").split("/")[0].removesuffix(posixpath.splitext(path)[1])
        return any(other.startswith(step.folder) and not other.endswith(".md") for other in search((name,)))
    return any(
        is_test_file(other) and language(other) == step.language and other.startswith(step.folder)
        for other in search(_STARTED_BY.get(kind, ()))
    )
