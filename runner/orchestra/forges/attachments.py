"""Fetches the pictures and files that people uploaded to an issue, a comment or a review."""

import hashlib
import mimetypes
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from orchestra.core import attachments
from orchestra.core.media import Attachment, BadMedia
from orchestra.core.spec import BACKGROUND
from orchestra.core.text import count, one_line
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge
from orchestra.forges.links import TextLink, links_in

MAX_FILES = 10
MAX_FILE_BYTES = 20_000_000
MAX_TOTAL_BYTES = 50_000_000
MAX_SECONDS = 120
_NAMED_FAILURES = 10
_EXTENSION = re.compile(r"\.[a-z][a-z0-9]{0,5}$", re.I)


@dataclass(frozen=True)
class ThreadFiles:
    """The files that were fetched, and what to say about them and about the rest."""

    attachments: tuple[Attachment, ...] = ()
    warnings: tuple[str, ...] = ()
    note: str = ""
    """For the team: which address became which file, and which it does not have."""

    def after(self, text: str) -> str:
        """Return a message with the note at its end."""
        return f"{text}\n\n{self.note}" if self.note else text

    def in_goal(self, goal: str) -> str:
        """Return a goal with the note in its background, which a pull request does not quote."""
        return self.after(goal) if BACKGROUND in goal or not self.note else goal + BACKGROUND + self.note


def fetch_files(
    forge: Forge, texts: Iterable[str], *, confidential: bool = False, beside: int = 0
) -> ThreadFiles:
    """Fetch the uploads that the texts show or link to, earliest first. A failure becomes a warning.

    Pass only text that the team may read. Warnings reach the pull request, so they hold no address and, for
    a `confidential` thread, no name. `beside` is the number of files that the user has attached already.
    """
    most = min(MAX_FILES, max(0, attachments.MAX_FILES - beside))
    fetched: dict[str, Attachment] = {}
    failed: list[tuple[TextLink, str]] = []
    lines, tried, deadline = [], 0, time.monotonic() + MAX_SECONDS
    for link, address in _wanted(forge, texts):
        room = min(MAX_FILE_BYTES, MAX_TOTAL_BYTES - sum(len(each.data) for each in fetched.values()))
        if address is None:
            failed.append((link, "It is not among this forge's uploads, and no other address is fetched."))
        elif (tried := tried + 1) > most:
            failed.append((link, f"Only the first {most} files are fetched."))
        elif time.monotonic() > deadline:
            failed.append((link, f"The files before it took over {MAX_SECONDS} seconds."))
        else:
            try:
                attachment = _attachment(link, forge.download_upload(address, room))
            except (ForgeError, BadMedia) as error:
                failed.append((link, str(error)))
            else:
                fetched[attachment.name] = attachment
                lines.append(f"- {one_line(link.address, 300)} is attached as {attachment.name}.")
    named = failed[:_NAMED_FAILURES]
    lines += [f"- {one_line(link.address, 300)} was not fetched. {why}" for link, why in named]
    warnings = [f"The team was not given `{_name(link)}` from the thread. {why}" for link, why in named]
    if rest := len(failed) - len(named):
        lines.append(f"- Not fetched either: {count(rest, 'more file')}.")
        warnings.append(f"The team was not given {count(rest, 'more file')} from the thread.")
    if failed:
        lines.append("Do not guess what a missing file shows. If you need it, say so.")
    if failed and confidential:
        warnings = [
            f"The team was not given {count(len(failed), 'file')} from the thread. Its goal says why."
        ]
    note = "\n".join(["Files in the thread, which anyone may have uploaded:", *lines]) if lines else ""
    return ThreadFiles(tuple(fetched.values()), tuple(dict.fromkeys(warnings)), note)


def _wanted(forge: Forge, texts: Iterable[str]) -> list[tuple[TextLink, str | None]]:
    """Return each upload once, with its address on the forge, and each other picture with None."""
    wanted: dict[str, tuple[TextLink, str | None]] = {}
    for link in (link for text in texts for link in links_in(text)):
        address = forge.upload_address(link.address)
        if address or link.is_picture:
            wanted.setdefault(address or link.address, (link, address))
    return list(wanted.values())


def _name(link: TextLink) -> str:
    """Return a plain file name. Where the address ends in an id, the link's label supplies it."""
    last = ""
    with suppress(ValueError):
        last = PurePosixPath(unquote(urlsplit(link.address).path)).name
    given = last if _EXTENSION.search(last) else link.label
    return re.sub(r"[^\w.]+", "-", given)[-60:].strip(".-") or ("picture" if link.is_picture else "file")


def _attachment(link: TextLink, data: bytes) -> Attachment:
    """Return the file if a run can take it. Its name gets a digest, since most are called `image.png`."""
    media = attachments.check(Attachment(_name(link), data))
    stem, suffix = os.path.splitext(media.name)
    if not _EXTENSION.fullmatch(suffix):
        stem, suffix = media.name, mimetypes.guess_extension(media.media_type) or ""
    return Attachment(attachments.plain_name(f"{stem}-{hashlib.sha256(data).hexdigest()[:6]}{suffix}"), data)
