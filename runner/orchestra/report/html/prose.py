"""Renders untrusted Markdown as HTML that loads nothing and runs nothing."""

import re
from functools import cache
from itertools import chain, zip_longest

from markdown_it import MarkdownIt
from markupsafe import Markup

from orchestra.core.text import clip, inert

MAX_LENGTH = 100_000
# Raw HTML is off, so each tag that these match is the renderer's own.
_TASK = re.compile(r"<li>(\n<p>)?\[([ xX])\] ")
_ALIGNMENT = re.compile(r'<(t[dh]) style="text-align:(\w+)">')
_CODE_SPAN = re.compile(r"(?<!`)(`++)([^\n]{1,2000}?)(?<!`)\1(?!`)")


def markdown(text: str) -> Markup:
    """Return Markdown text as safe HTML."""
    html = _parser().render(inert(clip(text, MAX_LENGTH)))
    html = _ALIGNMENT.sub(r'<\1 class="\2">', _TASK.sub(_task, html))
    return Markup(html.replace("<a href=", '<a rel="noreferrer" target="_blank" href='))


def inline(text: str) -> Markup:
    """Return one of the runner's own sentences as HTML. Only its `code` spans count as markup."""
    parts = _CODE_SPAN.split(inert(text))
    spans = (Markup("<code>{}</code>").format(span.strip(" ")) for span in parts[2::3])
    return Markup("").join(chain.from_iterable(zip_longest(parts[::3], spans, fillvalue="")))


def _task(box: re.Match[str]) -> str:
    state = 'aria-label="To do"' if box[2] == " " else 'aria-label="Done" checked'
    return f'<li class="task">{box[1] or ""}<input type="checkbox" disabled {state}>'


@cache
def _parser() -> MarkdownIt:
    class WebLinksOnly(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("https://", "http://", "mailto:"))

    # An image becomes a link, since loading it would tell its host who is reading.
    return WebLinksOnly("js-default").disable("image")
