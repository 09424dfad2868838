"""Finds the lessons to tell an agent when it touches a file."""

import posixpath
from functools import cached_property

from orchestra.core.files import FileTree
from orchestra.lessons.cited_code import has_lapsed
from orchestra.lessons.lesson import Lesson
from orchestra.lessons.store import Warn, read_lessons
from orchestra.repo.repository import Repository

MAX_TOLD = 10
"""For one file. The newest are told."""


class RunLessons:
    """The lessons that hold on a run's base. The ref is read when the first path is asked about."""

    def __init__(self, repository: Repository, base: FileTree, warn: Warn) -> None:
        self._repository = repository
        self._base = base
        self._warn = warn

    def for_path(self, path: str) -> list[tuple[str, str]]:
        """Return a name and a text for each lesson that cites the file and has not lapsed."""
        path = posixpath.normpath(path)
        cited = (lesson for lesson in self._lessons if any(_is_same(path, file) for file in lesson.files))
        holding = [lesson for lesson in cited if not has_lapsed(lesson, self._base)]
        return [(f"lesson {lesson.id}", _describe(lesson)) for lesson in holding[-MAX_TOLD:]]

    @cached_property
    def _lessons(self) -> tuple[Lesson, ...]:
        return read_lessons(self._repository, self._warn)


def _is_same(path: str, file: str) -> bool:
    """Return whether a path names a file. An absolute one starts with the sandbox's folder, whatever that is."""
    return path == file or (path.startswith("/") and path.endswith(f"/{file}"))


def _describe(lesson: Lesson) -> str:
    source = f"{lesson.author}'s review of an earlier change" if lesson.url else lesson.author
    return f"About {', '.join(lesson.files)}, from {source}: {lesson.text}"
