"""Shows the documents that agents saved, and the checks' logs, in a form that cannot run scripts."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from markupsafe import Markup

from orchestra.core.text import clip, inert
from orchestra.report.html import highlight, prose

_PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_BASE64 = re.compile(r"(?:data:image/\w+;base64,)?([A-Za-z0-9+/=\s]+)")


@dataclass(frozen=True)
class EmbeddedFile:
    """A saved document or a check's log."""

    name: str
    text: str
    is_log: bool = False

    @property
    def image(self) -> str | None:
        """A `data:` URL if this is a picture. In an `<img>`, even SVG runs no script and loads nothing."""
        if self._suffix == ".svg":
            return prose.svg_source(self.text)
        if self._suffix in _PICTURES and (data := _BASE64.fullmatch(self.text)):
            return f"data:image/{_PICTURES[self._suffix]};base64,{''.join(data[1].split())}"
        return None

    @property
    def is_markdown(self) -> bool:
        return self._suffix in (".md", ".markdown")

    @property
    def is_diagram(self) -> bool:
        return self._suffix in (".mmd", ".mermaid")

    @property
    def source(self) -> Markup:
        """The text as HTML, highlighted unless it is a log."""
        text = inert(clip(self.text, prose.MAX_LENGTH))
        return Markup.escape(text) if self.is_log else highlight.source(text, self.name)

    @property
    def _suffix(self) -> str:
        return PurePosixPath(self.name).suffix.lower()
