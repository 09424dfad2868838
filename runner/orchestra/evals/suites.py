"""Lists, reads and saves a repository's suites and the built-in ones. These calls block."""

import re
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from orchestra.config.definitions import version_of, write_definition
from orchestra.config.formats.write import inside, write_file
from orchestra.config.library import BUILT_IN
from orchestra.config.located import MAX_FILE_BYTES, Location, decode
from orchestra.core.errors import Problem, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.text import suggest
from orchestra.evals.parser import checked, parse_suite, suite_text
from orchestra.evals.schema import Case, Suite
from orchestra.repo.repository import Repository

FOLDER = ".orchestra/suites"
_FILE = re.compile(rf"{re.escape(FOLDER)}/[^/]+\.(?i:ya?ml|json)")


@dataclass(frozen=True)
class SuiteFile:
    """A suite's file, which may be invalid."""

    id: str
    """The file's name without its suffix. The suite also answers to the id that it declares."""
    path: str | None
    """From the repository's root. None where it is built in."""
    text: str
    suite: Suite | None
    """None where it has `problems`."""
    problems: tuple[Problem, ...] = ()

    @property
    def version(self) -> str:
        return version_of(self.text)

    def valid(self) -> Suite:
        """Return the suite, or raise `UsageError` with its problems."""
        if self.suite is None:
            raise UsageError(*self.problems)
        return self.suite


def list_suites(repo: str | Path = ".") -> list[SuiteFile]:
    """Return the repository's suites, valid or not, and then the built-in ones that it has not replaced."""
    files = Repository.open(repo, orchestra_home()).working_files()
    own = [_read(path, path, partial(files.read, path)) for path in files.paths() if _FILE.fullmatch(path)]
    built_in = (path for path in sorted(BUILT_IN.glob("suites/*.yaml")) if not _named(own, path.stem))
    return own + [_read(path.name, None, path.read_bytes) for path in built_in]


def read_suite(name: str, repo: str | Path = ".") -> SuiteFile:
    """Return the suite with this file name or id. `name` is never taken as a path."""
    suites = list_suites(repo)
    if found := _named(suites, name):
        return found
    raise UsageError(
        Problem(f"No suite is called `{name}`.", suggest(name, [suite_file.id for suite_file in suites]))
    )


def load_suite(name: str | Path, repo: str | Path = ".") -> Suite:
    """Return a valid suite, by its name (a `str`) or from any file (a `Path`)."""
    if isinstance(name, str):
        return read_suite(name, repo).valid()
    try:
        with name.open("rb") as file:
            return _read(str(name), str(name), partial(file.read, MAX_FILE_BYTES + 1)).valid()
    except OSError as error:
        raise UsageError(Problem(f"Cannot read this: {error.strerror}.", file=str(name))) from None


def save_suite(
    id: str, suite: Suite | str, repo: str | Path = ".", *, replacing: str | None = None
) -> SuiteFile:
    """Validate a suite and write it to `.orchestra/suites/ID.yaml`, or to the file that has that id.

    `replacing` is the `version` that was read, or empty for a new file; a file that differs is left alone.
    """
    existing = next(
        (suite_file.path for suite_file in list_suites(repo) if suite_file.path and suite_file.id == id), None
    )
    text = suite if isinstance(suite, str) else _text_for(suite, existing or "")
    parsed = parse_suite(text, existing or f"{FOLDER}/{id}.yaml")
    path = write_definition(working_root(repo), "suite", id, text, replacing=replacing)
    return SuiteFile(id, path, text, parsed)


def add_case(name: str, case: Case | Mapping[str, Any], repo: str | Path = ".") -> SuiteFile:
    """Append a case to a suite's file.

    If `test_cases` is the file's last key, the rest of its text stays as it is, comments included.
    """
    found, case = _repository_suite(name, repo), checked(Case, case, "the case")
    suite, path = found.valid(), str(found.path)
    wanted = suite.model_copy(update={"test_cases": (*suite.test_cases, case)})
    text = _text_for(wanted, path)
    first = re.search(r"^test_cases:.*\n(?:\s*#.*\n|\s*\n)*( *)- ", found.text, re.M)
    entry = textwrap.indent(suite_text(case), first[1] if first else "  ")
    appended = found.text.rstrip("\n") + ("\n" if "test_cases:" in found.text else "\ntest_cases:\n") + entry
    with suppress(UsageError):
        text = appended if parse_suite(appended, path).model_dump() == wanted.model_dump() else text
    parsed = parse_suite(text, path)
    write_file(inside(working_root(repo), path), text)
    return SuiteFile(found.id, path, text, parsed)


def delete_suite(name: str, repo: str | Path = ".") -> str:
    """Delete a suite's file, and return the path that it had."""
    path = str(_repository_suite(name, repo).path)
    (inside(working_root(repo), FOLDER) / PurePath(path).name).unlink()
    return path


def working_root(repo: str | Path) -> Path:
    """Return the root of the repository's working tree. Raises `UsageError` if it is bare."""
    repository = Repository.open(repo, orchestra_home())
    if repository.bare:
        raise UsageError(f"{repository.root} is bare. Use a clone that has a working tree.")
    return repository.root


def _repository_suite(name: str, repo: str | Path) -> SuiteFile:
    found = read_suite(name, repo)
    if found.path is None:
        raise UsageError(Problem(f"The suite `{name}` is built in.", "Save a copy, and change that."))
    return found


def _named(suites: list[SuiteFile], name: str) -> SuiteFile | None:
    by_file = (suite_file for suite_file in suites if suite_file.id == name)
    return next(by_file, None) or next(
        (suite_file for suite_file in suites if suite_file.suite and suite_file.suite.id == name), None
    )


def _text_for(suite: Suite, path: str) -> str:
    is_json = path.lower().endswith(".json")
    return suite.model_dump_json(indent=2, exclude_defaults=True) + "\n" if is_json else suite_text(suite)


def _read(file: str, path: str | None, read: Callable[[], bytes | None]) -> SuiteFile:
    text = ""
    try:
        text = decode(read() or b"", Location(file))
        return SuiteFile(PurePath(file).stem, path, text, parse_suite(text, file))
    except UsageError as error:
        return SuiteFile(PurePath(file).stem, path, text, None, tuple(error.problems))
