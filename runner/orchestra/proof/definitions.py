"""Finds the changed files that define a check: its tests, their data, its scripts and its tools' settings."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from orchestra.core.files import FileTree
from orchestra.proof import sections
from orchestra.proof.commands import only_lints
from orchestra.proof.paths import is_test_file
from orchestra.proof.results import CheckRun
from orchestra.proof.runners.table import RUNNERS
from orchestra.proof.sources import SourceIndex, split
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.tools.languages import language_of

# Those of the test runners are in their records.
_TOOL_SETTINGS = re.compile(
    r"tox\.(?:ini|toml)|noxfile\.py|\.coveragerc(?:\.toml)?|\.?ruff\.toml|\.flake8"
    r"|\.?mypy\.ini|\.?pylintrc|pyrightconfig\.json|ty\.toml|\.isort\.cfg|\.pre-commit-config\.yaml"
    r"|(?:site|user)customize\.py|.*\.pth|(?:eslint|prettier|playwright)\.config\.\w+"
    r"|karma\.conf\.\w+|\.(?:nyc|c8|eslint|prettier|npm)rc(?:\.\w+)?|\.(?:eslint|prettier)ignore"
    r"|[tj]sconfig(?:\..+)?\.json|biome\.jsonc?|\.golangci\.\w+|\.?(?:clippy|rustfmt)\.toml"
    r"|phpstan.*\.neon(?:\.dist)?|\.rubocop(?:_todo)?\.yml|\.shellcheckrc"
)
# `python -m pytest` would run a file of that name in place of the tool.
_SHADOWS_A_TOOL = re.compile(r"(?:pytest|unittest|coverage|ruff|mypy|flake8)(?:\.py|/__(?:init|main)__\.py)")
_TASK_FILES = {
    "make": r"(?:GNU)?[Mm]akefile|.*\.mk",
    "just": r"\.?[Jj]ustfile",
    "task": r"[Tt]askfile\.ya?ml",
    "rake": r"Rakefile",
}
_CHECK_SCRIPT = re.compile(
    r"(?i)(?<![a-z])(?:run)?(?:tests?|checks?|lint|verify|validate|ci|smoke|qa)(?![a-z])"
)
_EXPECTED = re.compile(
    r"(?i)(?<![a-z])(?:goldens?|expected|snap|snapshots?|approved|baselines?|fixtures?|cassettes)(?![a-z])"
)
_TEST_FOLDER = re.compile(r"(?:.*?/)??(?:tests?|specs?|testing|__tests__|__mocks__|testdata)/")
MAX_SCRIPTS = 20


@dataclass(frozen=True)
class Definitions:
    """The changed files that define the checks, by the part that they play."""

    tests: frozenset[str] = frozenset()
    settings: frozenset[str] = frozenset()
    in_part: frozenset[str] = frozenset()
    """Those that are also something else: `pyproject.toml`, or a Rust file with tests at its end."""
    not_code: frozenset[str] = field(default=frozenset(), compare=False)
    """The files that need no coverage: tests, whether or not a check runs them, and the runners' settings."""

    @property
    def paths(self) -> frozenset[str]:
        return self.tests | self.settings

    def crossed(self, checkpoints: CheckpointRepo, commit: str, other: str, paths: Collection[str]) -> str:
        """Return a child of `commit` in which `paths` define the checks as they do in `other`."""
        ours, theirs = checkpoints.files(commit), checkpoints.files(other)
        joined = {
            path: sections.transplant(path, theirs.read(path), ours.read(path))
            for path in self.in_part.intersection(paths)
        }
        written = {path: data for path, data in joined.items() if data}
        return checkpoints.with_files_from(commit, other, set(paths) - self.in_part, written)


@dataclass(frozen=True)
class Side:
    """The base or the change: its files, and its results once they are known."""

    files: FileTree
    sources: SourceIndex
    runs: Sequence[CheckRun] | None = None

    @classmethod
    def of(cls, files: FileTree, changed: Collection[str]) -> "Side":
        return cls(files, SourceIndex(files, sorted(changed)))


def find_definitions(
    changed: Collection[str], base: Side, head: Side, commands: Sequence[str]
) -> Definitions:
    """Sort the changed files into tests, settings and the rest.

    What the runner collected decides which files are tests. Until that is known, names and contents do.
    """
    collected = {path for side in (base, head) for path in _collected(side)}
    scripts = _scripts(commands, base.files)
    tests, settings, in_part = set(), set(), set()
    for path in changed:
        if path in collected or (
            _is_named_like_test(path) and not _is_code_despite_name(path, base, head, collected)
        ):
            tests.add(path)
        elif _is_setting(path, scripts):
            settings.add(path)
        elif _EXPECTED.search(path) and not language_of(path):
            tests.add(path)
        elif sections.has_sections(path) and sections.differ(
            path, base.files.read(path), head.files.read(path)
        ):
            in_part.add(path)
            (tests if path.endswith(".rs") else settings).add(path)
    not_code = (tests - in_part) | {
        path
        for path in filter(is_test_file, set(changed) - tests)
        if path in settings or any(side.sources.defines_tests(path) for side in (base, head))
    }
    return Definitions(frozenset(tests), frozenset(settings), frozenset(in_part), frozenset(not_code))


def _collected(side: Side) -> set[str]:
    """Return the files that the runner found tests in. A module with doctests is still code."""
    found = set()
    for run in side.runs or ():
        for name in {split(name)[0] or name: name for name in run.tests}.values():
            path = side.sources.named_file(name)
            if path and _holds_tests(side, path, name, loaded=run.tests[name] != "unloadable"):
                found.add(path)
    return found


def _holds_tests(side: Side, path: str, name: str, *, loaded: bool) -> bool:
    if not language_of(path):
        return name != path
    if _is_doctest(name, path):
        return False
    return (loaded and is_test_file(path)) or side.sources.defines_tests(path)


def _is_doctest(name: str, path: str) -> bool:
    leaf, module = split(name)[1], posixpath.basename(path).removesuffix(".py")
    dotted = "." in leaf.partition("[")[0] or leaf == module
    return path.endswith(".py") and not is_test_file(path) and (dotted or "::" not in name)


def _is_settings_file(path: str) -> bool:
    name = posixpath.basename(path)
    return bool(_TOOL_SETTINGS.fullmatch(name) or RUNNERS.settings_files.fullmatch(name))


def _is_named_like_test(path: str) -> bool:
    if _is_settings_file(path):
        return False
    return bool(_TEST_FOLDER.match(path)) or (
        is_test_file(path) and not re.search(r"spec\.(?:ya?ml|json)$", path)
    )


def _is_code_despite_name(path: str, base: Side, head: Side, collected: Collection[str]) -> bool:
    """Return whether a file that is named like a test is code after all, as `pkg/ab_test.py` may be."""
    if posixpath.basename(path) == "conftest.py":
        return False
    language = language_of(path)
    runner_tells = language and any(language_of(other) == language for other in collected)
    if folder := _TEST_FOLDER.match(path):
        if any(other.startswith(folder[0]) for other in collected):
            return False
        return bool(runner_tells) or (folder[0].endswith("testing/") and not collected)
    if not language or language.name not in ("python", "javascript", "typescript", "tsx"):
        return False
    present = [side for side in (base, head) if side.files.read(path) is not None]
    if runner_tells and all(side.runs is not None for side in present):
        return True
    return bool(runner_tells or not _CHECK_SCRIPT.match(posixpath.basename(path))) and not any(
        side.sources.defines_tests(path) for side in present
    )


def _is_setting(path: str, scripts: str) -> bool:
    name = posixpath.basename(path)
    if _is_settings_file(path) or _SHADOWS_A_TOOL.fullmatch(path):
        return True
    # Linters pass over whatever these files list.
    if name in (".ignore", ".gitignore"):
        return any(only_lints(step) for step in re.split(r"&&|\n", scripts) if step.strip())
    words = _words(scripts)
    if any(tool in words and re.fullmatch(pattern, name) for tool, pattern in _TASK_FILES.items()):
        return True
    return bool(_CHECK_SCRIPT.search(path)) and _is_called(path, words)


def _scripts(commands: Sequence[str], files: FileTree) -> str:
    """Return the commands, with the text of the task files and scripts that they lead to."""
    text = "\n".join(commands)
    if re.search(r"\b(?:npm|pnpm|yarn|bun)\b", text):
        text += f"\n{sections.scripts(files.read('package.json'))}"
    waiting = [path for path in files.paths() if path.count("/") < 3 and not path.endswith(".py")]
    for _ in range(MAX_SCRIPTS):
        words = _words(text)
        tasks = [pattern for tool, pattern in _TASK_FILES.items() if tool in words]
        called = (
            path
            for path in waiting
            if any(re.fullmatch(pattern, path) for pattern in tasks)
            or (_is_shell(path) and _is_called(path, words))
        )
        if not (path := next(called, None)):
            break
        waiting.remove(path)
        text += f"\n{(files.read(path) or b'').decode(errors='replace')}"
    return text


def _is_shell(path: str) -> bool:
    return posixpath.splitext(path)[1] in ("", ".sh", ".bash")


def _words(text: str) -> set[str]:
    return {word.removeprefix("./") for word in re.findall(r"[\w./-]+", text)}


def _is_called(path: str, words: Iterable[str]) -> bool:
    return path in words or ("." in path and posixpath.basename(path) in words)
