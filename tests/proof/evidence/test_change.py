"""What is known of a change without running anything."""

import ast
import contextlib
import json
import random
from pathlib import Path

import pytest

from orchestra.proof.evidence import mutants, python_change
from orchestra.proof.evidence.reports import Locator, read_coverage
from orchestra.proof.evidence.statements import Module
from orchestra.proof.results import CheckRun
from tests.support.evidence import measured, planned
from tests.support.proof import PYTEST, Project

CALC = '__version__ = "1"\n\n\ndef add(a, b):\n    return a + b\n'
REWORDED = '''\ufeff"""Sums."""
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from numbers import Real
__version__ = "2"
def add(a: "Real", b: "Real") -> "Real":
    """Add."""
    return (cast("Real", a)  # first
        + b)
'''.replace("\n", "\r\n")
FILES = {
    "calc.py": CALC,
    "web.js": "let a = 1; // one\n",
    "pyproject.toml": '[project]\nversion = "1"\ndependencies = []\n',
    "test_calc.py": "def test_a(): pass\n",
}


@pytest.mark.parametrize(
    ("change", "level", "runs"),
    [
        ({"README.md": "Hi", "docs/conf.py": "a = 1", "CHANGES": "x", ".gitignore": "b"}, "no_code", False),
        ({"calc.py": REWORDED, "web.js": "/* A\nnumber. */\nlet a = 1;\n"}, "no_code", False),
        ({"pyproject.toml": FILES["pyproject.toml"].replace("1", "2")}, "no_code", False),
        ({"test_calc.py": "def test_b(): pass\n", "tests/data.json": "1"}, "no_code", False),
        ({"calc.py": ""}, "covered", False),
        ({"calc.py": None, "sums.py": CALC}, "covered", False),
        ({"pyproject.toml": FILES["pyproject.toml"].replace("[]", '["a"]')}, "unknown", None),
        ({"uv.lock": "a", "page.html": "<p>"}, "unknown", None),
        ({"a.php": "<?php echo 1;"}, "unknown", None),
        ({"calc.py": "def ("}, "unknown", None),
        ({"calc.py": CALC + "#" * 2**20}, "unknown", None),
    ],
)
async def test_no_sandbox_is_opened_where_there_is_nothing_to_trace(tmp_path, change, level, runs):
    found = await measured(tmp_path, FILES, change)
    evidence = found.evidence([])
    assert (evidence.level, found.runs_changed_line("test_calc.py::test_a"), found.opened) == (
        level,
        runs,
        [],
    )
    assert bool(evidence.not_tried) == (level == "unknown")


async def test_linters_are_not_traced(tmp_path):
    found = await measured(tmp_path, FILES, {"calc.py": CALC.replace("+", "-")}, "ruff check .", "mypy .")
    assert (found.evidence([]).level, found.opened) == ("unknown", [])


def compared(old, new):
    return python_change.compare("a.py", new.encode(), Module(old.encode()), Module(new.encode()))


def test_lines_that_tests_need_not_reach():
    old = "def f(a):\n    if a:  # pragma: no cover\n        a()\n"
    new = """def f(a):
    if a:  # pragma: no cover
        a(1)
    if sys.platform == "win32":
        a(2)
    try:
        a(3)
    except ImportError:
        a(4)
    a(5)  # pragma: no cover
"""
    pieces = compared(old, new).pieces
    assert [piece.first for piece in pieces if piece.optional] == [3, 8, 9]
    assert [(piece.first, list(piece.branch)) for piece in pieces if piece.branch] == [(5, [5])]


def test_which_mutants_are_made():
    old = "def f(a):\n    a.say('old', 1)\n    a.call(\n        1,\n    )\n"
    new = """def f(a):
    a.say('new', 1)
    a.call(
        1,
        'é', 7,
    )
    logger.info("%s", 3)
    warn(stacklevel=2)
    b = a is None
    b = True
"""
    made = [(mutant.start[0], mutant.replacement) for mutant in compared(old, new).mutants]
    assert made == [(5, "8"), (3, "pass"), (8, "pass"), (9, "(a is not None)"), (10, "pass")]


def test_every_mutant_of_real_code_is_valid_and_differs():
    source = Path(json.decoder.__file__).read_text() + "def é(a):\r\n    return 'é€' if a < 1 else a\r\n"
    found = compared("", source).mutants
    assert len(found) > 100
    for mutant in [*random.Random(0).sample(found, 40), *found[-3:]]:
        assert ast.dump(ast.parse(mutants.apply(mutant, source.encode()))) != ast.dump(ast.parse(source))


def test_damaged_reports_are_read_or_refused():
    samples = [
        b"SF:a.go\nFN:1,f\nFNDA:2,f\nDA:1,2\nend_of_record\n",
        b"mode: set\na.go:1.1,999999999.2 1 1\n",
        b'<coverage><packages><package><classes><class filename="a.go"><lines><line number="1" hits="2"/>'
        b"</lines></class></classes></package></packages></coverage>",
    ]
    locator, chance = Locator(["a.go"], ["a.go"], "/clone", {}), random.Random(0)
    for sample in samples:
        assert read_coverage(sample, "", locator)["a.go"][1]
        for _ in range(200):
            damaged = bytearray(sample)
            damaged[chance.randrange(len(sample))] = chance.choice(b'\0\n",-.:<9a\xff')
            with contextlib.suppress(ValueError):
                assert set(read_coverage(bytes(damaged), "", locator)) <= {"a.go"}


NPM = {"package.json": '{"scripts": {"test": "jest"}}'}
PHP = {"index.php": "<?php echo ("}
SHELL = {"bin/pack.sh": "tar c ."}


@pytest.mark.parametrize(
    ("files", "change", "command", "flagged"),
    [
        (NPM, PHP, "npm test", True),
        ({}, PHP, "node --test", True),
        ({"a.test.js": "spawnSync('php', [name])"}, PHP, "jest", False),
        ({}, PHP, "make test", False),
        ({}, {"frontend/a.js": "a()"}, "cd backend && jest", True),
        ({}, {"frontend/a.js": "a()"}, "cd backend && make test", True),
        ({}, {"backend/a.js": "a()"}, "cd backend && jest", False),
        ({"backend/b.js": "require('@app/shared')"}, {"shared/a.js": "a()"}, "cd backend && jest", False),
        ({}, {"a.go": "package a"}, "ruff check . && mypy .", True),
        ({}, {"a.py": "a()"}, "ruff check .", False),
        ({}, {"docs/a.js": "a()", "examples/b.php": "b();", "benchmarks/c.go": "package c"}, PYTEST, False),
        ({}, {"eslint.config.js": "a()", "app/templates/a.js": "a()", "page.html": "<p>"}, PYTEST, False),
        ({}, {"src/fast.c": "int a;"}, PYTEST, False),
        ({"Cargo.toml": "pyo3 = '1'"}, {"src/lib.rs": "fn a() {}"}, PYTEST, False),
        ({}, {"src/lib.rs": "fn a() {}"}, PYTEST, True),
        ({"pack.py": "run('bin/pack.sh')"}, SHELL, PYTEST, False),
        ({}, SHELL, PYTEST, True),
        ({"index.php": "<?php echo 1;"}, {"index.php": "<?php echo 1; // One.\n"}, "jest", False),
        ({"index.php": "<?php echo 1;"}, {"index.php": None}, "jest", False),
    ],
)
def test_unchecked(tmp_path, files, change, command, flagged):
    project = Project(tmp_path, {"README.md": ""} | files)
    found = planned(project, change, [command]).known
    flag = found.unchecked([CheckRun(command, 0)])
    assert bool(flag) == flagged
    if flagged:
        assert (flag.kind, flag.detail) == ("unchecked", f"No check exercises `{next(iter(change))}`.")
        assert found.unchecked([CheckRun(command, 0)], fixed=["a"]) is None
