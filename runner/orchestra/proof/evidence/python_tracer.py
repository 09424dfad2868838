"""Puts coverage.py and the plan for `trace_hook.py` in a sandbox, and reads what the hook recorded."""

import io
import json
import posixpath
import re
import tarfile
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from orchestra.proof.evidence.code import ChangedCode
from orchestra.proof.evidence.trace import PythonTrace

_DOUBTS = {
    "interrupted": "something switched the tracing off during a test",
    "escaped": "a test starts Python in a way that cannot be traced",
    "killed": "a process was killed before it could report its lines",
}


@cache
def library() -> bytes:
    """Return our coverage.py as a tar file. Its C extension works only where the sandbox's Python is ours."""
    spec = find_spec("coverage")
    assert spec and spec.origin
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for path in sorted(Path(spec.origin).parent.iterdir()):
            if path.suffix in (".py", ".so"):
                data = path.read_bytes()
                entry = tarfile.TarInfo(f"library/coverage/{path.name}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def hook_files(code: Sequence[ChangedCode], paths: Collection[str], root: str) -> dict[str, bytes]:
    """Return the files that the hook needs in the sandbox, by name."""
    known = set(paths)
    imported = {f"{root}/{file.path}": _import_path(file.path, known) for file in code}
    # Any character that coverage.py's patterns give a meaning to matches as `?`.
    include = sorted({"*/" + re.sub(r"[^\w./-]", "?", name) for name in imported.values()})
    plan = {"include": include, "lines": {f"{root}/{file.path}": sorted(file.watched_lines) for file in code}}
    return {
        "trace_hook.py": (files("orchestra.proof.hooks") / "trace_hook.py").read_bytes(),
        "library.tar": library(),
        "plan.json": json.dumps(plan).encode(),
        "paths": "\0".join(part for pair in imported.items() for part in pair).encode(
            errors="surrogateescape"
        ),
    }


def _import_path(path: str, known: set[str]) -> str:
    """Return the path from the top package on: `src/pkg/a.py` is `pkg/a.py` wherever it is installed."""
    folder = posixpath.dirname(path)
    while folder and f"{folder}/__init__.py" in known:
        folder = posixpath.dirname(folder)
    return path.removeprefix(f"{folder}/")


def read_results(names: Collection[str], data: bytes, root: str) -> PythonTrace:
    """Parse what the hook recorded. `names` are its files, and `data` has one process's results on each line."""
    trace = PythonTrace(seen=bool(names))
    if any(name.endswith(".started") for name in names):
        trace.doubts[""] = _DOUBTS["killed"]
    try:
        for line in data.splitlines():
            _add(trace, json.loads(line), f"{root}/")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return PythonTrace(doubts={"": "the record of the lines that ran cannot be read"}, seen=True)
    return trace


def _add(trace: PythonTrace, result: dict[str, Any], prefix: str) -> None:
    contexts = [str(context) for context in result["contexts"]]
    for path, lines in result["lines"].items():
        found = trace.lines.setdefault(path.removeprefix(prefix), {})
        for line, numbers in lines.items():
            found.setdefault(int(line), set()).update(contexts[number] for number in numbers)
    for test, shared in result["tests"].items():
        trace.tests.setdefault(test, {f"test {test}"}).update(map(str, shared))
    for context, reason in result["doubts"]:
        if version := re.fullmatch(r"cannot_run:(\d\.\d{1,2})", reason):
            trace.doubts[""] = f"Python {version[1]} needs `coverage` among the project's own packages"
        else:
            trace.doubts[str(context)] = _DOUBTS[reason]
    trace.copies.update(path.removeprefix(prefix) for path in result["copies"])
    trace.stale.update(path.removeprefix(prefix) for path in result["stale"])
