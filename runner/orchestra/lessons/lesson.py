"""A lesson, and a set of lessons as it is stored and merged."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from orchestra.core.codec import from_data, to_json
from orchestra.core.text import one_line
from orchestra.forges.sanitise import visible

MAX_LESSONS = 200
MAX_BYTES = 256_000
MAX_SENTENCE = 300
MAX_FILES = 10
MAX_REMOVALS = 1_000
_MAX_NAME = 500
_ID = re.compile("[0-9a-f]{8}")


@dataclass(frozen=True)
class Lesson:
    """One sentence, with who said it and the files that it is about."""

    id: str
    text: str
    files: tuple[str, ...]
    author: str
    url: str = ""
    """The address of the comment. Empty for a lesson that was added by hand."""
    added_at: str = ""
    line_hashes: tuple[str, ...] = ()
    """Stand for a few distinctive lines of the corrected code."""

    def __post_init__(self) -> None:
        if not _ID.fullmatch(self.id):
            raise ValueError("a lesson's id must be 8 hexadecimal digits")
        if not self.text or self.text != as_sentence(self.text):
            raise ValueError(f"a lesson must be one line of 1 to {MAX_SENTENCE} characters")
        if not 1 <= len(self.files) <= MAX_FILES:
            raise ValueError(f"a lesson must cite 1 to {MAX_FILES} files")
        if not all(map(is_citable, (*self.files, self.author, self.url))):
            raise ValueError(f"a name or address must be one line of at most {_MAX_NAME} characters")


@dataclass(frozen=True)
class LessonSet:
    """Lessons, oldest first, and the ids of removed ones, which no merge brings back."""

    lessons: tuple[Lesson, ...] = ()
    removed: Mapping[str, str] = field(default_factory=dict)
    """When each was removed, by id."""

    @classmethod
    def parse(cls, content: bytes) -> "LessonSet":
        """Read a lessons file. Raise `ValueError` if it is damaged or holds too many."""
        try:
            parsed = from_data(cls, json.loads(content))
        except (ValueError, RecursionError):
            raise ValueError("its file is not a valid list of lessons") from None
        if len(parsed.lessons) > MAX_LESSONS:
            raise ValueError(f"it holds more than {MAX_LESSONS} lessons")
        if not all(_ID.fullmatch(id) and len(time) <= 40 for id, time in parsed.removed.items()):
            raise ValueError("its list of removed lessons is not valid")
        return parsed

    def encode(self) -> bytes:
        return to_json(self, indent=1).encode() + b"\n"

    def merge(self, other: "LessonSet") -> "LessonSet":
        """Return the lessons of both sets that neither has removed. The order of the two does not matter."""
        removed = dict(sorted([*self.removed.items(), *other.removed.items()]))
        ordered = sorted({*self.lessons, *other.lessons}, key=lambda each: (each.added_at, repr(each)))
        kept: dict[str, Lesson] = {}
        for lesson in ordered:
            if lesson.id not in removed:
                kept.setdefault(lesson.id, lesson)
        return LessonSet(tuple(kept.values()), removed)

    def without(self, ids: Iterable[str]) -> "LessonSet":
        return self.merge(LessonSet(removed=dict.fromkeys(ids, now())))

    def within_limits(self, has_lapsed: Callable[[Lesson], bool]) -> "LessonSet":
        """Return the set cut to size: the oldest lapsed lessons go first, then the oldest others."""
        fitted, order = self._with_latest_removals(), None
        while len(fitted.lessons) > MAX_LESSONS or len(fitted.encode()) > MAX_BYTES:
            order = order or iter(sorted(self.lessons, key=lambda lesson: not has_lapsed(lesson)))
            fitted = fitted.without([next(order).id])._with_latest_removals()
        return fitted

    def _with_latest_removals(self) -> "LessonSet":
        latest = sorted(self.removed.items(), key=lambda pair: pair[1])[-MAX_REMOVALS:]
        return LessonSet(self.lessons, dict(sorted(latest)))


def id_for(source: str) -> str:
    """Return the id of the lesson from `source`, so that two writers who record it add it once."""
    return hashlib.sha256(source.encode(errors="replace")).hexdigest()[:8]


def as_sentence(text: str) -> str:
    """Return the text as one line of visible characters, shortened to a lesson's length."""
    return one_line(visible(text), MAX_SENTENCE)


def is_citable(name: str) -> bool:
    """Return whether a path, name or address is short and plain enough to be stored."""
    return len(name) <= _MAX_NAME and name.isprintable()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
