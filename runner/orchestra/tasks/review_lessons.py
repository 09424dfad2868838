"""Decides what may be kept of the lessons that a team proposes from a review, and records it."""

from collections.abc import Iterable, Sequence

from orchestra.core.errors import UsageError
from orchestra.forges.forge import Forge, LineComment, PullRequest, PullRequestReview, Thread
from orchestra.forges.threads import as_shown, quoted_authors
from orchestra.lessons.lesson import Lesson, LessonSet
from orchestra.lessons.store import Warn, change_lessons, push_lessons, sync_lessons
from orchestra.publish.destination import Destination
from orchestra.repo.git import GitError
from orchestra.report.pull_request import linked_issue

_COMMENT_ANCHORS = {"github": "#discussion_r", "gitlab": "#note_", "gitea": "/files#issuecomment-"}


def only_writers_spoke(
    forge: Forge, pull: PullRequest, reviews: Sequence[PullRequestReview], requests: Iterable[str]
) -> bool:
    """Return whether all that people wrote on a pull request and its issue is by writers, and is public.

    `requests` are the texts that the team was given, which may quote comments that were deleted since.
    """
    comments = forge.comments(Thread(pull.number, is_pull_request=True))
    authors = {pull.author, *(review.author for review in reviews if not review.by_bot)}
    if number := linked_issue(pull.body):
        issue = forge.issue(number)
        if issue.confidential:
            return False
        authors.add(issue.author)
        comments += forge.comments(Thread(number))
    authors.update(
        (comment.author for comment in comments if not comment.by_bot), *map(quoted_authors, requests)
    )
    return not pull.from_fork and all(map(forge.can_write, sorted(authors - {forge.login()})))


def own_words(comment: str) -> str:
    """Return a comment without what is hidden in it, and without what it quotes of others."""
    return "\n".join(line for line in as_shown(comment).splitlines() if not line.lstrip().startswith(">"))


def address_of(
    forge: Forge, pull: PullRequest, review: PullRequestReview, comment: LineComment | None
) -> str:
    """Return the address of a line comment or, without one, of the review."""
    kind = forge.server.kind
    if comment and kind in _COMMENT_ANCHORS:
        return f"{pull.url}{_COMMENT_ANCHORS[kind]}{comment.id}"
    return f"{pull.url}#pullrequestreview-{review.id}" if kind == "github" else pull.url


def record(destination: Destination, lessons: Sequence[Lesson], warn: Warn) -> tuple[dict[str, Lesson], bool]:
    """Add lessons and push them. Return the lessons that are now kept, by id, and whether they were pushed."""
    kept: dict[str, Lesson] = {}
    sync_lessons(destination, warn)
    try:
        result = change_lessons(destination.repository, LessonSet(tuple(lessons)).merge, "Record lessons")
        kept = {lesson.id: lesson for lesson in result.lessons}
        push_lessons(destination)
    except (GitError, UsageError) as error:
        warn(f"Could not {'push' if kept else 'record'} the lessons. {error}")
        return kept, False
    return kept, True
