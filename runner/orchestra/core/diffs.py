"""Reads which files a diff or patch concerns."""

import codecs
import re
from dataclasses import dataclass

_FILE_START = re.compile(r"^(?=diff --git )", re.M)
_RENAMED_TO = re.compile(r"^(?:rename|copy) to (.*)$", re.M)


@dataclass(frozen=True)
class FilePatch:
    """One file's section of a diff. The header and the hunks add up to the section's whole text."""

    path: str
    """The file's path after the change, or its last path if it was deleted."""
    header: str
    hunks: str
    """From the first `@@` line on. It is empty for a binary file, and where only the name or mode changed."""


def split_by_file(diff: str) -> list[FilePatch]:
    """Return each file's section, in the diff's order.

    This reads only the headers, so a large diff costs little and a diff that was cut short still splits.
    """
    patches = []
    for section in _FILE_START.split(diff)[1:]:
        end = section.find("\n@@ ") + 1 or len(section)
        patches.append(FilePatch(_path_in(section[:end]), section[:end], section[end:]))
    return patches


def unquote(path: str) -> str:
    """Return a path that Git printed, without the quotes and escapes that it gives to unusual ones."""
    if not path.startswith('"'):
        return path
    escaped = path[1:-1].encode(errors="surrogateescape")
    return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="replace")


def _path_in(header: str) -> str:
    if renamed := _RENAMED_TO.search(header):
        return unquote(renamed[1])
    # A path may hold spaces, but without a rename the two names are equally long.
    names = header.partition("\n")[0].removeprefix("diff --git ")
    return unquote(names[len(names) // 2 + 1 :]).removeprefix("b/")


def patched_paths(text: str) -> list[str]:
    """Return the files named by a patch in the format of `apply_patch`, or by a command with one in it."""
    names = re.findall(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(\S.*)", text, re.MULTILINE)
    return list(dict.fromkeys(name.rstrip() for name in names))
