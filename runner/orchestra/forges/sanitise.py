"""Makes text from a model inert wherever a forge shows or obeys it, in time linear in its length.

Markdown is rewritten into a form on which parsers cannot disagree: every code block gets a fence of
ours at the margin, code spans stay within a line, and outside them nothing can open HTML, an image or code.
"""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile

from orchestra.core.text import inert, one_line

BREAK = "\u200b"
"""A space of no width: people read the word as before, and programs no longer match it."""

_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e007f]")
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=\S)")
_CLOSING = re.compile(
    r"(?<![a-z0-9])(?=(?:clos|fix|resolv|implement|reopen)(?:e|es|ed|s|ing)?(?![a-z])"
    r"[\W_]*+(?:issues?[\W_]*+)?(?:(?<=[#!])|\S{0,200}?(?:[#!]|gh-|/issues/|/pulls?/|/work_items/))\d).",
    re.I,
)
_SLASH_COMMAND = re.compile(r"^[^\S\n]*+(?=/[a-z][\w-]*+(?!\S))", re.I | re.M)
_WORKFLOW_COMMAND = re.compile(r"^[^\S\n]*+:(?=:)|#(?=#\[)", re.M)
_COMMIT_COMMAND = re.compile(
    r"\[(?=(?:skip[ -](?:ci|actions)|(?:ci|actions)[ -]skip|no ci)])"
    r"|^(?=(?:skip-checks|(?:co-authored|signed-off|reviewed)-by):).",
    re.I | re.M,
)
_FENCE = re.compile(r"( *+(?:(?:[-*+]|\d{1,9}[.)]) ++)?)(`{3,}+(?!.*`)|~{3,}+)\s*+([\w+#-]{0,20})")
_DRAWN = ("math", "mermaid", "geojson", "topojson", "stl", "plantuml", "suggestion")
_LIST_ITEM = re.compile(r"\s*+(?:[-*+]|\d{1,9}[.)])\s")
_TABLE_RULE = re.compile(r"(?=.*[|:])(?=.*-)[\s>|:-]*+")
_PROSE = re.compile(
    r"(?P<kept>\\[\\*_|#]|\[[ xX]](?= )"
    r"|\[[\w ,.'/-]{1,200}]\(https?://(?:[\w.-]{1,250}:\d{1,5}(?=/))?[\w./%#?=+-]{1,500}\))"
    r"|\\?(?P<special>[<`\[]|!(?=\[)|&(?=#?\w{1,32};)|~(?=~~))|\\$"
)
# Named entities, since in a squashed commit a numbered one reads as a reference to an issue.
_ESCAPES = {"<": "&lt;", "`": "&grave;", "[": "\\[", "!": "&excl;", "&": "&amp;", "~": "\\~", "\\": "&bsol;"}


def markdown(text: str) -> str:
    """Return Markdown that is safe as a body or comment. Put it at the margin, between blank lines."""
    parts = []
    for language, lines in _blocks(_disarm(text).split("\n")):
        if language is not None:
            parts.append(_fenced("\n".join(lines), language))
            continue
        for _, group in groupby(lines, key=lambda line: not line.strip(" \t")):
            paragraph = list(group)
            in_table = any(map(_TABLE_RULE.fullmatch, paragraph))
            parts.extend(_inline(line, in_table) for line in paragraph)
    return "\n".join(parts)


def code_block(text: str, language: str = "") -> str:
    """Return a fenced block that shows output or a command as it is."""
    return _fenced(_disarm(text), language)


def table_cell(text: str) -> str:
    """Return the text as one line that is safe in a table cell."""
    line = _inline(_disarm(" ".join(visible(text).split())), in_table=True)
    return re.sub(r"(?<!\\)\|", r"\\|", line)


def title(text: str, limit: int = 200) -> str:
    """Return a safe pull request title. It becomes a commit's subject when the pull request is squashed."""
    return commit_message(one_line(visible(text), limit))


def commit_message(text: str) -> str:
    """Return a safe commit message, which also cannot skip CI, or credit or sign for a person."""
    return _break(_COMMIT_COMMAND, _break(_MENTION, _disarm(text)))


def log_line(text: str) -> str:
    """Return text that is safe to print where a CI runner reads commands from the output."""
    return _break(_WORKFLOW_COMMAND, inert(text))


def visible(text: str) -> str:
    """Return the text without the characters that a reader cannot see."""
    return _INVISIBLE.sub("", inert(text))


def _break(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(rf"\g<0>{BREAK}", text)


def _disarm(text: str) -> str:
    """Break up commands and closing keywords, also inside code, since bots and squashed commits match the raw text."""
    return _break(_SLASH_COMMAND, _break(_CLOSING, _break(_WORKFLOW_COMMAND, visible(text))))


def _blocks(lines: list[str]) -> Iterator[tuple[str | None, list[str]]]:
    """Yield each run of lines with its language if it is code, or with None if it is prose."""
    prose: list[str] = []
    position, in_list = 0, False
    while position < len(lines):
        line = lines[position]
        rest = (lines[index] for index in range(position + 1, len(lines)))
        if fence := _FENCE.match(line):
            code = list(_until_closed(rest, fence[2], len(fence[1])))
            language, indent, position = fence[3], len(fence[1]), position + len(code) + 2
        elif line.startswith("    ") and line.strip() and not in_list and not (prose and prose[-1].strip()):
            code = [line, *takewhile(lambda later: later.startswith("    "), rest)]
            language, indent, position = "", 4, position + len(code)
        else:
            in_list = bool(_LIST_ITEM.match(line)) or (in_list and not line[:1].strip())
            prose.append(line)
            position += 1
            continue
        yield None, prose
        yield language, [row[:indent].lstrip(" ") + row[indent:] for row in code]
        prose = []
    yield None, prose


def _until_closed(lines: Iterator[str], fence: str, indent: int) -> Iterator[str]:
    for line in lines:
        if (
            line.strip().startswith(fence)
            and not line.strip().strip(fence[0])
            and line.index(fence) < indent + 4
        ):
            return
        yield line


def _fenced(code: str, language: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", code)), default=0) + 1)
    return f"{fence}{'' if language.lower() in _DRAWN else language}\n{code}\n{fence}"


def _inline(line: str, in_table: bool) -> str:
    parts, done = [], 0
    for start, end in _code_spans(line):
        before, span = line[done:start], line[start:end]
        last_word = re.split(r"[ \t]", before)[-1].lower()
        if "://" in last_word or "www." in last_word:
            # A bare address would swallow the opening backtick.
            before += " "
        # A table splits its rows into cells before it looks for code.
        parts += [_prose(before), re.sub(r"(?<!\\)\|", r"\\|", span) if in_table else span]
        done = end
    return "".join([*parts, _prose(line[done:])])


def _code_spans(line: str) -> Iterator[tuple[int, int]]:
    runs = [match.span() for match in re.finditer("`+", line)]
    ends: dict[int, int | None] = {}
    next_of_length: dict[int, int] = {}
    for start, end in reversed(runs):
        ends[start] = next_of_length.get(end - start)
        next_of_length[end - start] = end
    done = 0
    for start, _ in runs:
        if start >= done and line[start - 1 : start] != "\\" and (close := ends[start]):
            yield start, close
            done = close


def _prose(text: str) -> str:
    escaped = _PROSE.sub(lambda match: match["kept"] or _ESCAPES[match["special"] or "\\"], text)
    return _break(_MENTION, escaped)
