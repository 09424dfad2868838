"""Reads definitions, errors and structure from a syntax tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ast_grep_py import SgNode, SgRoot

from orchestra.core.text import one_line
from orchestra.tools.languages import Grammar

_MAX_SIGNATURE_LENGTH = 200
_SCOPES = ("function", "method", "lambda", "func_literal", "closure", "constructor")


@dataclass(frozen=True)
class Symbol:
    """A definition in a source file."""

    name: str
    signature: str
    lines: str
    depth: int


def parse(source: str, language: Grammar) -> SgNode:
    return SgRoot(source, language.name).root()


def symbols(root: SgNode, language: Grammar) -> Iterator[Symbol]:
    """Yield the definitions in the file's order. `depth` counts the definitions around each."""
    variables = language.variables.split()
    kinds: list[Any] = [{"kind": kind} for kind in (*language.definitions.split(), *variables)]
    ends: list[int] = []
    for node in root.find_all(any=kinds):
        if _is_local(node) if node.kind() in variables else _only_mentions_a_type(node):
            continue
        span = node.range()
        while ends and ends[-1] <= span.start.index:
            ends.pop()
        yield Symbol(_name(node), _signature(node), _lines(node), len(ends))
        ends.append(span.end.index)


def errors(root: SgNode) -> list[str]:
    """Describe the syntax errors in a tree.

    The parser wraps what it skips in an ERROR node, and inserts an empty node for what is missing.
    """
    found = []
    for node in root.find_all(any=[{"kind": "ERROR"}, {"regex": "^$"}]):
        if node.kind() == "ERROR":
            found.append(f"line {_lines(node)}: cannot parse `{one_line(node.text()[:400], 80)}`")
        elif not node.is_named() or node.kind().endswith("identifier"):
            found.append(f"line {_lines(node)}: missing `{node.kind()}`")
    return found


def statement_at(root: SgNode, line: int) -> SgNode:
    """Return the outermost node that starts on a line, or else the innermost one around it."""
    node = root
    while child := next((inner for inner in node.named_children() if line in _line_range(inner)), None):
        node = child
        if _line_range(node).start == line and not node.kind().endswith(("block", "body_statement")):
            break
    return node


def tree(node: SgNode, depth: int, indent: str = "") -> Iterator[str]:
    """Yield an indented outline of a node, `depth` levels deep."""
    children = node.named_children() if depth else []
    text = "" if children else f" `{one_line(node.text()[:400], 80)}`"
    yield f"{indent}{node.kind()} {_lines(node)}{text}"
    for child in children:
        yield from tree(child, depth - 1, f"{indent}  ")


def _line_range(node: SgNode) -> range:
    start, end = node.range().start, node.range().end
    # A node that takes in its line's ending stops at the start of the next.
    return range(start.line + 1, max(start.line + 1, end.line + bool(end.column)) + 1)


def _lines(node: SgNode) -> str:
    lines = _line_range(node)
    return f"{lines[0]}-{lines[-1]}" if len(lines) > 1 else str(lines[0])


def _is_local(node: SgNode) -> bool:
    return any(word in above.kind() for above in node.ancestors() for word in _SCOPES)


def _only_mentions_a_type(node: SgNode) -> bool:
    """Return whether a node uses a type without defining it, as in `struct point origin;`."""
    return node.kind().endswith("_specifier") and not (node.field("body") and node.field("name"))


def _name(node: SgNode) -> str:
    if declarator := node.field("declarator"):
        # C wraps a name in a declarator for each `*`, `&`, `[]` and `()`.
        while declarator.kind().endswith("declarator") and (inner := declarator.named_children()):
            declarator = declarator.field("declarator") or inner[-1]
        return declarator.text()
    fields = map(node.field, ("name", "left", "property", "type"))
    identifiers = (child for child in node.named_children() if child.kind().endswith("identifier"))
    name = next(filter(None, fields), None) or next(identifiers, None)
    return name.text() if name else ""


def _signature(node: SgNode) -> str:
    value = node.field("value") or node
    body = value.field("body") or next((c for c in node.named_children() if c.kind().endswith("body")), None)
    text = node.text()
    head = text.removesuffix(body.text()) if body else text
    if head == text and not node.field("parameters"):
        head = text.partition("\n")[0]
    return one_line(head[: 10 * _MAX_SIGNATURE_LENGTH], _MAX_SIGNATURE_LENGTH).rstrip(" {:;")
