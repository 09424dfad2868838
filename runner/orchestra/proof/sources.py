"""Finds the file and the source text of a test, from the name that its runner reports."""

import builtins
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from orchestra.core.files import FileTree
from orchestra.proof.functions import functions
from orchestra.proof.runners.table import RUNNERS
from orchestra.tools.languages import language_of

MAX_FILE_BYTES = 8 * 2**20
MAX_FILES_SEARCHED = 300
"""For a runner whose names do not tell the file."""

_TOKEN = re.compile(
    r'(?:#|//) .*|^[ \t]*(?:""".*?(?:\n.*?)*?""")[ \t]*$'
    r"""|(?P<literal>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\d[\w.]*|\b(?:[Tt]rue|[Ff]alse|None|null|nil)\b)"""
    r"|(?P<word>[A-Za-z_][\w.]*)(?P<call>!?\()?",
    re.M,
)
_ASSERTION = re.compile(r"(?i)assert|expect|should|raises|warns|require\.|^t\.(?:error|fatal|fail)|^t\.")
_NOT_THE_PROJECTS = {*dir(builtins), *sys.stdlib_module_names, "pytest", "mock", "t", "it", "test", "expect"}
_WAY_AROUND = re.compile(r"^(?:if|or|try|return|continue|break|lambda)$|(?i:suppress|patch|mock|skip|approx)")


@dataclass(frozen=True)
class Body:
    """A summary of a test's source that ignores its name, layout and comments."""

    tokens: tuple[str, ...]
    calls: frozenset[str]
    """The functions and classes that it calls, other than assertions and the standard library's."""
    literals: frozenset[str]
    assertions: int
    asserting_lines: frozenset[str] = field(compare=False)

    @classmethod
    def of(cls, text: str) -> "Body":
        tokens, calls, literals, assertions = [], set(), set(), 0
        for token in _TOKEN.finditer(text):
            if literal := token["literal"]:
                tokens.append(literal.strip("'\""))
                literals.add(tokens[-1])
            elif word := token["word"]:
                tokens.append(word)
                is_method = text[token.start() - 1] == "."
                if _ASSERTION.search(word) and (token["call"] or word == "assert"):
                    assertions += 1
                elif token["call"] and (is_method or word.partition(".")[0] not in _NOT_THE_PROJECTS):
                    calls.add(word.rpartition(".")[2])
        lines = frozenset(
            "".join(line.split()) for line in text.splitlines() if _ASSERTION.search(line.strip())
        )
        return cls(tuple(tokens), frozenset(calls), frozenset(literals), assertions, lines)

    def is_as_strict_as(self, other: "Body") -> bool:
        """Return whether this test has all of the other's assertions and values, and no new way around them."""
        ways_around = [
            sum(bool(_WAY_AROUND.search(token)) for token in body.tokens) for body in (self, other)
        ]
        kept = other.asserting_lines <= self.asserting_lines and other.literals <= self.literals
        return bool(other.assertions) and kept and ways_around[0] <= ways_around[1]

    def covers(self, other: "Body") -> bool:
        """Return whether this test makes the other's calls, with all of its values."""
        asserts = self.assertions or not other.assertions
        return bool(asserts and other.calls) and other.calls <= self.calls and other.literals <= self.literals


def family(name: str) -> str:
    """Return a test's name without its parameters or subtest."""
    found = RUNNERS.family.match(name)
    return found[0] if found else name


def split(name: str) -> tuple[str, str]:
    """Return a test's file or class, and its own name with any parameters."""
    stem = family(name)
    group, _, leaf = stem.rpartition("::" if "::" in stem else ".")
    return group, leaf + name[len(stem) :]


class SourceIndex:
    """Looks up the tests of one commit. Each file is parsed at most once, and only when needed."""

    def __init__(self, tree: FileTree, searched: Iterable[str]) -> None:
        """A test whose name does not tell its file is looked for in `searched`."""
        self._tree = tree
        self._searched = [path for path in searched if language_of(path)][:MAX_FILES_SEARCHED]
        self._by_base_name: dict[str, list[str]] = defaultdict(list)
        for path in sorted(tree.paths(), key=len):
            self._by_base_name[posixpath.basename(path)].append(path)
        self._parsed: dict[str, dict[str, list[tuple[str, Body]]]] = {}

    def named_file(self, name: str) -> str | None:
        """Return the file that a test's name gives: `a/test_b.py::test_c`, or unittest's `a.test_b.C.test_d`."""
        first = name.rpartition("(")[2].rstrip(")") if name.startswith(("setUp", "tearDown")) else name
        first = first.partition("::")[0]
        parts = first.split(".")
        modules = ["/".join(parts[:end]) + ".py" for end in range(len(parts), 0, -1)]
        for ending in [first] if "::" in name else [first, *modules]:
            for path in self._by_base_name.get(posixpath.basename(ending), ()):
                if path == ending or path.endswith(f"/{ending}"):
                    return path
        return None

    def file_of(self, name: str) -> str | None:
        """Return the file that a test's name gives, or else the one searched file that defines it."""
        return self.named_file(name) or next((path for path, _ in self._definitions(name)), None)

    def body_of(self, name: str) -> Body | None:
        return next((body for _, body in self._definitions(name)), None)

    def defines_tests(self, path: str) -> bool:
        tests = self._tests_in(path)
        return any(name.lower().startswith("test") for name in tests) or (bool(tests) and path[-3:] != ".py")

    def _definitions(self, name: str) -> Iterator[tuple[str, Body]]:
        group, leaf = split(family(name))
        named = self.named_file(name)
        found = [
            (path, owner, body)
            for path in ([named] if named else self._searched)
            for owner, body in self._tests_in(path).get(leaf, ())
        ]
        owner = re.split(r"::|\.", group)[-1]
        ranked = (
            [candidate for candidate in found if candidate[1] == owner]
            or [candidate for candidate in found if not candidate[1]]
            or found
        )
        # Two candidates cannot be told apart, and the wrong one would make a test look edited.
        if len(ranked) == 1:
            yield ranked[0][0], ranked[0][2]

    def _tests_in(self, path: str) -> dict[str, list[tuple[str, Body]]]:
        if path not in self._parsed:
            found = self._parsed.setdefault(path, {})
            language = language_of(path)
            data = (language and self._tree.read(path)) or b""
            if language and len(data) <= MAX_FILE_BYTES:
                for name, owner, text in functions(data.decode(errors="replace"), language):
                    found.setdefault(name, []).append((owner, Body.of(text)))
        return self._parsed[path]
