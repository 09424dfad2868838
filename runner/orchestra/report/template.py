"""A repository's pull request template, as sections that a run can fill in."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from orchestra.forges.threads import as_shown

# The first match wins, so "How was this change tested?" asks for the proof.
_TOPICS = {
    "": r"checklist|\b(types?|kinds?) of\b|breaking|screenshot|release note|changelog",
    "proof": r"\btest|verif|validat|\bproof|\bqa\b",
    "link": r"\bissues?\b|ticket|related",
    "goal": r"\bwhy\b|motivation|context|problem|\bgoal|purpose|background",
    "summary": r"summary|descri|\bwhat\b|change|overview|solution",
}
_EMPTY_LINE = re.compile(
    r"^\W*+(?:(?:(?:clos|fix|resolv)\w*:? *|[\w.-]+/[\w.-]+)# *)?(?:[(<\[]?issue[\w -]{0,10}[])>]?|x+|n+)?[ \t]*$",
    re.I,
)
_STILL_ASKED = re.compile(
    r"^\s*(?:[-*+]|\d+[.)]) \[[ x]]|\bby (?:submitting|contributing|opening)\b", re.I | re.M
)
_LIKE_A_HEADING = re.compile(r"(\*\*?|__?)([^*_\n]{1,100})\1:?|(\w[\w ]{1,50}):")


@dataclass(frozen=True)
class Section:
    title: str
    """Empty for the text above the first heading."""
    text: str

    @property
    def topic(self) -> str:
        return next((name for name, words in _TOPICS.items() if re.search(words, self.title, re.I)), "")

    @property
    def beyond_the_answer(self) -> str:
        """Its boxes and its terms. The rest only tells an author what to write."""
        return "\n\n".join(filter(_STILL_ASKED.search, re.split(r"\n\s*\n", self.text)))


class Heading(NamedTuple):
    start: int
    end: int
    """Its lines, as a slice."""
    title: str
    level: int
    """Zero for a paragraph that is one short line: in bold, in italics, or ending with a colon."""


def headings_of(text: str) -> list[Heading]:
    from markdown_it import MarkdownIt

    found = []
    for token, inside in pairwise(MarkdownIt().disable("inline").parse(text)):
        if token.level or not token.map:
            continue
        if token.type == "heading_open":
            found.append(Heading(token.map[0], token.map[1], inside.content, int(token.tag[1])))
        elif token.type == "paragraph_open" and (line := _LIKE_A_HEADING.fullmatch(inside.content)):
            found.append(Heading(token.map[0], token.map[1], (line[2] or line[3]).rstrip(":"), 0))
    return found


def sections_of(template: str) -> list[Section]:
    """Without its comments and its blanks to fill in, such as a bare `Fixes #`."""
    text = as_shown(re.sub(r"\A---\n.*?\n---\n", "", template, flags=re.S))
    lines, found = text.split("\n"), headings_of(text)
    headings = [each for each in found if each.level] or found
    ends = [each.start for each in headings] + [len(lines)]
    return [
        Section(title, "\n".join(filter(_says_something, lines[start:end])).strip())
        for (_, start, title, _), end in zip([Heading(0, 0, "", 0), *headings], ends, strict=True)
    ]


def _says_something(line: str) -> bool:
    return not (re.search(r"#|^\s*[-*]\s*$", line) and _EMPTY_LINE.match(line))
