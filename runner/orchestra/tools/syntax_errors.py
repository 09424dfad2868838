"""Finds the syntax errors that an edit brings into a file."""

import ast
import asyncio
import json
import posixpath
import tomllib
import warnings
from collections.abc import Callable

from orchestra.core.secrets import Redactor
from orchestra.core.text import one_line
from orchestra.tools.languages import HAS_LIBRARY, language_of

MAX_LENGTH = 500_000
_MAX_SHOWN = 3


async def new_syntax_errors(path: str, before: str, after: str, redact: Redactor) -> str:
    """Return a line to add to an edit's result if the file has more syntax errors than it had."""
    if len(after) > MAX_LENGTH or not (language_of(path) or _extension(path) in _PARSERS):
        return ""
    errors = await asyncio.to_thread(_errors, path, after)
    if not errors or len(errors) <= len(await asyncio.to_thread(_errors, path, before)):
        return ""
    # An error quotes the start of a line, and a secret that is cut short is no longer recognised.
    shown = await asyncio.to_thread(_errors, path, redact(after)) or errors
    return f"\n[Saved, but {path} now seems to have a syntax error: {'; '.join(shown[:_MAX_SHOWN])}]"


def _errors(path: str, text: str) -> list[str]:
    text = text.encode(errors="replace").decode("utf-8-sig").replace("\r\n", "\n")
    try:
        return _PARSERS.get(_extension(path), _by_grammar)(path, text) if text.strip() else []
    except (RecursionError, MemoryError):
        return []


def _extension(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _by_grammar(path: str, text: str) -> list[str]:
    if not HAS_LIBRARY or not (language := language_of(path)):
        return []
    from orchestra.tools import symbols

    return symbols.errors(symbols.parse(text, language))


def _python(path: str, text: str) -> list[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError as error:
        # The project's Python may be newer than ours. The grammar knows its syntax, but overlooks indentation.
        if isinstance(error, IndentationError) or not HAS_LIBRARY or _by_grammar(path, text):
            return [f"line {error.lineno}: {error.msg}"]
    except ValueError:
        pass
    return []


def _json(path: str, text: str) -> list[str]:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        is_comment = text.startswith(("//", "/*"), error.pos)
        return [] if is_comment else [f"line {error.lineno}: {error.msg}"]
    except ValueError:
        pass
    return []


def _toml(path: str, text: str) -> list[str]:
    try:
        tomllib.loads(text)
    except ValueError as error:
        return [str(error)]
    return []


def _yaml(path: str, text: str) -> list[str]:
    import yaml

    try:
        for _ in yaml.parse(text):
            pass
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        is_template = "{{" in text or "{%" in text
        return [] if is_template else [f"line {line}: {one_line(str(error.problem), 200)}"]
    except yaml.YAMLError:
        pass
    return []


_PARSERS: dict[str, Callable[[str, str], list[str]]] = {
    ".py": _python,
    ".pyi": _python,
    ".json": _json,
    ".ipynb": _json,
    ".toml": _toml,
    ".yaml": _yaml,
    ".yml": _yaml,
}
