"""Finds the statements that a change adds to a Python file, or alters."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from orchestra.proof.evidence.code import ChangedCode, Piece
from orchestra.proof.evidence.mutants import mutants_of
from orchestra.proof.evidence.statements import CodeBlock, Function, Module, Statement

# Aligning two lists can take time that grows with the product of their lengths.
_MAX_PAIRS = 1_000_000
_STRING = re.compile(r"""Constant\(b?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\)""")


def compare(
    path: str, data: bytes, old: Module, new: Module, moved: Collection[tuple[str, ...]] = ()
) -> ChangedCode:
    """Return the statements of `new` that differ from `old`, with their mutants.

    `moved` has the texts of functions that the change takes out of other files.
    """
    code = ChangedCode(path, data, deletes=bool(old.scopes.keys() - new.scopes.keys()))
    old_lines = {line.strip() for line in old.lines}
    old_names = {name for statement in old.scopes[""].statements for name in _assigned(statement)}
    for name, scope in new.scopes.items():
        before = old.scopes.get(name, CodeBlock(None)).texts
        if scope.function and not before and scope.texts in moved:
            continue
        but_for_strings = {_STRING.sub("", text) for text in before}
        for start, end in _differences(before, scope.texts):
            if start == end:
                code.deletes = True
                code.beside_deletions |= _beside(scope, start)
            for statement in scope.statements[start:end]:
                piece = replace(_piece(statement, scope, old_lines, old_names), branch=statement.branch)
                code.pieces.append(piece)
                reworded = statement.text not in before and _STRING.sub("", statement.text) in but_for_strings
                if scope.function and not (piece.optional or reworded):
                    code.mutants += mutants_of(statement, piece, scope, new, old_lines)
    code.pieces.sort(key=lambda piece: piece.first)
    return code


def _differences(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the ranges of `new` that differ. An empty one stands where something was only deleted."""
    if old == new:
        return
    if len(old) * len(new) <= _MAX_PAIRS:
        steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        yield from ((start, end) for kind, _, _, start, end in steps if kind != "equal")
        return
    known = set(old)
    yield from [(index, index + 1) for index, text in enumerate(new) if text not in known] or [(0, 0)]


def _piece(statement: Statement, scope: CodeBlock, old_lines: set[str], old_names: set[str]) -> Piece:
    # Only a pragma that the user had written excuses a line.
    optional = statement.is_fallback or not old_lines.isdisjoint(statement.pragmas)
    first, last, node = statement.first, statement.last, statement.node
    if not scope.function:
        alters = not old_names.isdisjoint(_assigned(statement))
        return Piece(
            first, last, _marker_lines(statement), on_import=True, alters_value=alters, optional=optional
        )
    heading, *body = scope.statements
    if node is not scope.function and not isinstance(node, ast.Global | ast.Nonlocal):
        return Piece(
            first, last, _marker_lines(statement), optional=optional, on_def_line=first <= heading.last
        )
    if not body:
        return Piece(first, last, _marker_lines(heading), on_import=True, optional=True)
    optional = optional or all(inner.is_fallback for inner in body)
    marker_lines = frozenset(range(body[0].first, (scope.function.end_lineno or last) + 1))
    return Piece(first, last, marker_lines, optional=optional, on_def_line=body[0].first <= heading.last)


def _marker_lines(statement: Statement) -> frozenset[int]:
    """Return the lines that show a statement ran.

    A block's lines count for its heading, since `try:` and `while True:` may have no code of their own.
    """
    end = None if isinstance(statement.node, Function) else getattr(statement.node, "end_lineno", None)
    return frozenset(range(statement.first, (end or statement.last) + 1))


def _beside(scope: CodeBlock, index: int) -> set[int]:
    neighbours = scope.statements[max(index - 1, 1) : index + 1] if scope.function else []
    return {line for statement in neighbours for line in range(statement.first, statement.last + 1)}


def _assigned(statement: Statement) -> list[str]:
    place = statement.text.partition(":")[0]
    match statement.node:
        case ast.Assign(targets=targets):
            return [f"{place}:{ast.unparse(target)}" for target in targets]
        case ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return [f"{place}:{ast.unparse(target)}"]
    return []
