"""Reads the files that a run stored, for reports. Events may come from elsewhere, so only the bytes are believed."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.core.media import Media
from orchestra.core.spec import RunSpec
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# Only formats that cannot hold a script, which SVG can.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


@dataclass(frozen=True)
class Picture:
    """A picture's bytes, and the media type that they show."""

    data: bytes = field(repr=False)
    media_type: str


ReadPicture = Callable[[Media], Picture | None]


class StoredFiles:
    """The files of one run. Its repository is opened only once a file is asked for."""

    def __init__(self, spec: RunSpec, home: OrchestraHome) -> None:
        self._spec = spec
        self._home = home

    def read(self, media: Media) -> bytes | None:
        """Return a file's bytes, or None if they are gone."""
        with suppress(OrchestraError, OSError):
            if is_stored(media):
                return self._checkpoints.kept_bytes(media.commit)
        return None

    def picture(self, media: Media) -> Picture | None:
        """Return a file as a picture, or None if it is gone or is not one."""
        return as_picture(self.read(media) or b"")

    @cached_property
    def _checkpoints(self) -> CheckpointRepo:
        spec, home = self._spec, self._home
        return CheckpointRepo(Repository.open(spec.repository, home), home, spec.id, spec.base)


def is_stored(media: Media) -> bool:
    """Return whether a file is named by a commit's full id, and by nothing else that Git or a URL could read."""
    return bool(_COMMIT.fullmatch(media.commit))


def as_picture(data: bytes) -> Picture | None:
    """Return the bytes as a picture, if they begin as one that is safe to show."""
    return next((Picture(data, name) for name, start in _SIGNATURES.items() if re.match(start, data)), None)
