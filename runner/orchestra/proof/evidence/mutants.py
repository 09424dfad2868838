"""Makes small faults in changed Python statements: a comparison, a number, a dropped statement."""

import ast
import io
import re
import tokenize
from collections.abc import Iterator
from importlib.util import decode_source

from orchestra.core.text import one_line
from orchestra.proof.evidence.code import Mutant, Piece
from orchestra.proof.evidence.statements import CodeBlock, Module, Statement, own_nodes

_SWAPS: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.LtE,
    ast.LtE: ast.Lt,
    ast.Gt: ast.GtE,
    ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
}
_LOGGING = re.compile(r"(?:\w+\.)*_*(?:log|logger|logging)\.\w+", re.I)
# Nobody expects a test to pin these.
_TUNING = re.compile(r"stacklevel|timeout|maxsize|(?:buffer|chunk|block)_?size")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_MAX_QUOTED = 60


def mutants_of(
    statement: Statement, piece: Piece, scope: CodeBlock, module: Module, old_lines: set[str]
) -> Iterator[Mutant]:
    """Yield the mutants of a statement. Its lines that are among `old_lines` are left alone."""
    node = statement.node
    if node is scope.function or isinstance(node, ast.Assert) or _logs(node):
        return
    left_alone = {id(inner) for part in own_nodes(node) if _is_left_alone(part) for inner in ast.walk(part)}
    for part in own_nodes(node):
        if not isinstance(part, ast.expr) or id(part) in left_alone:
            continue
        if all(line.strip() in old_lines for line in module.lines[part.lineno - 1 : part.end_lineno]):
            continue
        if other := _altered(part):
            description = f"`{_quoted(other)}` in place of `{_quoted(part)}`"
            text = ast.unparse(other)
            yield _mutant(piece, part, f"({text})" if isinstance(other, ast.Compare) else text, description)
    if isinstance(node, ast.stmt) and _worth_dropping(statement, scope):
        yield _mutant(piece, node, "pass", "this statement removed")


def apply(mutant: Mutant, data: bytes) -> bytes:
    """Return the file's content with the mutant in it."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
    lines = decode_source(data).encode().split(b"\n")
    (first, start), (last, end) = mutant.start, mutant.end
    lines[first - 1 : last] = [lines[first - 1][:start] + mutant.replacement.encode() + lines[last - 1][end:]]
    return b"\n".join(lines).decode().encode(encoding, "backslashreplace")


def _mutant(piece: Piece, node: ast.expr | ast.stmt, replacement: str, description: str) -> Mutant:
    end = node.end_lineno or node.lineno, node.end_col_offset or 0
    return Mutant(piece, (node.lineno, node.col_offset), end, replacement, description)


def _quoted(node: ast.expr) -> str:
    # A secret that had been cut short could no longer be found and hidden.
    text = _STRING.sub(lambda found: found[0] if len(found[0]) < 20 else "'…'", ast.unparse(node))
    return one_line(text, _MAX_QUOTED)


def _altered(node: ast.expr) -> ast.expr | None:
    match node:
        case ast.Compare(left=left, ops=[first, *rest], comparators=others):
            return ast.Compare(left, [_SWAPS[type(first)](), *rest], others)
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return ast.Constant(number + 1) if abs(number) < 2**53 else None
    return None


def _is_left_alone(node: ast.AST) -> bool:
    match node:
        case ast.keyword(arg=str() as name):
            return bool(_TUNING.fullmatch(name))
        case ast.Call(func=ast.Attribute(attr="sleep") | ast.Name(id="sleep")):
            return True
        case ast.Compare(left=ast.Attribute(value=ast.Name(id="sys" | "os"), attr=name)):
            return name in ("platform", "version_info", "name")
    return isinstance(node, ast.JoinedStr)


def _logs(node: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Call(func=called)):
            return bool(_LOGGING.fullmatch(ast.unparse(called)))
    return False


def _worth_dropping(statement: Statement, scope: CodeBlock) -> bool:
    match statement.node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            # Without a name's first value, the code only crashes.
            earlier = (other for other in scope.statements if other.first < statement.first)
            return any(_binds(node, name) for other in earlier for node in own_nodes(other.node))
        case ast.Assign(targets=[ast.Tuple()]) | ast.Return(value=None | ast.Constant(value=None | False)):
            return False
    return isinstance(
        statement.node,
        ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Expr | ast.Raise | ast.Return | ast.Delete,
    )


def _binds(node: ast.AST, name: str) -> bool:
    match node:
        case ast.arg(arg=bound) | ast.Name(id=bound, ctx=ast.Store()):
            return bound == name
    return False
