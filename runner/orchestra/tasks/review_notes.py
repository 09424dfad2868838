"""Asks a team to reply to each comment of a review, and reads its replies and lessons from its events."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestra.core.effects import Heard, TaskEnded
from orchestra.core.events import Event
from orchestra.core.notes import ArtifactWritten
from orchestra.core.spec import RunSpec
from orchestra.core.text import clip
from orchestra.forges.forge import LineComment
from orchestra.forges.sanitise import visible
from orchestra.forges.threads import describe_comment

WHOLE_REVIEW = 0
"""The number of a lesson that is about the review's own text."""
_COMMENTS_LIMIT = 40_000
_HEADING = re.compile(r"^Comment (\d{1,4}) \(id (\d{1,20})\)\. On ", re.M)
_LABEL = re.compile(
    r"[\s>#*_`+•-]*+(?:\d{1,4}[.)][\s*_`]*+)?(?P<kind>reply|lesson)(?: (?:to|for|on|from))?(?: comment)?"
    r" ?#?(?P<number>\d{1,4})?[*_`]*+ ?(?:\([^()]{0,200}\)[*_`]*+)?"
    r"(?::|(?<=[\d*_])[.)]|(?<= )[-\u2013\u2014]|$)(?:[*_`]++(?=\s|$))?(?P<text>.*)",
    re.I,
)
_NOTHING = re.compile(r"\W*(?:none|n/?a|no lessons?|nothing)?\W*", re.I)
_SAVE = (
    "Before you finish, save `replies.md` with the tool save_artifact. Without that tool, use your summary."
)
_REPLIES = (
    "Give it a line for each comment, such as `Reply 1: …`, saying what you did or why you did not."
    " Each is posted under its comment. Only if a comment corrects something that will come up again, add a"
    " line such as `Lesson 1: …`, with the rule in one sentence. Later runs that touch the file are told."
)
_REVIEW_LESSON = (
    "If the review's own text corrects something that will come up again, write the rule in one sentence,"
    " on a line that starts with `Lesson:`. Most reviews need no lesson."
)


@dataclass
class ReviewNotes:
    """What the team said of a review, by each comment's number."""

    replies: dict[int, str] = field(default_factory=dict)
    lessons: dict[int, str] = field(default_factory=dict)


def review_task(comments: Sequence[LineComment]) -> str:
    """Return the numbered line comments, and how to reply to each and to record a lesson."""
    share = max(_COMMENTS_LIMIT // max(len(comments), 1), 400)
    numbered = [
        f"Comment {number} (id {comment.id}). {clip(describe_comment(comment), share)}"
        for number, comment in enumerate(comments, 1)
    ]
    asked = [_SAVE, _REPLIES, _REVIEW_LESSON] if comments else [_REVIEW_LESSON, "Put it in your summary."]
    return "\n\n".join([*numbered, " ".join(asked)])


def requests_in(events: Sequence[Event]) -> list[str]:
    """Return what the team was asked in these events: the goal and any messages."""
    texts = []
    for event in events:
        match event.payload:
            case RunSpec(goal=goal):
                texts.append(goal)
            case Heard(messages=messages):
                texts += [message.text for message in messages]
    return texts


def numbers_of(comments: Sequence[LineComment], events: Sequence[Event]) -> dict[int, int]:
    """Return the number that the team knew each comment by, by its id, even if one was deleted since."""
    told = {int(id): int(number) for text in requests_in(events) for number, id in _HEADING.findall(text)}
    known = {comment.id: told[comment.id] for comment in comments if comment.id in told}
    return known or {comment.id: number for number, comment in enumerate(comments, 1)}


def notes_in(events: Sequence[Event]) -> ReviewNotes:
    """Return the team's replies and lessons. Its artifact counts for more than its summary."""
    summaries, artifacts = [], []
    for event in events:
        match event.payload:
            case TaskEnded(text=text) if not event.path:
                summaries.append(text)
            case ArtifactWritten(name=name, content=content) if re.search("repl[iy]|lesson", name, re.I):
                artifacts.append(content)
    notes = ReviewNotes()
    for found in map(read_notes, [*summaries, *artifacts]):
        notes.replies |= found.replies
        notes.lessons |= found.lessons
    return notes


def read_notes(text: str) -> ReviewNotes:
    """Read lines such as `Reply 1: …`, in any case and with any emphasis. Each runs to its paragraph's end."""
    found: dict[tuple[str, int], list[str]] = {}
    current: list[str] | None = None
    for line in map(str.strip, visible(text).splitlines()):
        if label := _LABEL.fullmatch(line):
            current = found[label["kind"].lower(), int(label["number"] or WHOLE_REVIEW)] = []
            line = label["text"].strip()
        elif (current and not line) or line.startswith(("```", "# ", "## ")):
            current = None
        if current is not None and line:
            current.append(line)
    notes = ReviewNotes()
    for (kind, number), lines in found.items():
        if not _NOTHING.fullmatch(said := " ".join(lines)):
            (notes.replies if kind == "reply" else notes.lessons)[number] = said
    return notes
