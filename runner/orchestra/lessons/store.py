"""Reads and changes a repository's lessons, and exchanges them with the remote. These functions block."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial, reduce

from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree
from orchestra.core.locks import locked
from orchestra.lessons.cited_code import has_lapsed
from orchestra.lessons.lesson import MAX_BYTES, Lesson, LessonSet
from orchestra.publish.destination import Destination
from orchestra.repo import lesson_refs
from orchestra.repo.git import GitError
from orchestra.repo.lesson_refs import FETCHED_LESSONS, LESSONS
from orchestra.repo.repository import Repository

Warn = Callable[[str], None]
log_warning: Warn = logging.getLogger("orchestra.lessons").warning
_ATTEMPTS = 8
_LOCK = "orchestra-lessons.flock"


@dataclass(frozen=True)
class _Stored:
    """What the local ref and the fetched one hold together."""

    tips: dict[str, str]
    """The commit of each ref that exists."""
    parents: list[str]
    """The sound commits among them that the other does not contain."""
    lessons: LessonSet
    problems: dict[str, str]
    """What to tell the user of each damaged ref."""


def read_lessons(repository: Repository, warn: Warn = log_warning) -> tuple[Lesson, ...]:
    """Return the local lessons and those last fetched, oldest first. A damaged ref is left out."""
    stored = _read(repository)
    for problem in stored.problems.values():
        warn(problem)
    return stored.lessons.lessons


def change_lessons(repository: Repository, edit: Callable[[LessonSet], LessonSet], subject: str) -> LessonSet:
    """Commit an edit to the local ref, on top of the fetched lessons, and return the result.

    Raise `UsageError` if the local ref is damaged.
    """
    with locked(repository.git_dir / _LOCK):
        stored = _read(repository)
        if LESSONS in stored.problems:
            raise UsageError(stored.problems[LESSONS])
        files, known = cache(partial(_default_files, repository)), stored.lessons.lessons
        # The code of a new lesson has not been merged yet, so it would look lapsed.
        edited = edit(stored.lessons).within_limits(lambda each: each in known and has_lapsed(each, files()))
        if edited == stored.lessons and len(stored.parents) < 2:
            commit = "".join(stored.parents)
        else:
            commit = lesson_refs.commit_file(repository.as_user, edited.encode(), stored.parents, subject)
        if commit != (old := stored.tips.get(LESSONS, "")):
            lesson_refs.move_if_unchanged(repository.git, old, commit)
        return edited


def sync_lessons(destination: Destination, warn: Warn = log_warning) -> None:
    """Fetch the remote's lessons for the next run. It pushes nothing, and a failure is only a warning."""
    try:
        _fetch(destination)
    except GitError as error:
        warn(f"Could not fetch the lessons from `{destination.remote}`: {error.reason}")


def push_lessons(destination: Destination) -> None:
    """Merge the remote's lessons with the local ones, and push the result, never by force.

    Raise `GitError` if the remote refuses, and `UsageError` if either ref is damaged.
    """
    repository, refusal, refused_at = destination.repository, None, None
    for _ in range(_ATTEMPTS):
        theirs = _fetch(destination)
        # Trying again helps only if another writer got there first.
        if refusal and theirs == refused_at:
            break
        change_lessons(repository, lambda lessons: lessons, "Merge lessons")
        stored = _read(repository)
        if stored.problems:
            raise UsageError(" ".join(stored.problems.values()))
        if (ours := stored.tips.get(LESSONS)) is None or ours == theirs:
            return
        try:
            repository.push(destination.remote, ours, LESSONS, destination.login)
        except GitError as error:
            refusal, refused_at = error, theirs
        else:
            return
    assert refusal
    raise refusal


def _fetch(destination: Destination) -> str | None:
    """Bring the fetched ref up to date, and return its commit, or None if the remote has no lessons."""
    repository, remote, login = destination.repository, destination.source(), destination.login
    theirs = repository.remote_refs(remote, LESSONS, login=login).get(LESSONS)
    with locked(repository.git_dir / _LOCK):
        if theirs == repository.refs(FETCHED_LESSONS).get(FETCHED_LESSONS):
            return theirs
        if theirs is None:
            repository.delete_ref(FETCHED_LESSONS)
        else:
            repository.fetch(remote, [f"+{LESSONS}:{FETCHED_LESSONS}"], login, strict=True)
        return repository.refs(FETCHED_LESSONS).get(FETCHED_LESSONS)


def _read(repository: Repository) -> _Stored:
    sets: dict[str, LessonSet] = {}
    # By pattern, the listing also holds any refs below these names.
    listed = repository.refs(LESSONS, FETCHED_LESSONS)
    tips = {ref: listed[ref] for ref in (LESSONS, FETCHED_LESSONS) if ref in listed}
    problems = {}
    for ref, commit in tips.items():
        try:
            if commit not in sets:
                sets[commit] = LessonSet.parse(lesson_refs.file_in(repository.git, commit, MAX_BYTES))
        except (ValueError, GitError) as error:
            problems[ref] = _describe_damage(ref, error)
    parents = [
        commit
        for commit in sets
        if not any(other != commit and repository.is_ancestor(commit, other) for other in sets)
    ]
    return _Stored(
        tips, parents, reduce(LessonSet.merge, map(sets.__getitem__, parents), LessonSet()), problems
    )


def _describe_damage(ref: str, error: Exception) -> str:
    whose, remedy = (
        ("local", f"git update-ref -d {LESSONS}")
        if ref == LESSONS
        else ("remote's", f"git push REMOTE --delete {LESSONS}")
    )
    return f"The {whose} {LESSONS} is ignored: {str(error).rstrip('.')}. To start afresh, run `{remedy}`."


def _default_files(repository: Repository) -> FileTree:
    """Return the files of the default branch, as far as this clone knows it."""
    commit = repository.find(f"refs/remotes/origin/{repository.default_branch()}")
    return repository.files(commit or repository.resolve())
