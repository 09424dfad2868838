"""Splits a repository's pull request template into sections that a run can fill in."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from orchestra.forges.threads import as_shown

# Patterns for a heading's words. The first match wins, and a heading that none matches is left as it is.
_TOPICS = {
    "screenshots": r"^screen ?shots?\b|^before (and )?after$",
    "": (
        r"check ?list|\b(types?|kinds?|category|breaking|screenshots?|changelog|documentation|docs)\b"
        r"|release note|user facing|\b(known|jira|trac|linear|configuration|environment)\b"
        r"|^(additional|other|any|future)\b|\b(current|previous|old) behaviou?r|\bnot\b"
    ),
    "proof": r"\b(tests?|tested|testing|verify|verifying|verified|verification|validat(e|ed|ion)|proof|qa)\b",
    "link": (
        r"\b(which|what|related|relevant|linked|associated|references?|link to( the)?) (github )?(issue|ticket)s?\b"
        r"|^(github )?(issue|ticket)s?( (number|links?|references?|fixed|resolved|addressed))?$|^(fixes|closes)$"
    ),
    "summary": (
        r"^what (does|did) (this|the|it|you)\b.*\b(do|change|implement|fix)\b|^what (this \w+( request)? does|i did)"
        r"|^what( is| s| has| was)? changed|^what changes|^what is this( \w+)?$|^what( and why)?$|\bsolution\b"
        r"|\bnew behaviou?r|^(\w+ )?change log$|^(the |proposed |key |list of )?changes?( (made|proposed|in)\b.*)?$"
        r"|^(?!.*\b(problem|issue|bug)\b)(?!(is|are|does|did|have) ).*\b(summary|description|describe|overview)\b"
    ),
    "goal": r"^why\b|\b(motivation|rationale|context|problem|goals?|purpose|background)\b",
}
_EMPTY_LINE = re.compile(
    r"^\W*+(?:(?:(?:clos|fix|resolv)\w*:? *|[\w.-]+/[\w.-]+)# *)?(?:[(<\[]?issue[\w -]{0,10}[])>]?|x+|n+)?[. \t]*$",
    re.I,
)
_STILL_ASKED = re.compile(
    r"^\s*(?:[-*+]|\d+[.)]) \[[ x]]|\bby (?:submitting|contributing|opening)\b", re.I | re.M
)
_LIKE_A_HEADING = re.compile(r"(\*\*?|__?)([^*_\n]{1,100})\1(?: [*_]?\(.*\)[*_]?)?:?|(\w[\w ]{1,50}):")


@dataclass(frozen=True)
class Section:
    """One heading of a template, with the text under it."""

    title: str
    """Empty for the text above the first heading."""
    text: str

    @property
    def topic(self) -> str:
        """The name of the report's part that belongs under this heading, or "" if none does."""
        words = " ".join(re.findall(r"[^\W_]+", re.sub(r"\([^()]*\)", "", self.title[:300]).lower()))
        return next((name for name, pattern in _TOPICS.items() if re.search(pattern, words)), "")

    @property
    def kept_when_filled(self) -> str:
        """The checkboxes and legal terms, which stay once the section is filled in. The rest is only instructions."""
        return "\n\n".join(filter(_STILL_ASKED.search, re.split(r"\n\s*\n", self.text)))


class Heading(NamedTuple):
    """A heading in Markdown text, or a line that is used as one."""

    start: int
    end: int
    """Its lines, as a slice."""
    title: str
    level: int
    """Zero for a paragraph's short first line in bold or italics, or its only line if that ends with a colon."""


def headings_of(text: str) -> list[Heading]:
    """Return the text's top-level headings, in order."""
    from markdown_it import MarkdownIt

    found = []
    for token, inside in pairwise(MarkdownIt().disable("inline").parse(text)):
        if token.level or not token.map:
            continue
        if token.type == "heading_open":
            found.append(Heading(token.map[0], token.map[1], inside.content, int(token.tag[1])))
        elif token.type == "paragraph_open":
            first, _, rest = inside.content.partition("\n")
            if (line := _LIKE_A_HEADING.fullmatch(first.rstrip())) and (line[2] or not rest):
                found.append(Heading(token.map[0], token.map[0] + 1, (line[2] or line[3]).rstrip(":"), 0))
    return found


def sections_of(template: str) -> list[Section]:
    """Return the template's sections, without comments or blanks to fill in, such as a bare `Fixes #`."""
    text = as_shown(re.sub(r"\A---\n.*?\n---\n", "", template, flags=re.S))
    lines, found = text.split("\n"), headings_of(text)
    headings = [heading for heading in found if heading.level] or found
    ends = [heading.start for heading in headings] + [len(lines)]
    return [
        Section(title, "\n".join(filter(_says_something, lines[start:end])).strip())
        for (_, start, title, _), end in zip([Heading(0, 0, "", 0), *headings], ends, strict=True)
    ]


def _says_something(line: str) -> bool:
    return not (re.search(r"#|^\s*[-*]\s*$", line) and _EMPTY_LINE.match(line))
