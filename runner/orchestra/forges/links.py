"""Finds the pictures and links in Markdown, as a forge would show them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser

_BARE_ADDRESS = re.compile(r"https?://[^\s<>\"]*[^\s<>\".,:;!?')\]]", re.I)
_RELATIVE_LINK = re.compile(r"(?<=]\()[^\s():]{1,500}(?=\))")


@dataclass(frozen=True)
class TextLink:
    """An address in a text, with the words that stand for it."""

    address: str
    label: str = ""
    is_picture: bool = False


def links_in(text: str) -> Iterator[TextLink]:
    """Yield the text's pictures and links in order, whether Markdown, HTML or bare. Code has none."""
    if "/" not in text:
        return
    from markdown_it import MarkdownIt

    for block in MarkdownIt("commonmark").parse(text):
        tokens = block.children or [block]
        for token, following in zip(tokens, [*tokens[1:], block], strict=True):
            if token.type == "image":
                yield TextLink(str(token.attrs["src"]), token.content, is_picture=True)
            elif token.type == "link_open":
                yield TextLink(str(token.attrs["href"]), following.content)
            elif token.type in ("html_block", "html_inline"):
                yield from _links_in_html(token.content)
            elif token.type == "text":
                yield from map(TextLink, _BARE_ADDRESS.findall(token.content))


def with_full_addresses(text: str, address_of: Callable[[str], str | None]) -> str:
    """Return Markdown with each relative link replaced by its full address, where it has one."""
    return _RELATIVE_LINK.sub(lambda link: address_of(link[0]) or link[0], text)


def _links_in_html(html: str) -> list[TextLink]:
    links = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            values = dict(attrs)
            if tag in ("img", "video", "a") and (address := values.get("href" if tag == "a" else "src")):
                links.append(TextLink(address.strip(), values.get("alt") or "", is_picture=tag == "img"))

    # Python's parser asserts on some malformed declarations.
    with suppress(AssertionError):
        Parser().feed(html)
    return links
