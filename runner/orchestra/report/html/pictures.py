"""Gives the run page the addresses of stored pictures: the server's, or the pictures themselves as `data:` URLs."""

import base64
from typing import Protocol

from orchestra.core.media import Media
from orchestra.report.stored_files import ReadPicture, is_stored

MAX_INLINE_BYTES = 15_000_000
MAX_INLINE_PICTURES = 120


class Sources(Protocol):
    """Where a page finds a run's files."""

    def picture(self, media: Media) -> str | None:
        """Return the address for an `<img>`, or None if the file cannot be shown."""

    def link(self, media: Media) -> str | None:
        """Return the address at which the file opens by itself, if it has one."""


class ServedSources:
    """The files of a run whose page is at `url` on the server."""

    def __init__(self, url: str) -> None:
        self._url = url

    def picture(self, media: Media) -> str | None:
        return self.link(media) if media.is_picture else None

    def link(self, media: Media) -> str | None:
        return f"{self._url}/media/{media.commit}" if is_stored(media) else None


class InlineSources:
    """Pictures inside the page, until it holds as many as it may."""

    def __init__(self, read: ReadPicture = lambda media: None) -> None:
        self._read = read
        self._bytes_left, self._pictures_left = MAX_INLINE_BYTES, MAX_INLINE_PICTURES

    def picture(self, media: Media) -> str | None:
        if not media.is_picture or media.size > self._bytes_left or self._pictures_left <= 0:
            return None
        self._pictures_left -= 1
        picture = self._read(media)
        if picture is None or len(picture.data) > self._bytes_left:
            return None
        self._bytes_left -= len(picture.data)
        return f"data:{picture.media_type};base64,{base64.b64encode(picture.data).decode()}"

    def link(self, media: Media) -> str | None:
        return None
