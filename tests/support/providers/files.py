"""Decodes the pictures and PDFs in a request, as strictly as the services do."""

import base64
import binascii
import io
from dataclasses import dataclass, field

from tests.support.providers.rules import Rejected, require


@dataclass(frozen=True)
class File:
    media_type: str
    data: bytes = field(repr=False)
    size: tuple = (0, 0)
    pages: int = 0

    @property
    def tokens(self):
        return self.size[0] * self.size[1] // 750 + 2000 * self.pages

    @property
    def image(self):
        from PIL import Image

        return Image.open(io.BytesIO(self.data))


def decode_file(media_type, encoded, allowed):
    from PIL import Image
    from pypdf import PdfReader

    require(media_type in allowed.split(), f"unsupported media type {media_type}")
    try:
        data = base64.b64decode(encoded, validate=True)
    except binascii.Error:
        raise Rejected("invalid base64 data") from None
    try:
        if media_type == "application/pdf":
            reader = PdfReader(io.BytesIO(data), strict=True)
            require(not reader.is_encrypted, "it is password protected")
            return File(media_type, data, pages=len(reader.pages))
        image = Image.open(io.BytesIO(data))
        image.load()
    except Exception as error:
        raise Rejected(f"Could not process the file: {error}") from None
    require(
        image.get_format_mimetype() == media_type, f"the image does not match the media type {media_type}"
    )
    return File(media_type, data, image.size)
