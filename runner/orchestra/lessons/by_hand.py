"""The work of `orchestra lessons`. These functions block."""

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path

from orchestra.config import trust
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.text import nearest, suggest
from orchestra.lessons.lesson import MAX_SENTENCE, Lesson, LessonSet, as_sentence, id_for, now
from orchestra.lessons.store import Warn, change_lessons, read_lessons
from orchestra.proof.secret_scan import hide_secrets
from orchestra.publish.destination import Destination, destination_of
from orchestra.repo.repository import Repository


def add_lesson(repository: Repository, text: str, files: Sequence[str]) -> Lesson:
    """Add the user's own lesson to the local ref. `files` start at the folder that the user is in."""
    if len(" ".join(text.split())) > MAX_SENTENCE:
        raise UsageError(f"A lesson has at most {MAX_SENTENCE} characters. Put longer guidance in AGENTS.md.")
    text = as_sentence(text)
    if hide_secrets(text, Redactor(secret_values(os.environ))) != text:
        raise UsageError("The lesson holds a secret, and lessons are shared. Leave it out.")
    known = repository.files(repository.resolve()).paths()
    paths = tuple(dict.fromkeys(_from_root(repository, file) for file in files))
    for path in paths:
        if path not in known:
            remedy = f"Did you mean `{near}`?" if (near := nearest(path, known)) else "Name a committed file."
            raise UsageError(f"HEAD has no file `{path}`. {remedy}")
    try:
        lesson = Lesson(id_for(now() + text), text, paths, repository.author()[0], added_at=now())
    except ValueError as error:
        raise UsageError(f"Could not add it: {error}.") from None
    change_lessons(repository, LessonSet((lesson,)).merge, "Add a lesson")
    return lesson


def find_lesson(repository: Repository, name: str, warn: Warn) -> Lesson:
    """Return the lesson with this id or unique prefix."""
    lessons, prefix = read_lessons(repository, warn), name.strip().lower()
    found = [lesson for lesson in lessons if prefix and lesson.id.startswith(prefix)]
    if len(found) > 1:
        raise UsageError(f"`{name}` could be {' or '.join(each.id for each in found[:5])}. Type more of it.")
    if not found:
        raise UsageError(f"There is no lesson `{name}`. {suggest(name, [each.id for each in lessons][-20:])}")
    return found[0]


def remove_lesson(repository: Repository, lesson: Lesson) -> None:
    change_lessons(repository, lambda lessons: lessons.without([lesson.id]), "Remove a lesson")


def remote_of(repository: Repository, home: OrchestraHome) -> Destination:
    """Return the remote that the repository's team publishes to."""
    request = RunRequest(goal="", repo=repository.root)
    settings = resolve_settings(request, repository, repository.resolve(), home, Extensions())
    trust.require(home, repository.git_dir, settings.risks)
    return destination_of(repository, settings.loaded.team)


def _from_root(repository: Repository, file: str) -> str:
    if Path(file).is_absolute():
        return os.path.relpath(Path(file).parent.resolve() / Path(file).name, repository.root)
    return posixpath.normpath(posixpath.join(repository.subfolder, file))
