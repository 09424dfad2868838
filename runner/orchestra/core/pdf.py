"""Checks PDFs, and takes pages and text out of them. These functions block."""

import io
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from orchestra.core.media import BadMedia
from orchestra.core.text import encodable

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 2_000
# In an excerpt, so that its text has the page numbers of the whole.
_FIRST_PAGE = "/ExcerptFromPage"
_MAX_TEXT_SECONDS = 30
# pypdf takes seconds for each megabyte of drawing commands, and cannot be stopped within a page.
_MAX_PAGE_BYTES = 4 * 2**20

# Without a handler, its remarks on every file that it repairs would go to the terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())


def is_pdf(data: bytes) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*%PDF-\d", data[:1024]))


def count_pages(data: bytes) -> int:
    """Return the number of pages. Raises `BadMedia`."""
    with _opened(data) as reader:
        return len(reader.pages)


def excerpt(data: bytes, pages: range | None = None) -> bytes:
    """Return a PDF of these pages, counted from 0, without the file's metadata, scripts or encryption."""
    from pypdf import PdfWriter

    with _opened(data) as reader:
        writer, file = PdfWriter(), io.BytesIO()
        for number in range(len(reader.pages)) if pages is None else pages:
            writer.add_page(reader.pages[number], excluded_keys=["/AA", "/Metadata"])
        if pages and pages.start:
            writer.add_metadata({_FIRST_PAGE: str(pages.start + 1)})
        writer.write(file)
        return file.getvalue()


def text_of(data: bytes, limit: int) -> str:
    """Return the text under a heading for each page, stopping after the page that reaches `limit` characters."""
    deadline, texts = time.monotonic() + _MAX_TEXT_SECONDS, []
    with _opened(data) as reader:
        first = int(str(reader.metadata.get(_FIRST_PAGE, 1))) if reader.metadata else 1
        for number, page in enumerate(reader.pages, first):
            if limit <= 0 or time.monotonic() > deadline:
                texts.append(f"[Pages {number} to {first + len(reader.pages) - 1} are left out.]")
                break
            texts.append(f"[Page {number}]\n{_page_text(page)}")
            limit -= len(texts[-1])
    return encodable("\n".join(texts))


def _page_text(page: "PageObject") -> str:
    contents = page.get_contents()
    if contents is not None and len(contents.get_data()) > _MAX_PAGE_BYTES:
        return "[The page is too complex to take its text.]"
    return page.extract_text().strip() or "[The page has no text. It may be a scan or a drawing.]"


@contextmanager
def _opened(data: bytes) -> Iterator["PdfReader"]:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError

    encrypted = "The PDF is encrypted. Save a copy without a password."
    try:
        reader = PdfReader(io.BytesIO(data[data.find(b"%PDF-") :]))
        # One that only restricts printing or copying opens with an empty password.
        if reader.is_encrypted and not reader.decrypt(""):
            raise BadMedia(encrypted)
        if not 0 < len(reader.pages) <= MAX_PAGES:
            raise BadMedia(f"The PDF has {len(reader.pages):,} pages, and needs from 1 to {MAX_PAGES:,}.")
        yield reader
    except BadMedia:
        raise
    except DependencyError:
        raise BadMedia(encrypted) from None
    except Exception as error:  # pypdf raises built-in exceptions too for damaged data.
        raise BadMedia("The PDF is damaged or cut short. Save it again.") from error
