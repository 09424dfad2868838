"""Shows that a recipe's tests can fail, by breaking source files on purpose.

This refuses a recipe that tests an installed copy of the project, a stale build, or nothing.
"""

import asyncio
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestra.core.environment import Environment
from orchestra.core.errors import RunFailed
from orchestra.core.files import FileTree
from orchestra.core.text import one_line
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.project import Project
from orchestra.proof.commands import folder_of, may_run_tests, runners_in
from orchestra.proof.evidence.languages import is_document, is_tooling, language
from orchestra.proof.paths import is_test_file
from orchestra.proof.results import CheckRun
from orchestra.recipes.trial import Trials

# A syntax error in every language. PHP would print anything that is outside its tag.
BROKEN = b"<?php )( broken on purpose, to see that the checks notice\n"
_FAILURE = re.compile(r"\bfail|\bnot ok\b", re.I)
_FILES_PER_CHECK = 3
_SAMPLED_TESTS = 30
# Languages that no rule knows, and that the set-up agent may still find a recipe for.
_OTHER_CODE = re.compile(
    r"\.(?:lua|p[lm]|hs|ml|zig|jl|[rR]|erl|cljs?|nim|tcl|el|lisp|scm|cr|d|f90|awk|ps1|vim)$"
)
_ENTRY_POINTS = ("__init__", "lib", "index", "mod")


@dataclass(frozen=True)
class Unnoticed:
    """Why a recipe's tests were not seen to notice broken code."""

    reason: str
    lasts: bool = True
    """False where another try could end differently."""


async def unnoticed_breakage(
    trials: Trials, recipe: Environment, before: Sequence[CheckRun] = ()
) -> Unnoticed | None:
    """Run the recipe's tests on broken code, and return None if they notice.

    `before` are their results on the base, where those are at hand.
    """
    checkpoints, tests = trials.checkpoints, recipe.test_checks
    # Beside a real test command, another may only prepare something.
    commands = [command for command in tests if may_run_tests(command)] or tests[-1:]
    files = checkpoints.files(checkpoints.base)
    if not (chosen := await asyncio.to_thread(files_to_break, files, commands)):
        return Unnoticed("No source file was found to break, so the checks were not seen to fail.")
    try:
        base = {run.command: run for run in before} or (await trials.on_base(recipe))[0]
        after = await _run_on(trials, recipe, chosen, lambda path: BROKEN)
        # A build that reads its version from the package stops at the broken file, before any test could notice.
        if not all(run.ran for run in after.values()) and (
            others := await asyncio.to_thread(files_to_break, files, commands, entry_points=False)
        ):
            chosen, after = others, await _run_on(trials, recipe, others, lambda path: BROKEN)
        for command, paths in chosen.items():
            if not notices(base[command], after[command]):
                return Unnoticed(
                    f"`{one_line(command, 200)}` gives the same result with {', '.join(paths)} broken on purpose."
                    " It may test an installed copy or an old build."
                )
        # A runner that names no tests is judged by its exit code alone, so that has to follow its tests.
        opaque = {command: paths for command, paths in chosen.items() if not base[command].tests}
        patient = replace(
            trials, timeout=min(trials.timeout, 30 + 5 * sum(run.seconds for run in base.values()))
        )
        after = await _run_on(
            patient, recipe, opaque, lambda path: with_wrong_numbers(files.read(path) or b"")
        )
    except RunFailed as error:
        return Unnoticed(f"The checks could not be tried on broken code. {error}", lasts=False)
    for command, run in after.items():
        if run.exit_code == 0 and len(_FAILURE.findall(run.log)) > len(_FAILURE.findall(base[command].log)):
            return Unnoticed(f"`{one_line(command, 200)}` exits with 0 even when it prints that tests fail.")
    return None


async def _run_on(
    trials: Trials, recipe: Environment, chosen: Mapping[str, Sequence[str]], content: Callable[[str], bytes]
) -> dict[str, CheckRun]:
    """Run each command on the base, with new content in the files that were chosen for it."""
    if not chosen:
        return {}
    checkpoints, written = trials.checkpoints, {path for paths in chosen.values() for path in paths}
    commit = await asyncio.to_thread(
        lambda: checkpoints.with_files_from(
            checkpoints.base, checkpoints.base, (), {path: content(path) for path in written}
        )
    )
    async with trials.workspaces(recipe) as workspaces:
        return await trials.runner(workspaces, replace(recipe, checks=recipe.test_checks)).run(
            "broken", commit, chosen
        )


def with_wrong_numbers(code: bytes) -> bytes:
    """Return the code with other numbers in it, which in any language still loads and no longer works."""
    return re.sub(rb"(?<![\w$\\>&])\d{1,4}(?![\d>])", lambda number: b"%d" % (int(number[0]) + 1), code)


def notices(before: CheckRun, after: CheckRun) -> bool:
    """Return whether the result on the broken code is worse, or fails in another way."""
    if after.verdict == "passed":
        return False
    if before.verdict == "passed" or not after.ran or before.passing - after.passing:
        return True
    old = {before.error(name).signature for name in before.failing}
    return {after.error(name).signature for name in after.failing} != old


def files_to_break(
    files: FileTree, commands: Collection[str], *, entry_points: bool = True
) -> dict[str, list[str]]:
    """Return, for each test command that has source files, the few that its tests most surely load."""
    project, folders = Project(files), {command: folder_of(command) for command in commands}
    code = [path for path in project.matching(".*") if is_code(path)]
    code += (
        path for path in project.matching(r"((bin|src|lib)/)?[^./]+") if project.text(path).startswith("#!")
    )
    if not entry_points:
        code = [path for path in code if posixpath.splitext(posixpath.basename(path))[0] not in _ENTRY_POINTS]
    chosen = {}
    for command, folder in folders.items():
        others = tuple(other for other in folders.values() if other != folder and other.startswith(folder))
        languages = {runner.language for runner in runners_in(command)}
        fitting = [path for path in code if language(path) in languages] or code
        own = [path for path in fitting if path.startswith(folder) and not path.startswith(others)]
        # Tests that have a folder of their own load code from outside it.
        if paths := _most_used(project, own) or _most_used(project, fitting):
            chosen[command] = paths
    return chosen


def is_code(path: str) -> bool:
    """Return whether the file is in a programming language."""
    return bool(language(path) or _OTHER_CODE.search(path)) or any(
        re.fullmatch(known.sources, path) for known in LANGUAGES
    )


def _most_used(project: Project, code: Sequence[str]) -> list[str]:
    tests = [path for path in code if is_test_file(path)]
    sampled = tests[:: len(tests) // _SAMPLED_TESTS + 1]
    mentions = Counter(
        word for path in sampled for word in set(re.findall(r"\w+", project.text(path).lower()))
    )
    suffixes = {posixpath.splitext(path)[1] for path in tests}

    def rank(path: str) -> tuple[bool, bool, int, bool, int]:
        stem, suffix = posixpath.splitext(path.lower().replace("-", "_"))
        *folders, name = stem.split("/")
        is_entry = name in _ENTRY_POINTS
        known_as = next((part for part in reversed(folders) if part != "src"), "") if is_entry else name
        # Cargo compiles a crate's root whatever its tests mention.
        is_compiled = path.endswith("src/lib.rs")
        return not is_compiled, suffix not in (*suffixes, ""), -mentions[known_as], not is_entry, len(folders)

    sources = (path for path in code if not (is_test_file(path) or is_tooling(path) or is_document(path)))
    return sorted(sources, key=rank)[:_FILES_PER_CHECK]
