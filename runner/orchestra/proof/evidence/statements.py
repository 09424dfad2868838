"""Parses a Python file into statements, ignoring layout, comments, docstrings and annotations."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import decode_source

Function = ast.FunctionDef | ast.AsyncFunctionDef
Node = ast.stmt | ast.ExceptHandler | ast.match_case

_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")
_NOT_BEHAVIOUR = ("annotation", "returns", "type_comment", "type_params", "simple", "kind", "ctx")
_TYPING_MODULES = ("typing", "typing_extensions", "__future__", "collections.abc", "_typeshed")
_PLATFORM = re.compile(
    r"\b(?:sys\.(?:platform|version_info|implementation|hexversion)|os\.name|platform\.\w+\(|__name__ =="
    r"|_?(?:IS_|is_)?(?:WIN(?:DOWS|32)?|MACOS|PYPY|PY\d+\w*)\b|_?is_(?:windows|macos|pypy)\b)"
)
_NO_COVER = re.compile(r"#\s*pragma:?\s*no\s*cover", re.I)


@dataclass(frozen=True, eq=False)
class Statement:
    """A simple statement, or the heading of a compound one."""

    node: Node
    text: str
    """Equal for statements that do the same in the same kind of block."""
    first: int
    last: int
    is_fallback: bool
    """It stands in for a missing module or a subclass's method, so tests need not reach it."""
    branch: range
    """The lines of the branch that holds it, if that is for one platform or version, or for running the file."""
    pragmas: tuple[str, ...]
    """The `pragma: no cover` lines that apply to it."""


@dataclass
class CodeBlock:
    """A function, whose first statement is its heading, or all that runs when the module is imported."""

    function: Function | None
    statements: list[Statement] = field(default_factory=list)

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(statement.text for statement in self.statements)


class Module:
    """A Python file's statements, grouped by function in `scopes`. The scope "" is the module's own."""

    def __init__(self, data: bytes) -> None:
        """Raises ValueError for a file that this version of Python cannot parse."""
        self.scopes = {"": CodeBlock(None)}
        try:
            self.source = decode_source(data)
            self.lines = self.source.split("\n")
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.source)
            self._add(tree.body, self.scopes[""], "", "", False, range(0), ())
        except (SyntaxError, RecursionError, MemoryError, LookupError) as error:
            raise ValueError(str(error)) from None

    def _add(
        self,
        block: Sequence[Node],
        scope: CodeBlock,
        name: str,
        place: str,
        is_fallback: bool,
        branch: range,
        pragmas: tuple[str, ...],
    ) -> None:
        for node in block:
            if _does_nothing(node, scope):
                continue
            if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
                self._add(node.orelse, scope, name, place, is_fallback, branch, pragmas)
                continue
            first, last = _own_lines(node)
            marked = (
                *pragmas,
                *(line.strip() for line in self.lines[first - 1 : last] if _NO_COVER.search(line)),
            )
            optional = is_fallback or _is_fallback(node)
            own_scope, own_name, own_place = scope, name, place
            if isinstance(node, Function | ast.ClassDef):
                own_name = f"{name}.{node.name}"
            if isinstance(node, Function):
                while own_name in self.scopes:
                    own_name += "'"
                own_scope = self.scopes[own_name] = CodeBlock(node)
                own_place = ""
            text = f"{place}:{shape(node)}"
            own_scope.statements.append(Statement(node, text, first, last, optional, branch, marked))
            label = node.name if isinstance(node, ast.ClassDef) else type(node).__name__
            for part in _BLOCKS:
                inner, nodes = f"{own_place}/{label}.{part}", getattr(node, part, [])
                is_branch = nodes and _depends_on_platform(node)
                lines = range(nodes[0].lineno, nodes[-1].end_lineno + 1) if is_branch else branch
                self._add(nodes, own_scope, own_name, inner, optional, lines, marked)


def shape(node: object) -> str:
    """Return a node as text, without its blocks and annotations."""
    if isinstance(node, list):
        return f"[{','.join(map(shape, node))}]"
    if isinstance(node, ast.AnnAssign) and node.value:
        return shape(ast.Assign([node.target], node.value))
    if isinstance(node, ast.Call) and len(node.args) == 2 and _is_cast(node.func):
        return shape(node.args[1])
    if not isinstance(node, ast.AST):
        return repr(node)
    return f"{type(node).__name__}({','.join(shape(value) for value in _own_fields(node))})"


def _is_cast(called: ast.expr) -> bool:
    match called:
        case ast.Name(id="cast") | ast.Attribute(value=ast.Name(id="typing" | "t"), attr="cast"):
            return True
    return False


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a node and what is in it, without its blocks and annotations."""
    yield node
    for value in _own_fields(node):
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from own_nodes(child)


def _own_fields(node: ast.AST) -> list[object]:
    left_out = (*_NOT_BEHAVIOUR, *_BLOCKS) if isinstance(node, Node) else _NOT_BEHAVIOUR
    return [getattr(node, name, None) for name in node._fields if name not in left_out]


def _own_lines(node: Node) -> tuple[int, int]:
    placed = [part for part in own_nodes(node) if hasattr(part, "lineno")]
    starts = [vars(part)["lineno"] for part in placed]
    compound = any(hasattr(node, part) for part in _BLOCKS)
    ends = [vars(part)["end_lineno"] for part in placed if not (compound and part is node)]
    return min(starts), max(starts + ends)


def _does_nothing(node: Node, scope: CodeBlock) -> bool:
    match node:
        case ast.Pass() | ast.Expr(value=ast.Constant()):
            return True
        case ast.ImportFrom(module=module, level=0):
            return module in _TYPING_MODULES
        case ast.Import(names=names):
            return all(alias.name in _TYPING_MODULES for alias in names)
        case ast.AnnAssign(value=None) if scope.function:
            return True
        case (
            ast.Assign(targets=[ast.Name(id=name)])
            | ast.AnnAssign(target=ast.Name(id=name))
            | ast.AugAssign(target=ast.Name(id=name))
        ):
            is_dunder = bool(re.fullmatch(r"__\w+__", name)) and node.col_offset == 0
            return is_dunder or _declares_type(node)
        case ast.FunctionDef(decorator_list=decorators) | ast.AsyncFunctionDef(decorator_list=decorators):
            return any(ast.unparse(decorator).endswith("overload") for decorator in decorators)
    return type(node).__name__ == "TypeAlias"


def _declares_type(node: ast.AST) -> bool:
    match node:
        case ast.AnnAssign(annotation=annotation):
            return ast.unparse(annotation).endswith("TypeAlias")
        case ast.Assign(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name))):
            return name in ("TypeVar", "ParamSpec", "TypeVarTuple")
    return False


def _depends_on_platform(node: Node) -> bool:
    return isinstance(node, ast.If) and bool(_PLATFORM.search(ast.unparse(node.test)))


def _is_fallback(node: Node) -> bool:
    match node:
        case ast.ExceptHandler(type=ast.expr() as caught):
            return bool(re.search("ImportError|ModuleNotFoundError", ast.unparse(caught)))
        case ast.FunctionDef(decorator_list=decorators) | ast.AsyncFunctionDef(decorator_list=decorators):
            return any(ast.unparse(decorator).endswith("abstractmethod") for decorator in decorators)
    return False
