"""Pictures, documents and other files that a run holds beside its text."""

from collections.abc import Callable
from dataclasses import dataclass, field

from orchestra.core.errors import ToolError
from orchestra.core.text import count

PDF = "application/pdf"
TEXT = "text/plain"
BINARY = "application/octet-stream"
MAX_FILE_BYTES = 50 * 2**20
ATTACHMENTS_FOLDER = "~/attachments/"
"""Where agents find the attachments, in `read_file` and in the sandbox."""


class BadMedia(ToolError):
    """A file is broken or past a limit. The text gives the cause and the remedy."""


@dataclass(frozen=True)
class Attachment:
    """A file that someone gives to a run, before it is stored."""

    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Media:
    """A stored file. Events and messages hold this reference, and `MediaStore` holds the bytes."""

    name: str
    media_type: str
    commit: str
    """The commit that holds the bytes. Equal bytes have the same commit."""
    size: int
    width: int = 0
    height: int = 0
    pages: int = 0

    @property
    def is_picture(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def is_pdf(self) -> bool:
        return self.media_type == PDF

    @property
    def summary(self) -> str:
        """What kind of file it is and how large, such as "picture, 800x600"."""
        if self.is_picture:
            return f"picture, {self.width}x{self.height}"
        if self.is_pdf:
            return f"PDF, {count(self.pages, 'page')}"
        return f"{'text' if self.media_type == TEXT else 'binary'}, {count(self.size, 'byte')}"


ReadMedia = Callable[[Media], bytes]
