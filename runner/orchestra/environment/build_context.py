"""The files that a repository's Dockerfile needs, taken from a commit rather than from a folder."""

import json
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree

DOCKERFILE_NAME = ".orchestra.Dockerfile"
MAX_CONTEXT_BYTES = 512 * 2**20


def build_context(files: FileTree, dockerfile: str, folder: str) -> dict[str, bytes]:
    """Return the Dockerfile and the files that it copies, so that no other change rebuilds the image."""
    from docker.utils.build import PatternMatcher

    recipe = files.read(posixpath.normpath(dockerfile))
    if recipe is None:
        raise UsageError(Problem(f"The Dockerfile {dockerfile!r} is not in the repository.", "Commit it."))
    prefix = "" if posixpath.normpath(folder) == "." else f"{posixpath.normpath(folder)}/"
    rules = _lines(files.read(f"{prefix}.dockerignore") or b"")
    ignored = PatternMatcher(rules)
    sources = [source.split("/") for source in _sources(recipe)]
    context, size = {DOCKERFILE_NAME: recipe}, 0
    for name in (path.removeprefix(prefix) for path in files.paths() if path.startswith(prefix)):
        wanted = any(_covers(source, name.split("/")) for source in sources) and not ignored.matches(name)  # type: ignore[arg-type]
        if wanted and (content := files.read(prefix + name)) is not None:
            context[name] = content
            if (size := size + len(content)) > MAX_CONTEXT_BYTES:
                raise UsageError(
                    Problem("It copies over 512 MiB.", "Leave some out with .dockerignore.", dockerfile)
                )
    return context


def _lines(data: bytes) -> list[str]:
    lines = (line.strip() for line in data.decode("utf-8-sig", errors="replace").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _sources(recipe: bytes) -> Iterator[str]:
    """Yield the paths in COPY and ADD instructions, and `.` for one that the text does not give."""
    for line in "\n".join(_lines(recipe)).replace("\\\n", " ").splitlines():
        match = re.fullmatch(r"(?:COPY|ADD)\s+((?:--\S+\s+)*)(.*)", line, re.I)
        if not match or "--from=" in match[1]:
            continue
        try:
            words = (
                [str(word) for word in json.loads(match[2])] if match[2].startswith("[") else match[2].split()
            )
        except ValueError:
            words = [".", "."]
        for source in words[:-1]:
            yield "." if re.search(r"""[$"'\\^]""", source) else posixpath.normpath(source.lstrip("/"))


def _covers(source: list[str], path: list[str]) -> bool:
    return source == ["."] or (len(source) <= len(path) and all(map(fnmatchcase, path, source)))
