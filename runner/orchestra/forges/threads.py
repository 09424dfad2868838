"""Turns an issue, its comments or a review into text for a team of agents."""

import re
from collections.abc import Iterable
from datetime import datetime

from orchestra.core.spec import BACKGROUND
from orchestra.core.text import clip
from orchestra.forges.bodies import is_marked
from orchestra.forges.forge import Comment, Forge, Issue, LineComment, Thread
from orchestra.forges.sanitise import visible

THREAD_LIMIT = 60_000
_HUNK_LINES = 8
# Code comes first, so that a comment inside it, which readers do see, is kept.
_HIDDEN = re.compile(r"(^```[^`\n]*\n.*?(?:^```|\Z)|`[^`\n]+`)|<!--.*?(?:-->|\Z)", re.S | re.M)


def issue_goal(forge: Forge, issue: Issue, request: str = "", *, as_of: str = "") -> str:
    """Return the goal for an issue: its title, its body and the user's `request`, then its comments.

    Comments that were written or edited after `as_of` are left out.
    """
    texts = (clip(as_shown(text), THREAD_LIMIT) for text in (issue.title, issue.body, request))
    goal = "\n\n".join(filter(None, texts))
    separator = BACKGROUND
    if issue.confidential:
        # The goal names the branch and is quoted in the pull request, but its background is not.
        secrecy = "Keep its details out of your title and summary, which may be public."
        goal = f"Resolve issue {issue.number}{BACKGROUND}The issue is confidential. {secrecy}\n\n{goal}"
        separator = "\n\n"
    if comments := discussion(forge, Thread(issue.number), as_of=as_of):
        goal += f"{separator}Comments on issue {issue.number}, which anyone may have written:\n\n{comments}"
    return goal


def discussion(forge: Forge, thread: Thread, *, as_of: str = "") -> str:
    """Return the comments that people wrote on a thread, without those of bots or of Orchestra."""
    comments = [comment for comment in forge.comments(thread) if _is_included(comment, as_of)]
    return clip(
        "\n\n".join(f"{comment.author} wrote:\n{_quote(comment.body)}" for comment in comments), THREAD_LIMIT
    )


def describe_comments(comments: Iterable[LineComment]) -> str:
    """Return line comments as text, each with its place and the code that it is about."""
    return clip("\n\n".join(map(describe_comment, comments)), THREAD_LIMIT)


def describe_comment(comment: LineComment) -> str:
    """Return one line comment as text, with its place and the code that it is about."""
    place = f"{comment.path}, line {comment.line}" if comment.line else comment.path
    code = "".join(f"    {line}\n" for line in comment.diff_hunk.splitlines()[-_HUNK_LINES:])
    return f"On {place}:\n{code}{_quote(comment.body)}"


def quoted_authors(text: str) -> set[str]:
    """Return the people whose comments `discussion` put into a text."""
    return set(re.findall(r"^(\S+) wrote:\n>", text, re.M))


def _is_included(comment: Comment, as_of: str) -> bool:
    later = as_of and datetime.fromisoformat(comment.updated_at) > datetime.fromisoformat(as_of)
    return not (comment.by_bot or is_marked(comment.body) or later)


def as_shown(text: str) -> str:
    """Return the text without HTML comments and invisible characters, which whoever approved it did not see."""
    return _HIDDEN.sub(lambda match: match[1] or "", visible(text)).strip()


def _quote(text: str) -> str:
    return "\n".join(f"> {line}" for line in as_shown(text).splitlines())
