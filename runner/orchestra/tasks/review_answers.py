"""Replies to each comment of a review with what was done about it, and records the review's lessons."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from orchestra.core.events import Event
from orchestra.core.home import orchestra_home
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.text import one_line
from orchestra.forges import sanitise
from orchestra.forges.bodies import MARK, is_marked
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, LineComment, PullRequest, PullRequestReview, Thread
from orchestra.lessons.cited_code import corrected_lines
from orchestra.lessons.lesson import MAX_FILES, Lesson, as_sentence, id_for, is_citable, now
from orchestra.lessons.store import Warn, log_warning
from orchestra.proof.secret_scan import hide_secrets
from orchestra.publish.destination import Destination
from orchestra.records.run_secrets import run_secrets
from orchestra.repo.git import GitError
from orchestra.report.run_state import RunState
from orchestra.tasks.review_lessons import address_of, only_writers_spoke, own_words, record
from orchestra.tasks.review_notes import WHOLE_REVIEW, notes_in, numbers_of, requests_in, review_task

__all__ = ["answer_review", "review_task"]

MAX_REPLY = 2_000


def answer_review(
    destination: Destination,
    pull_number: int,
    review_id: int,
    *,
    run_state: RunState | None,
    events: Sequence[Event],
    before: str,
    after: str,
    warn: Warn = log_warning,
) -> None:
    """Reply once to each line comment of a review, and record its lessons. It blocks, and is safe to repeat.

    `events` are those of this answer alone, and `before` and `after` the pull request's head then and now.
    Raises `ForgeError`.
    """
    forge = destination.require_forge("reply to reviews")
    reviews = forge.reviews(pull_number)
    review = next((review for review in reviews if review.id == review_id), None)
    if review is None:
        return
    pull = forge.pull_request(pull_number)
    change = _Change.between(destination, pull, before, after, run_state)
    _Answer(destination, forge, pull, reviews, review, run_state, events, change, warn).post()


@dataclass(frozen=True)
class _Change:
    """What an answer did to a pull request's files."""

    before: str
    after: str
    paths: tuple[str, ...] | None = ()
    """The files that differ between the two commits. None if the commits cannot be read."""
    is_unpushed: bool = False
    """The run made a commit that the pull request lacks."""

    @classmethod
    def between(
        cls, destination: Destination, pull: PullRequest, before: str, after: str, run_state: RunState | None
    ) -> "_Change":
        repository = destination.repository
        if not repository.find(after):
            destination.head_of(pull)
        try:
            if run_state:
                head = run_state.head
                if head and not (repository.find(head) and repository.is_ancestor(head, after)):
                    return cls(before, before, is_unpushed=True)
                # Whatever else was pushed meanwhile is not the team's work.
                after = head if head and not repository.is_ancestor(head, before) else before
            old, new = repository.files(before).entries, repository.files(after).entries
        except GitError:
            return cls(before, after, None)
        return cls(
            before, after, tuple(sorted(path for path in {*old, *new} if old.get(path) != new.get(path)))
        )

    def describe(self, path: str) -> str:
        """Return what is known to have happened to a file."""
        if self.is_unpushed:
            return "The team's change was not pushed."
        if self.paths is None:
            return f"The pull request is now at {self.after}."
        if path in self.paths:
            return f"This file was changed in {self.after}."
        if self.paths:
            return f"This file was not changed. Other files were, in {self.after}."
        return "No change was pushed."


@dataclass
class _Answer:
    """The replies and lessons for one review."""

    destination: Destination
    forge: Forge
    pull: PullRequest
    reviews: Sequence[PullRequestReview]
    review: PullRequestReview
    run_state: RunState | None
    events: Sequence[Event]
    change: _Change
    warn: Warn

    def post(self) -> None:
        comments = [comment for comment in self.review.comments if not is_marked(comment.body)]
        numbers = numbers_of(comments, self.events)
        # What the team says of a change that nobody can see would mislead.
        stopped_short = self.run_state and not self.run_state.status.is_finished and not self.change.paths
        notes = notes_in(() if self.change.is_unpushed or stopped_short else self.events)
        # With only one thing to be about, a line needs no number.
        if len(comments) == 1 and numbers[comments[0].id] == 1:
            notes.replies.setdefault(1, notes.replies.get(WHOLE_REVIEW, ""))
            if not self.review.body.strip():
                notes.lessons.setdefault(1, notes.lessons.get(WHOLE_REVIEW, ""))

        due: dict[LineComment | None, int | None] = {each: numbers.get(each.id) for each in comments}
        if WHOLE_REVIEW in notes.lessons and not is_marked(self.review.body):
            due[None] = WHOLE_REVIEW
        posted = self._posted_keys(in_conversation=None in due)
        due = {comment: number for comment, number in due.items() if self._key(comment) not in posted}
        proposed = {each: notes.lessons.get(number, "") for each, number in due.items() if number is not None}
        # Lessons come first, so that a reply never tells of one that a crash then loses.
        recorded = self._record(proposed)
        for comment, number in due.items():
            if comment is not None:
                said = one_line(self._without_secrets(notes.replies.get(number or -1, "")), MAX_REPLY)
                said = said and sanitise.markdown(f"The team says: {said}")
                parts = [self.change.describe(comment.path), said, recorded.get(comment)]
                body = "\n\n".join(filter(None, [self._key(comment), *parts]))
                self.forge.reply(self.pull.number, comment, body)
            elif comment in recorded:
                self.forge.add_comment(self._thread, f"{self._key(None)}\n\n{recorded[None]}")

    @property
    def _thread(self) -> Thread:
        return Thread(self.pull.number, is_pull_request=True)

    def _key(self, comment: LineComment | None) -> str:
        """Return the hidden first line of our reply to a line comment or, without one, to the review."""
        return f"{MARK} reply to {f'comment {comment.id}' if comment else f'review {self.review.id}'} -->"

    def _posted_keys(self, *, in_conversation: bool) -> set[str]:
        """Return the first lines of our own comments. Anyone could type a key, so its author counts."""
        us = self.forge.login()
        bodies = [each.body for review in self.reviews if review.author == us for each in review.comments]
        if in_conversation:
            bodies += [each.body for each in self.forge.comments(self._thread) if each.author == us]
        return {body.partition("\n")[0].strip() for body in bodies}

    def _record(self, proposed: dict[LineComment | None, str]) -> dict[LineComment | None, str]:
        """Record the lessons that may be kept, and return what to say of each."""
        if (
            not any(proposed.values())
            or self.change.paths is None
            or not self.forge.can_write(self.review.author)
        ):
            return {}
        lessons = {
            each: lesson for each, text in proposed.items() if text and (lesson := self._lesson(each, text))
        }
        if not lessons:
            return {}
        kept, is_pushed = record(self.destination, list(lessons.values()), self.warn)
        return {each: _announce(kept[new.id], is_pushed) for each, new in lessons.items() if new.id in kept}

    def _lesson(self, comment: LineComment | None, sentence: str) -> Lesson | None:
        """Return the lesson to keep. Where an outsider's text may have steered the team, it is the comment."""
        body = (comment or self.review).body
        text = as_sentence(self._without_secrets(sentence if self._only_writers_spoke else own_words(body)))
        repository = self.destination.repository
        old, new = repository.files(self.change.before), repository.files(self.change.after)
        if comment and comment.path in new.entries:
            paths: Sequence[str] = [comment.path]
        else:
            paths = self.change.paths or list(self.forge.patches(self.pull.number))
        files = tuple(path for path in paths if path in new.entries and is_citable(path))[:MAX_FILES]
        if not (text and files and body.strip()):
            return None
        return Lesson(
            id_for(f"{self.pull.url} {self._key(comment)}"),
            text,
            files,
            self.review.author,
            address_of(self.forge, self.pull, self.review, comment),
            now(),
            corrected_lines(old, new, files, comment.line if comment else None),
        )

    @cached_property
    def _only_writers_spoke(self) -> bool:
        requests = [*requests_in(self.events), self.run_state.spec.goal if self.run_state else ""]
        try:
            return only_writers_spoke(self.forge, self.pull, self.reviews, requests)
        except ForgeError:
            return False

    @cached_property
    def _redactor(self) -> Redactor:
        of_run = run_secrets(orchestra_home(), self.run_state.spec.id) if self.run_state else []
        return Redactor([*secret_values(os.environ), *of_run, self.forge.token])

    def _without_secrets(self, text: str) -> str:
        return hide_secrets(sanitise.visible(text), self._redactor)


def _announce(lesson: Lesson, is_pushed: bool) -> str:
    files = ", ".join(f"`{path}`" for path in lesson.files)
    where = "" if is_pushed else " It could not be pushed, so only the clone that answered has it."
    return "\n\n".join(
        [
            sanitise.markdown(f"Recorded as a lesson for later runs that touch {files}: {lesson.text}"),
            f"`orchestra lessons remove {lesson.id} --push` removes it.{where}",
        ]
    )
