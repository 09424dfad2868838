"""Stores a run's pictures and documents in Git, beside its checkpoints, so that its record carries them."""

import io

from orchestra.core.events import Note
from orchestra.core.media import Media
from orchestra.core.notes import FileStored
from orchestra.repo.checkpoints import CheckpointRepo


class MediaStore:
    """The files of one run. Its methods block."""

    def __init__(self, checkpoints: CheckpointRepo, note: Note) -> None:
        self._checkpoints = checkpoints
        self._note = note

    def put(self, name: str, data: bytes) -> Media:
        """Store a file, and return the reference to it."""
        from PIL import Image

        with Image.open(io.BytesIO(data)) as image:
            media_type, (width, height) = image.get_format_mimetype() or "", image.size
        commit = self._checkpoints.keep_bytes(data)
        self._note(FileStored(commit))
        return Media(name, media_type, commit, len(data), width, height)

    def get(self, media: Media) -> bytes:
        """Return a stored file's bytes."""
        return self._checkpoints.kept_bytes(media.commit)
