"""Evaluates GitHub Actions' `${{ }}` expressions as far as they can be known without running anything.

A value that cannot be known is the text `UNKNOWN`, or `SECRET` where it comes from a secret.
"""

import json
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from orchestra.environment.ci.job import MAX_TEXT, SECRET, UNKNOWN, is_known

MAX_TOKENS = 300
_EMBEDDED = re.compile(r"\$\{\{((?:'[^']{0,500}+'|[^'}$]|\}(?!\})){0,2000}+)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*+'|-?\d+(?:\.\d+)?|[A-Za-z_][\w-]*|[=!<>]=|&&|\|\||\S")
_LITERALS = {"true": True, "false": False, "null": None}
_STATUS = {"success": True, "always": True, "failure": False, "cancelled": False}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_PRECEDENCE = {"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">": 4, ">=": 4}


class Partial(dict[str, Any]):
    """A context of which only some properties are known."""


def evaluate(expression: str, contexts: Mapping[str, Any]) -> Any:
    """Return the value of an expression that is written without `${{ }}`."""
    tokens = _TOKEN.findall(expression[:MAX_TEXT])
    try:
        if len(tokens) <= MAX_TOKENS:
            return _Parser(tokens, Partial(contexts)).whole()
    except (ValueError, IndexError, RecursionError):
        pass
    return SECRET if "secrets" in expression else UNKNOWN


def resolve(value: Any, contexts: Mapping[str, Any]) -> Any:
    """Return a setting with its expressions filled in. One that is a single expression keeps its type."""
    if not isinstance(value, str):
        return value
    if len(value) > MAX_TEXT:
        return UNKNOWN
    if whole := _EMBEDDED.fullmatch(value.strip()):
        return evaluate(whole[1], contexts)
    filled = _EMBEDDED.sub(lambda match: _text(evaluate(match[1], contexts)), value)
    return filled.replace("${{", UNKNOWN) if len(filled) <= MAX_TEXT else UNKNOWN


def render(value: Any, contexts: Mapping[str, Any]) -> str:
    """Return a setting as text, with its expressions filled in."""
    return _text(resolve(value, contexts))


def holds(condition: Any, contexts: Mapping[str, Any]) -> bool | None:
    """Return whether an `if` holds, or None if that cannot be known."""
    if not isinstance(condition, str):
        return condition is None or bool(condition)
    value = resolve(condition, contexts) if "${{" in condition else evaluate(condition, contexts)
    return None if _hidden(value) else _truthy(value)


class _Parser:
    def __init__(self, tokens: list[str], contexts: Partial) -> None:
        self._tokens = ["", *reversed(tokens)]
        self._contexts = contexts

    def whole(self) -> Any:
        value = self._binary(1)
        self._expect("")
        return value

    def _binary(self, lowest: int) -> Any:
        left = self._unary()
        while _PRECEDENCE.get(self._tokens[-1], 0) >= lowest:
            symbol = self._tokens.pop()
            left = _apply(symbol, left, self._binary(_PRECEDENCE[symbol] + 1))
        return left

    def _unary(self) -> Any:
        if self._take("!"):
            value = self._unary()
            return _hidden(value) or not _truthy(value)
        value = self._primary()
        while self._tokens[-1] in (".", "["):
            if self._tokens.pop() == ".":
                value = _property(value, self._tokens.pop())
            else:
                value = _property(value, _text(self._binary(1)))
                self._expect("]")
        return value

    def _primary(self) -> Any:
        token = self._tokens.pop()
        if token == "(":
            value = self._binary(1)
            self._expect(")")
            return value
        if len(token) > 1 and token[0] == "'":
            return token[1:-1].replace("''", "'")
        if not re.match("[A-Za-z_]", token):
            return float(token)
        if not self._take("("):
            return _LITERALS[token] if token in _LITERALS else _property(self._contexts, token)
        arguments = []
        while not self._take(")"):
            arguments.append(self._binary(1))
            self._take(",")
        return _hidden(*arguments) or _call(token.lower(), arguments)

    def _take(self, token: str) -> bool:
        if found := self._tokens[-1] == token:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise ValueError(f"expected {token!r}")


def _hidden(*values: Any) -> str:
    """Return `SECRET` or `UNKNOWN` if any of the values is not known, and otherwise nothing."""
    texts = [value for value in values if isinstance(value, str) and not is_known(value)]
    return SECRET if any(SECRET in text for text in texts) else UNKNOWN if texts else ""


def _property(owner: Any, name: str) -> Any:
    if hidden := _hidden(owner, UNKNOWN if name == "*" else name):
        return hidden
    if isinstance(owner, list):
        return owner[int(name)] if name.isdecimal() and int(name) < len(owner) else None
    if not isinstance(owner, dict):
        return None
    missing = UNKNOWN if isinstance(owner, Partial) else None
    return next((value for key, value in owner.items() if key.lower() == name.lower()), missing)


def _apply(symbol: str, left: Any, right: Any) -> Any:
    if symbol in ("&&", "||"):
        decides = symbol == "||"
        if not _hidden(left):
            return left if _truthy(left) == decides else right
        # `unknown && false` is false whatever the unknown is.
        return right if right is decides else _hidden(left, right)
    if hidden := _hidden(left, right):
        return hidden
    if isinstance(left, str) and isinstance(right, str):
        return _COMPARISONS[symbol](left.lower(), right.lower())
    return _COMPARISONS[symbol](_number(left), _number(right))


def _call(name: str, arguments: list[Any]) -> Any:
    texts = [_text(argument).lower() for argument in arguments]
    match name, arguments:
        case _, [] if name in _STATUS:
            return _STATUS[name]
        case "contains", [list() as values, _]:
            return texts[1] in (_text(value).lower() for value in values)
        case "contains", [_, _]:
            return _hidden(*texts) or texts[1] in texts[0]
        case "startswith", [_, _]:
            return texts[0].startswith(texts[1])
        case "endswith", [_, _]:
            return texts[0].endswith(texts[1])
        case "format", [str() as template, *values] if template.count("{") <= 20:
            filled = re.sub(r"\{(\d)\}|([{}])\2", lambda m: m[2] or _text(values[int(m[1])]), template)
            return filled if len(filled) <= MAX_TEXT else UNKNOWN
        case "join", [list() as values, *rest] if len(values) <= 100:
            joined = (_text(rest[0]) if rest else ",").join(map(_text, values))
            return joined if len(joined) <= MAX_TEXT else UNKNOWN
        case "fromjson", [str() as text]:
            return json.loads(text, parse_float=str, parse_int=str)
    return UNKNOWN


def _truthy(value: Any) -> bool:
    return isinstance(value, list | dict) or bool(value)


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, list | dict) else float(value or 0)
    except ValueError:
        return math.nan


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        return UNKNOWN
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else value or ""
