"""Stores a run's pictures and documents in Git, beside its checkpoints, so that its record carries them."""

import hashlib
import threading
from collections.abc import Iterable
from dataclasses import replace

from orchestra.core.attachments import check
from orchestra.core.effects import Heard, ModelCalled
from orchestra.core.events import Note
from orchestra.core.media import Attachment, BadMedia, Media
from orchestra.core.notes import FileStored
from orchestra.core.spec import RunSpec
from orchestra.journal.journal import Journal
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import GitError


class MediaStore:
    """The files of one run. Its methods block, and may be called from any thread."""

    def __init__(self, checkpoints: CheckpointRepo, note: Note, noted: Iterable[str] = ()) -> None:
        """`noted` are the commits that the journal has a `FileStored` for already."""
        self._checkpoints = checkpoints
        self._note = note
        self._noted = set(noted)
        self._by_digest: dict[bytes, Media] = {}
        self._lock = threading.Lock()

    def put(self, name: str, data: bytes) -> Media:
        """Store a file, and return the reference to it. Raises `BadMedia` for one that is broken or too large."""
        digest = hashlib.sha256(data).digest()
        with self._lock:
            if digest not in self._by_digest:
                media = keep(self._checkpoints, Attachment(name, data))
                if media.commit not in self._noted:
                    self._note(FileStored(media.commit))
                    self._noted.add(media.commit)
                self._by_digest[digest] = media
            return replace(self._by_digest[digest], name=name)

    def get(self, media: Media) -> bytes:
        """Return a stored file's bytes. Raises `BadMedia` if they are gone."""
        try:
            return self._checkpoints.kept_bytes(media.commit)
        except GitError as error:
            raise BadMedia("The file is no longer stored.") from error


def keep(checkpoints: CheckpointRepo, attachment: Attachment) -> Media:
    """Check and store a file. The caller must put the reference in an event or a message, or records omit it."""
    return replace(check(attachment), commit=checkpoints.keep_bytes(attachment.data))


def attachments_of(journal: Journal) -> dict[str, Media]:
    """Return the files that came with the goal, and with the messages that were delivered, by name."""
    steps: list[Heard | ModelCalled] = [*journal.payloads(Heard), *journal.payloads(ModelCalled)]
    with_goal = (media for spec in journal.payloads(RunSpec) for media in spec.attachments)
    sent = (media for step in steps for message in step.messages for media in message.media)
    return {media.name: media for media in (*with_goal, *sent)}
