"""A repository's pull request template, as sections that a run can fill in."""

import re
from dataclasses import dataclass

from orchestra.forges.threads import as_shown

# The first match wins, so "How was this change tested?" asks for the proof.
_TOPICS = {
    "": r"checklist|\b(types?|kinds?) of\b|breaking|screenshot|release note|changelog",
    "proof": r"\btest|verif|validat|\bproof|\bqa\b",
    "link": r"\bissues?\b|ticket|related",
    "goal": r"\bwhy\b|motivation|context|problem|\bgoal|purpose|background",
    "summary": r"summary|descri|\bwhat\b|change|overview|solution",
}
_EMPTY_LINE = re.compile(r"^\W*(?:(?:clos|fix|resolv)\w*:? *# *(?:\(?issue\w*\)?)?)?[ \t]*$", re.I)


@dataclass(frozen=True)
class Section:
    title: str
    """Empty for the text above the first heading."""
    text: str

    @property
    def topic(self) -> str:
        return next((name for name, words in _TOPICS.items() if re.search(words, self.title, re.I)), "")


def sections_of(template: str) -> list[Section]:
    """Without its comments and its blanks to fill in, such as a bare `Fixes #`."""
    from markdown_it import MarkdownIt

    text = as_shown(re.sub(r"\A---\n.*?\n---\n", "", template, flags=re.S))
    lines, tokens = text.split("\n"), MarkdownIt().parse(text)
    headings = [
        (token.map[0], token.map[1], tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map and token.level == 0
    ]
    ends = [start for start, _, _ in headings] + [len(lines)]
    return [
        Section(title, "\n".join(filter(_says_something, lines[start:end])).strip())
        for (_, start, title), end in zip([(0, 0, ""), *headings], ends, strict=True)
    ]


def _says_something(line: str) -> bool:
    return not (re.search(r"#|^\s*[-*]\s*$", line) and _EMPTY_LINE.match(line))
