"""Finds the changed lines of code in a file of any language, leaving out comments and layout."""

import re
from difflib import SequenceMatcher

from orchestra.proof.evidence.code import ChangedCode, Piece

# Comments that instruct a compiler or a bundler are code.
_DIRECTIVE = re.compile(
    r"#!|#\s*(?:include|define|undef|if|el|endif|pragma|import)|//\s*(?:go:|\+build|export )"
)
_IMPORT_OR_EXPORT = re.compile(rb"^(?:import |export \{|module\.exports = \{)|\brequire\(")
_PUNCTUATION = re.compile(r"[\s(){}\[\];,]*")


def compare(path: str, old: bytes, new: bytes) -> ChangedCode:
    """Return the lines of code in `new` that differ from `old`."""
    code = ChangedCode(path, new)
    before, after = _code_lines(path, old), _code_lines(path, new)
    lines = new.split(b"\n")
    numbers, texts = list(after), list(after.values())
    for kind, _, _, start, end in SequenceMatcher(None, list(before.values()), texts).get_opcodes():
        if kind == "equal":
            continue
        changed = [number for number in numbers[start:end] if not _PUNCTUATION.fullmatch(after[number])]
        code.pieces += [_piece(number, lines[number - 1], replaces=kind == "replace") for number in changed]
        if not changed:
            code.deletes = True
            code.beside_deletions.update(numbers[max(start - 1, 0) : end + 1])
    return code


def _piece(number: int, line: bytes, *, replaces: bool) -> Piece:
    """Describe a changed line. One with no indentation is taken to run when its file is loaded."""
    alters = replaces and not _IMPORT_OR_EXPORT.search(line)
    return Piece(number, number, frozenset([number]), on_import=not line[:1].isspace(), alters_value=alters)


def _code_lines(path: str, data: bytes) -> dict[int, str]:
    """Return the lines that hold code, by number, with the comments taken out."""
    from pygments.lexers import find_lexer_class_for_filename

    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if lexer := find_lexer_class_for_filename(path):
        text = "".join(
            "\n" * value.count("\n") if _is_comment(str(kind), value) else value
            for _, kind, value in lexer().get_tokens_unprocessed(f"{text}\n")
        )
    return {number: line.strip() for number, line in enumerate(text.split("\n"), 1) if line.strip()}


def _is_comment(kind: str, text: str) -> bool:
    return kind.startswith("Token.Comment") and "Preproc" not in kind and not _DIRECTIVE.match(text)
