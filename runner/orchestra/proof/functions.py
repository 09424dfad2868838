"""Finds the functions in a source file with ast-grep: its library, or its program where that has no wheel."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from orchestra.core.errors import RunFailed
from orchestra.tools.languages import HAS_LIBRARY, Grammar

_TITLED = re.compile(r"""(?:it|test|specify)(?:\.\w+)?\(\s*(["'`])(.+?)\1""")


@dataclass(frozen=True)
class _Node:
    kind: str
    name: str
    text: str
    start: int
    end: int


def functions(text: str, language: Grammar) -> Iterator[tuple[str, str, str]]:
    """Yield the name, class and remaining text of each function, or of each `it("title", ...)`."""
    find = _by_library if HAS_LIBRARY else _by_program
    if language.name in ("javascript", "typescript", "tsx"):
        for call in sorted(find(text, language, ["call_expression"]), key=_outer_first):
            if title := _TITLED.match(call.text):
                yield title[2], "", call.text[title.end() :]
        return
    kinds = [
        kind for kind in language.definitions.split() if kind.startswith(("function", "method", "class_d"))
    ]
    kinds += ["decorated_definition"] if language.name == "python" else []
    around: list[_Node] = []
    for node in sorted(find(text, language, kinds), key=_outer_first):
        around = [outer for outer in around if outer.end >= node.end]
        if node.name and node.kind.startswith(("function", "method")):
            whole = around[-1] if around and around[-1].kind == "decorated_definition" else node
            classes = [outer.name for outer in around if outer.name and outer.kind.startswith("class_d")]
            yield node.name, classes[-1] if classes else "", whole.text.replace(f" {node.name}(", " (", 1)
        around.append(node)


def _outer_first(node: _Node) -> tuple[int, int]:
    return node.start, -node.end


def _by_library(text: str, language: Grammar, kinds: list[str]) -> Iterator[_Node]:
    from ast_grep_py import SgRoot

    root = SgRoot(text, language.name).root()
    for kind in kinds:
        for node in root.find_all(kind=kind):
            name, span = node.field("name"), node.range()
            yield _Node(kind, name.text() if name else "", node.text(), span.start.index, span.end.index)


def _by_program(text: str, language: Grammar, kinds: list[str]) -> Iterator[_Node]:
    from importlib.metadata import files

    program = next(file.locate() for file in files("ast-grep-cli") or () if file.name == "ast-grep")
    # Kotlin's grammar has no such field, and a rule that names a missing field is refused.
    name = {"has": {"field": "name", "pattern": "$NAME"}}
    rules = [
        {"kind": kind} if language.name == "kotlin" else {"any": [{"kind": kind, **name}, {"kind": kind}]}
        for kind in kinds
    ]
    documents = "\n---\n".join(
        json.dumps({"id": kind, "language": language.name, "rule": rule})
        for kind, rule in zip(kinds, rules, strict=True)
    )
    # A comment in the source could otherwise hide a function from the scan.
    source = text.replace("ast-grep-ignore", "ast_grep_ignore").encode()
    original = text.encode()
    # In the user's folder it would read their sgconfig.yml, which can name libraries to load.
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as settings:
        print("ruleDirs: []", file=settings, flush=True)
        command = [str(program), "scan", "--config", settings.name, "--inline-rules", documents]
        done = subprocess.run([*command, "--stdin", "--json=stream"], input=source, capture_output=True)
    if done.returncode:
        raise RunFailed(f"ast-grep could not read a test file: {done.stderr.decode(errors='replace')[-500:]}")
    for match in map(json.loads, done.stdout.splitlines()):
        start, end = (match["range"]["byteOffset"][edge] for edge in ("start", "end"))
        named = match.get("metaVariables", {}).get("single", {}).get("NAME", {})
        yield _Node(match["ruleId"], named.get("text", ""), original[start:end].decode(), start, end)
