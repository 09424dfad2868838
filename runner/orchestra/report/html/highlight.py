"""Highlights source code as HTML."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from html import escape
from pathlib import PurePosixPath

from markupsafe import Markup
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name

Piece = tuple[str, str]
"""A style and its text."""
MAX_LINE = 2000
# Some lexers take quadratic time, so they are only given short lines, a few at a time.
_LONGEST_COLOURED = 300
_BATCH = 250
# In a review, a character that cannot be seen must be shown, not dropped.
_UNSEEN = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = (
    (token.Comment, "c"),
    (token.Keyword.Constant, "n"),
    (token.Keyword, "k"),
    (token.Operator.Word, "k"),
    (token.String, "s"),
    (token.Number, "n"),
    (token.Name.Builtin, "n"),
    (token.Name.Attribute, "n"),
    (token.Name.Function, "f"),
    (token.Name.Class, "f"),
    (token.Name.Decorator, "f"),
    (token.Name.Tag, "t"),
    (token.Generic.Heading, "t"),
    (token.Generic.Subheading, "t"),
)
# Several languages claim these endings.
_USUAL = {"*.h": "c", "*.html": "html", "*.sql": "sql", "*.xml": "xml", "*.pl": "perl", "*.m": "objc"}


def coloured(lines: Sequence[str], name: str | None) -> list[list[Piece]]:
    """Return each line's styled pieces, for a file called `name`. With no name, they have no style."""
    shown = [visible(line) for line in lines]
    lexer = _lexer(PurePosixPath(name).name) if name else None
    if lexer is None:
        return [[("", line)] for line in shown]
    return [
        pieces for at in range(0, len(shown), _BATCH) for pieces in _lexed(shown[at : at + _BATCH], lexer)
    ]


def markup(pieces: Sequence[Piece], marked: range = range(0)) -> Markup:
    """Return a line's pieces as HTML, with the characters at the positions in `marked` highlighted."""
    if not marked:
        return Markup(_spans(pieces))
    cuts = ((0, marked.start), (marked.start, marked.stop), (marked.stop, sum(len(t) for _, t in pieces)))
    before, within, after = (_spans(list(_slice(pieces, *cut))) for cut in cuts)
    return Markup(f"{before}<mark>{within}</mark>{after}")


def source(text: str, name: str) -> Markup:
    """Return a whole file as highlighted HTML."""
    return Markup("\n").join(map(markup, coloured(text.replace("\r\n", "\n").split("\n"), name)))


def visible(line: str) -> str:
    """Return the line with invisible characters spelt out, cut to `MAX_LINE`."""
    if len(line) > MAX_LINE:
        line = f"{line[:MAX_LINE]} [... {len(line) - MAX_LINE:,} more characters]"
    return line if line.isprintable() else _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", line)


def _lexed(lines: Sequence[str], lexer: Lexer) -> list[list[Piece]]:
    found: list[list[Piece]] = [[]]
    text = "".join(f"{line if len(line) <= _LONGEST_COLOURED else ''}\n" for line in lines)
    for _, kind, value in lexer.get_tokens_unprocessed(text):
        first, *rest = value.split("\n")
        found[-1].append((_style(kind), first))
        found += ([(_style(kind), part)] for part in rest)
    found += [[]] * (len(lines) - len(found))
    # What is shown must be the file's own text, whatever a lexer made of it.
    return [
        pieces if "".join(text for _, text in pieces) == line else [("", line)]
        for line, pieces in zip(lines, found, strict=False)
    ]


def _spans(pieces: Sequence[Piece]) -> str:
    return "".join(
        f'<span class="{style}">{escape(text)}</span>' if style and text else escape(text)
        for style, text in pieces
    )


def _slice(pieces: Sequence[Piece], start: int, stop: int) -> Iterator[Piece]:
    at = 0
    for style, text in pieces:
        yield style, text[max(start - at, 0) : max(stop - at, 0)]
        at += len(text)


@cache
def _style(kind: token._TokenType) -> str:
    return next((style for family, style in _STYLES if kind[: len(family)] == family), "")


@lru_cache(256)
def _lexer(name: str) -> Lexer | None:
    """Return the lexer for a file name.

    Pygments' own search reads every installed package's metadata, which takes longer than rendering the page.
    """
    alias = _aliases().get(name) or _aliases().get(f"*{PurePosixPath(name).suffix.lower()}")
    return get_lexer_by_name(alias) if alias else None


@cache
def _aliases() -> dict[str, str]:
    known = reversed(list(get_all_lexers(plugins=False)))
    return {
        pattern: aliases[0] for _, aliases, patterns, _ in known if aliases for pattern in patterns
    } | _USUAL
