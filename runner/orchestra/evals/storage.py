"""Stores results as JSON files in the state folder, each with its format's version. These calls block."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from orchestra.config.formats.write import write_file
from orchestra.core.codec import from_data, to_json
from orchestra.core.errors import Problem, UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.text import one_line
from orchestra.evals.results import SuiteResult
from orchestra.repo.repository import Repository

T = TypeVar("T")
FORMAT = 1


def digest(*parts: object) -> str:
    """Return a short hash of JSON-like values, for a file's name or a fingerprint."""
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:16]


def folder_for(kind: str, repository: str | Path) -> Path:
    """Return the folder that holds one repository's files of this kind."""
    return orchestra_home().evals / kind / digest(str(repository))


def write_stored(path: Path, value: object) -> None:
    """Write a value as JSON, with the format's version."""
    write_file(path, to_json({"format": FORMAT, "data": value}, indent=1) + "\n")


def read_stored(kind: type[T], path: Path, remedy: str = "Delete it.") -> T:
    """Read a file that `write_stored` wrote. Raises `UsageError` if it is damaged or too new."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > FORMAT:
            raise UsageError(Problem("A newer Orchestra wrote this.", "Upgrade to read it.", str(path)))
        return from_data(kind, stored["data"])
    except json.JSONDecodeError as error:
        raise UsageError(
            Problem(f"This is not valid JSON: {error.msg}.", remedy, str(path), error.lineno)
        ) from None
    except UnicodeDecodeError:
        raise UsageError(Problem("This is not UTF-8 text.", remedy, str(path))) from None
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        raise UsageError(Problem("This is damaged.", remedy, str(path))) from None


def save_result(result: SuiteResult) -> None:
    orchestra_home().create()
    name = f"{result.started * 1e6:017.0f}-{result.id}.json"
    write_stored(folder_for("results", result.repository) / name, result)


def list_results(
    repo: str | Path | None = ".", *, suite: str | None = None, limit: int = 20
) -> list[SuiteResult]:
    """Return stored results, newest first.

    With `repo=None`, those of every repository. `suite` is a suite's declared id.
    """
    found: list[SuiteResult] = []
    for path in _paths(repo, "*"):
        if len(found) >= limit:
            break
        with suppress(UsageError):
            result = read_stored(SuiteResult, path)
            found += [result] if suite in (None, result.suite) else []
    return found


def load_result(name: str = "last", repo: str | Path | None = ".") -> SuiteResult:
    """Return the result with this id or unique prefix. `last` is the newest of `repo`."""
    if name == "last":
        paths = _paths(repo, "*")[:1]
    else:
        paths = _paths(None, f"*-{name}*") if re.fullmatch("[0-9a-f]{1,10}", name) else []
    if len(paths) != 1:
        cause = f"{'Several results start with' if paths else 'There is no result'} `{one_line(name, 40)}`."
        raise UsageError(Problem(cause, "`orchestra test --history` lists them."))
    return read_stored(SuiteResult, paths[0])


def _paths(repo: str | Path | None, pattern: str) -> list[Path]:
    home = orchestra_home()
    folder = folder_for("results", Repository.open(repo, home).root).name if repo else "*"
    return sorted(
        home.evals.glob(f"results/{folder}/{pattern}.json"), key=lambda path: path.name, reverse=True
    )
