"""Reads nox's sessions from the syntax tree of `noxfile.py`, which is never run."""

import ast
import shlex
import warnings
from collections.abc import Iterable

from orchestra.environment.languages.python_session import MAX_DEPTH, MAX_TEXT, UNKNOWN, PythonSession
from orchestra.environment.project import Project

_MAX_WORDS = 200
_MAX_STATEMENTS = 5000
Values = dict[str, list[str]]


def nox_sessions(project: Project) -> list[PythonSession]:
    """Return the sessions, in the file's order."""
    if "noxfile.py" not in project.paths:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Reader(ast.parse(project.text("noxfile.py"))).sessions()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


class _Reader:
    """Follows each session as it runs with no arguments. Every value is a list of words."""

    def __init__(self, module: ast.Module) -> None:
        self._functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
        self._statements = 0
        self._constants: Values = {}
        self._follow(module.body, self._constants, PythonSession("", ""), MAX_DEPTH)

    def sessions(self) -> list[PythonSession]:
        found = []
        for function in self._functions.values():
            calls = [each for each in function.decorator_list if isinstance(each, ast.Call)]
            decorators = [*function.decorator_list, *(call.func for call in calls)]
            if "session" not in map(_last_name, decorators):
                continue
            named = [word.value for call in calls for word in call.keywords if word.arg == "name"]
            name = "".join(_words(named[0], self._constants)) if named else function.name
            name = function.name if UNKNOWN in name else name
            session = PythonSession(name, f"noxfile.py, session {name}")
            nox = f"nox --envdir ~/.nox --force-python python3 -s {shlex.quote(name)}"
            session.own_setup, session.own_check = (f"{nox} --install-only",), f"{nox} -R"
            self._follow(function.body, dict(self._constants), session, 0)
            found.append(session)
        return found

    def _follow(self, body: Iterable[ast.stmt], values: Values, session: PythonSession, depth: int) -> None:
        for node in body:
            self._statements += 1
            if self._statements > _MAX_STATEMENTS:
                session.complete = False
                return
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    values[name] = _words(value, values)
                case ast.AugAssign(ast.Name(name), ast.Add(), value) | ast.Expr(
                    ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"), [value])
                ):
                    values[name] = [*values.get(name, [UNKNOWN]), *_words(value, values)][:_MAX_WORDS]
                case ast.Assign([ast.Subscript(ast.Attribute(_, "env"), key)], value):
                    session.variables["".join(_words(key, values))] = "".join(_words(value, values))
                case ast.Expr(ast.Call() as call):
                    self._call(call, values, session, depth)
                case ast.If(test, then, otherwise):
                    # A condition usually picks out an unusual case: arguments, a platform, an old Python.
                    is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
                    taken, skipped = (then, otherwise) if is_negated else (otherwise, then)
                    self._follow(taken, values, session, depth)
                    if any(_last_name(each) == "install" for step in skipped for each in ast.walk(step)):
                        session.complete = False
                case ast.With() | ast.Try() | ast.For():
                    self._follow(node.body, values, session, depth)

    def _call(self, call: ast.Call, values: Values, session: PythonSession, depth: int) -> None:
        name = _last_name(call.func)
        words = [word for argument in call.args for word in _words(argument, values)]
        if isinstance(call.func, ast.Name):
            if name in self._functions and depth < MAX_DEPTH:
                function = self._functions[name]
                parameters = (parameter.arg for parameter in function.args.args)
                given = {key: _words(each, values) for key, each in zip(parameters, call.args, strict=False)}
                given |= {each.arg: _words(each.value, values) for each in call.keywords if each.arg}
                self._follow(function.body, self._constants | given, session, depth + 1)
        elif name == "install":
            session.install(words)
        elif name in ("chdir", "cd") and words:
            session.folder = words[0]
        elif name in ("run", "run_install", "run_always"):
            session.run(words)
            for keyword in call.keywords:
                if keyword.arg == "env" and isinstance(keyword.value, ast.Dict):
                    for key, value in zip(keyword.value.keys, keyword.value.values, strict=True):
                        session.variables["".join(_words(key, values))] = "".join(_words(value, values))


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _words(node: ast.expr | None, values: Values) -> list[str]:
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.Name(name):
            return values.get(name, [UNKNOWN])
        case ast.Attribute(_, "posargs"):
            return []
        case ast.Starred(value) | ast.FormattedValue(value) | ast.IfExp(_, _, value):
            return _words(value, values)
        case ast.List(items) | ast.Tuple(items):
            return [word for item in items for word in _words(item, values)][:_MAX_WORDS]
        case ast.JoinedStr(parts):
            return ["".join(word for part in parts for word in _words(part, values))[:MAX_TEXT]]
        case ast.BoolOp(ast.Or(), choices):
            return next(filter(None, (_words(choice, values) for choice in choices)), [])
        case ast.BinOp(left, ast.Add(), right) if any(
            isinstance(side, ast.List | ast.Tuple) or _last_name(side) == "posargs" for side in (left, right)
        ):
            return [*_words(left, values), *_words(right, values)][:_MAX_WORDS]
        case ast.Call(function, [_, *groups]) if _last_name(function) == "dependency_groups":
            return [f"--group={word}" for group in groups for word in _words(group, values)]
    return [UNKNOWN]
