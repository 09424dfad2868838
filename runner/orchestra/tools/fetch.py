"""The tool that reads a web page as text."""

import asyncio
import codecs
import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urljoin, urlsplit

from pydantic import Field

from orchestra.core.browsing import Download
from orchestra.core.errors import ToolError
from orchestra.core.text import inert, one_line
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext

PAGE_LENGTH = 20_000
"""Characters."""
_CHARSET = re.compile(r"""charset=["']?([\w-]+)""", re.I)
_LOCAL = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])([:/]|$)", re.I)
_NOT_PROSE = "script, style, template, svg, head, nav"


async def fetch_url(
    context: ToolContext, workspace: Workspace, url: str, offset: Annotated[int, Field(ge=0)] = 0
) -> str:
    """Read a web page as text, from character `offset`."""
    download = await workspace.download(web_address(url))
    text = inert(context.run.redact(await asyncio.to_thread(text_of, download)))
    if download.status >= 400:
        raise ToolError(f"{download.url} answered {download.status}. {one_line(text, 500)}")
    if offset and offset >= len(text):
        raise ToolError(f"The page has only {len(text):,} characters.")
    end = offset + min(PAGE_LENGTH, context.output_limit)
    lines = [f"[{inert(download.url)}]", text[offset:end] or "[No text. The page may need `browser`.]"]
    if end < len(text):
        lines.append(f"[{len(text) - end:,} more characters. Go on with offset={end}.]")
    elif download.is_cut:
        lines.append(f"[Only the first {len(download.body):,} bytes were fetched.]")
    return "\n".join(lines)


def web_address(url: str) -> str:
    """Return an HTTP address, with the scheme that people leave out. Raises `ToolError` for any other."""
    url = url.strip()
    if "://" not in url:
        url = f"{'http' if _LOCAL.match(url) else 'https'}://{url}"
    # Servers print this address, and browsers refuse it.
    url = re.sub(r"^(https?://)0\.0\.0\.0\b", r"\1localhost", url)
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ToolError("`url` must be an http:// or https:// address.")


def text_of(download: Download) -> str:
    """Return a download as text, with HTML as Markdown. Raises `ToolError` if it is not text."""
    text, kind = _decoded(download), download.content_type.partition(";")[0].strip().lower()
    if "\0" in text[:8000] or text.startswith("%PDF-"):
        raise ToolError(
            f"That is {kind or 'a binary file'}, not text. Download it with `shell`, then read it."
        )
    is_html = "html" in kind if kind else text.lstrip()[:14].lower().startswith(("<!doctype html", "<html"))
    return _markdown(text, download.url) if is_html else text.replace("\r\n", "\n")


def _decoded(download: Download) -> str:
    body = download.body
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", errors="replace")
    named = _CHARSET.search(download.content_type)
    if not named and "html" in download.content_type:
        named = _CHARSET.search(body[:2048].decode("latin-1"))
    if named and not body.startswith(codecs.BOM_UTF8):
        with suppress(LookupError, UnicodeError):
            return body.decode(named[1], errors="replace")
    return body.decode("utf-8-sig", errors="replace")


def _markdown(html: str, url: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    for element in page.select(_NOT_PROSE):
        # A page may leave out `</head>`, and this parser then puts the body inside it.
        if not (element.name == "head" and element.body):
            element.extract()
    for link in page.find_all("a", href=True):
        with suppress(ValueError):
            link["href"] = urljoin(url, str(link["href"]))
    for image in page.select("img[src^='data:']"):
        image["src"] = ""
    # Escapes would hide a secret from the redactor, and mangle names in code.
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(page)
    except RecursionError:
        text = page.get_text("\n")
    return re.sub(r"\n\s*\n", "\n\n", text).strip()
