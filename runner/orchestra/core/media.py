"""Pictures, documents and other files that a run holds beside its text."""

from dataclasses import dataclass, field

PDF = "application/pdf"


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
