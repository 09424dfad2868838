"""Reads the files that people give to a run, and checks them against the limits. These functions block."""

import codecs
import os
import re
import stat
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from orchestra.core import pdf, pictures
from orchestra.core.errors import Problem, UsageError
from orchestra.core.media import BINARY, MAX_FILE_BYTES, PDF, TEXT, Attachment, BadMedia, Media
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert, one_line

MAX_FILES = 20
MAX_TOTAL_BYTES = 100 * 2**20
"""This and `MAX_FILES` apply to one goal or message."""
Given = str | Path | Attachment
_MAX_NAME_BYTES = 120


def check(attachment: Attachment) -> Media:
    """Return what a file is, going by its content, as a `Media` with no commit yet.

    Raises `BadMedia` if it is past a limit, or is a picture or PDF that cannot be read.
    """
    name, data = attachment.name, attachment.data
    if len(data) > MAX_FILE_BYTES:
        raise BadMedia(
            f"The file is larger than the limit of {MAX_FILE_BYTES // 2**20} MB. Use a part of it."
        )
    if kind := pictures.picture_format(data):
        return Media(name, f"image/{kind.lower()}", "", len(data), *pictures.measure(data))
    if pdf.is_pdf(data):
        return Media(name, PDF, "", len(data), pages=pdf.count_pages(data))
    return Media(name, BINARY if b"\0" in data[:8000] else TEXT, "", len(data))


def load(given: Iterable[Given] | Given, redact: Redactor, taken: Collection[str] = ()) -> list[Attachment]:
    """Return the files checked, with text redacted, and under plain names that are not `taken`.

    A file that is given twice is returned once. Raises `UsageError` with every file's problem.
    """
    items = [given] if isinstance(given, str | os.PathLike | Attachment) else list(given)
    if len(items) > MAX_FILES:
        raise UsageError(f"There are {len(items)} attachments, and the limit is {MAX_FILES} at a time.")
    files: dict[tuple[str, bytes], Attachment] = {}
    problems: list[Problem] = []
    names, total = set(taken), 0
    for item in items:
        try:
            file = item if isinstance(item, Attachment) else _read(item)
            data = _redacted(file.data, redact) if check(file).media_type in (TEXT, BINARY) else file.data
            if (file.name, data) not in files:
                files[file.name, data] = Attachment(_unused(plain_name(file.name), names), data)
                names.add(files[file.name, data].name)
                total += len(data)
        except BadMedia as error:
            place = item.name if isinstance(item, Attachment) else str(item)
            problems.append(Problem(str(error), file=one_line(inert(place), 300)))
        if total > MAX_TOTAL_BYTES:
            raise UsageError(f"Together, the attachments pass the limit of {MAX_TOTAL_BYTES // 2**20} MB.")
    if problems:
        raise UsageError(*problems)
    return list(files.values())


def plain_name(name: str) -> str:
    """Return a file's name without its folders, in characters that need no quotes in a shell."""
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", name))[-1]
    plain = re.sub(r"[^\w.-]+", "_", last).encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return plain.lstrip(".-") or "file"


def _unused(name: str, taken: Collection[str]) -> str:
    # The sandbox may be on a file system that ignores case.
    folded = {other.casefold() for other in taken}
    stem, suffix = os.path.splitext(name)
    candidates = (name, *(plain_name(f"{stem}-{number}{suffix}") for number in range(2, len(folded) + 2)))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)


def _read(given: object) -> Attachment:
    if not isinstance(given, str | os.PathLike):
        raise UsageError(f"`attach` takes paths and `Attachment` objects, not {type(given).__name__}.")
    if re.match(r"https?://", str(given), re.I):
        raise BadMedia("This is an address. Download the file, and attach that.")
    path = Path(os.path.expanduser(given))
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            raise BadMedia("This is a folder. Attach its files, or an archive of it.")
        # A pipe is what `--attach <(command)` gives.
        if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
            raise BadMedia("This is not a file.")
        with path.open("rb") as file:
            return Attachment(path.name, file.read(MAX_FILE_BYTES + 1))
    except (OSError, ValueError) as error:
        raise BadMedia(f"Cannot read the attachment: {getattr(error, 'strerror', error)}.") from None


def _redacted(data: bytes, redact: Redactor) -> bytes:
    """Return a file without its secrets. UTF-16, in which Windows saves logs, becomes UTF-8 for `grep`."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(UnicodeDecodeError):
            data = data.decode("utf-16").encode()
    if b"\0" in data[:8000]:
        return data
    return redact(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
