"""Renders untrusted Markdown as HTML that loads nothing and runs nothing."""

import base64
import re
from collections.abc import Sequence
from functools import cache
from itertools import chain, zip_longest
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup

from orchestra.core.text import clip, inert
from orchestra.report.html.diagrams import Diagram, Diagrams

MAX_LENGTH = 100_000
# Raw HTML is off, so each tag that these match is the renderer's own.
_TASK = re.compile(r"<li>(\n<p>)?\[([ xX])\] ")
_ALIGNMENT = re.compile(r'<(t[dh]) style="text-align:(\w+)">')
_CODE_SPAN = re.compile(r"(?<!`)(`++)([^\n]{1,2000}?)(?<!`)\1(?!`)")


def markdown(text: str, diagrams: Diagrams | None = None) -> Markup:
    """Return Markdown text as safe HTML. With `diagrams`, its Mermaid blocks are drawn."""
    html = _parser().render(inert(clip(text, MAX_LENGTH)), {"diagrams": diagrams})
    html = _ALIGNMENT.sub(r'<\1 class="\2">', _TASK.sub(_task, html))
    return Markup(html.replace("<a href=", '<a rel="noreferrer" target="_blank" href='))


def inline(text: str) -> Markup:
    """Return one of the runner's own sentences as HTML. Only its `code` spans count as markup."""
    parts = _CODE_SPAN.split(inert(text))
    spans = (Markup("<code>{}</code>").format(span.strip(" ")) for span in parts[2::3])
    return Markup("").join(chain.from_iterable(zip_longest(parts[::3], spans, fillvalue="")))


def svg_source(svg: str) -> str:
    """Return a `data:` URL for an `<img>`, in which SVG runs no script and loads nothing."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode(errors='replace')).decode()}"


def drawing(diagram: Diagram, source: Markup) -> Markup:
    """Return a diagram as a picture with its `source` folded below, or the source and why it is not drawn."""
    if not diagram.svg:
        return Markup('<p class="muted undrawn">{}</p>{}').format(inline(diagram.problem), source)
    return Markup(
        '<div class="picture"><img src="{}" alt="A diagram, whose source follows"></div>'
        '<details class="fold source"><summary>Show its source</summary>{}</details>'
    ).format(svg_source(diagram.svg), source)


def _fence(renderer: RendererHTML, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    source, token = RendererHTML.fence(renderer, tokens, index, options, env), tokens[index]
    if env["diagrams"] and token.info.lower().split()[:1] == ["mermaid"]:
        return str(drawing(env["diagrams"].draw(token.content), Markup(source)))
    return source


def _task(box: re.Match[str]) -> str:
    state = 'aria-label="To do"' if box[2] == " " else 'aria-label="Done" checked'
    return f'<li class="task">{box[1] or ""}<input type="checkbox" disabled {state}>'


@cache
def _parser() -> MarkdownIt:
    class WebLinksOnly(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("https://", "http://", "mailto:"))

    # An image becomes a link, since loading it would tell its host who is reading.
    parser = WebLinksOnly("js-default").disable("image")
    parser.add_render_rule("fence", _fence)
    return parser
