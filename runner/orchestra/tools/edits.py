"""Edits a file's text while leaving every other byte as it was."""

import codecs
import difflib
import re
from collections import Counter
from functools import cache
from itertools import accumulate, pairwise

from orchestra.core.errors import ToolError

BYTE_ORDER_MARK = "\ufeff"
MAX_FILE_SIZE = 16 * 2**20
_MAX_SHOWN_LINES = 40
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_USE_THE_SHELL = "Use the shell, with iconv or a script that names the file's encoding."


def decode(data: bytes) -> str:
    """Decode UTF-8 in such a way that `encode` restores any invalid bytes."""
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def is_utf8(text: str) -> bool:
    """Return whether `decode` could read every byte."""
    return not _STRAY_BYTE.search(text)


def require_text(text: str) -> None:
    """Refuse a file in which not even ASCII is stored as in UTF-8."""
    if "\0" in text[:8000] or encode(text[:2]).startswith(_WIDE_MARKS):
        raise ToolError(
            "The file is not UTF-8 text: it is binary, or in an encoding such as UTF-16. The file tools"
            f" cannot read or change it. `file` shows what it is. {_USE_THE_SHELL}"
        )


def _require_same_encoding(text: str, added: str, kept: str = "") -> None:
    """Refuse to put UTF-8 into a file that has another encoding. The characters of `kept` came from it."""
    if not is_utf8(text) and (foreign := [char for char in added if not char.isascii() and char not in kept]):
        raise ToolError(
            f"The file is not valid UTF-8, and the file tools write only UTF-8: `{foreign[0]}` would mix or"
            f" change its encoding, so nothing changed. ASCII edits work. {_USE_THE_SHELL}"
        )


def in_style_of(existing: str, text: str) -> str:
    """Return `text` with the line endings and byte order mark of the file that it replaces."""
    require_text(existing)
    _require_same_encoding(existing, text)
    mark = BYTE_ORDER_MARK if existing.startswith(BYTE_ORDER_MARK) else ""
    text = mark + text.removeprefix(mark)
    return _with_crlf(text) if _prefers_crlf(existing) else text


def replace(text: str, old: str, new: str, *, everywhere: bool = False) -> tuple[str, list[int]]:
    """Replace `old`, and return the new text and the line where each match started.

    LF and CRLF match each other. Raises `ToolError` if there is no match, or several without `everywhere`.
    """
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file for a whole file.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    require_text(text)
    pattern = _pattern_for(old)
    first = pattern.search(text)
    if first is None:
        _require_same_encoding(text, old, "\ufffd")
        raise ToolError(_why_not_found(text, old, new))
    if not everywhere and pattern.search(text, first.start() + 1):
        raise ToolError(
            f"`old` matches more than one place (lines {_lines_matching(text, pattern)}), so nothing changed."
            " Include more of the surrounding lines, or set `replace_all`."
        )

    @cache
    def replacement(matched: str) -> str:
        restored = _with_stray_bytes(new.replace("\r\n", "\n"), matched)
        _require_same_encoding(text, restored, matched)
        return _with_crlf(restored) if _prefers_crlf(matched if "\n" in matched else text) else restored

    starts = [0, *(match.start() for match in pattern.finditer(text))]
    if (len(starts) - 1) * len(new) > MAX_FILE_SIZE:
        raise ToolError(f"That would add over {MAX_FILE_SIZE // 2**20} MiB to the file, so nothing changed.")
    gaps = (text.count("\n", start, end) for start, end in pairwise(starts))
    return pattern.sub(lambda match: replacement(match[0]), text), [line + 1 for line in accumulate(gaps)]


def _pattern_for(old: str) -> re.Pattern[str]:
    lines = (re.escape(line) for line in old.replace("\r\n", "\n").split("\n"))
    # A byte that is not UTF-8 reaches the model as U+FFFD, which is all that it can type back.
    return re.compile(r"(?:\r\n|(?<!\r)\n)".join(lines).replace("\ufffd", "[\ufffd\udc80-\udcff]"))


def _with_stray_bytes(new: str, replaced: str) -> str:
    """Put back the bytes that the model could only copy as U+FFFD."""
    strays = re.findall("[\ufffd\udc80-\udcff]", replaced)
    if len(strays) != new.count("\ufffd"):
        return new
    return re.sub("\ufffd", lambda _: strays.pop(0), new)


def _prefers_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


def _with_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _lines_matching(text: str, pattern: re.Pattern[str]) -> str:
    found = zip(range(10), pattern.finditer(text), strict=False)
    return ", ".join(str(_line_at(text, match.start())) for _, match in found)


def _why_not_found(text: str, old: str, new: str) -> str:
    lines, wanted = text.replace("\r\n", "\n").split("\n"), old.strip("\r\n").splitlines() or [old]
    start = _nearest_start(lines, wanted)
    if start is None:
        return "`old` is not in the file, nor is anything like it. Read the file again and copy the text."
    found = lines[start : start + len(wanted)]
    if "".join(found).split() == "".join(wanted).split():
        cause = "It differs only in whitespace from this"
    elif new.strip() and _pattern_for(new).search(text):
        cause = "`new` is there, so this edit may be done already. The nearest match"
    else:
        cause = "The nearest match"
    shown = "\n".join(f"{n}\t{line[:300]}" for n, line in enumerate(found[:_MAX_SHOWN_LINES], start + 1))
    return f"`old` is not in the file, so nothing changed. {cause}:\n{shown}"


def _nearest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Return the index of the line where `wanted` most nearly matches.

    Each line that is in both votes for a start. If there is none, the longest line's closest match decides.
    """
    stripped = [line.strip()[:300] for line in lines]
    offsets = {line.strip()[:300]: offset for offset, line in enumerate(wanted) if line.strip()}
    votes: Counter[int] = Counter()
    for number, line in enumerate(stripped):
        if line in offsets:
            votes[max(0, number - offsets[line])] += len(line)
    if votes:
        return votes.most_common(1)[0][0]
    longest = max(offsets, key=len, default="")
    close = difflib.get_close_matches(longest, set(stripped[:20_000]), n=1, cutoff=0.5)
    return max(0, stripped.index(close[0]) - offsets[longest]) if longest and close else None
