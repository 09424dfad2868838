"""Finds the tool calls in the JavaScript that Codex's `exec` tool takes."""

import re
from typing import Any

_MAX_SCRIPT = 200_000
_CALL = re.compile(r"\btools\.(\w+)\(")
_TEXT = re.compile(r"""(["'`])((?:(?!\1)[^\\]|\\.)*+)\1""", re.S)
_MAIN_ARGUMENT = re.compile(r"""\b(cmd|path)["']?\s*:\s*""")
_ESCAPE = re.compile(r"\\([^ux])")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def scripted_calls(name: str, arguments: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the name and main argument of each call in an `exec` script, or nothing for any other tool.

    The script is not run, so an argument that it computes is left out.
    """
    script = arguments.get("input")
    if name != "exec" or not isinstance(script, str):
        return []
    before, *parts = _CALL.split(script[:_MAX_SCRIPT])
    calls = []
    for tool, after in zip(parts[::2], parts[1::2], strict=True):
        calls.append((tool, _argument(tool, before, after)))
        before = after
    return calls


def _argument(tool: str, before: str, after: str) -> dict[str, Any]:
    if tool == "apply_patch":
        # The patch is often in a variable, before the call.
        given = _TEXT.match(after.lstrip())
        return {"input": _unescaped(given[2] if given else before)}
    key = _MAIN_ARGUMENT.search(after)
    text = key and _TEXT.match(after, key.end())
    return {key[1]: _unescaped(text[2])} if key and text else {}


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _CONTROLS.get(found[1], found[1]), text)
