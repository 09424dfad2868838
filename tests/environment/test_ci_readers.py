"""The readers of YAML, expressions, matrices and shell steps."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.environment.ci.expressions import Partial, evaluate, holds, render
from orchestra.environment.ci.job import SECRET, UNKNOWN, DeclaredStep
from orchestra.environment.ci.matrix import best_entry, entries
from orchestra.environment.ci.shell import read_script
from orchestra.environment.ci.yaml_file import read_yaml
from orchestra.environment.layout import in_folder
from orchestra.environment.project import Project
from orchestra.environment.versions import PYTHON
from tests.environment.kit import Tree

CONTEXTS = {"matrix": {"py": "3.10", "on": True, "n": "1"}, "secrets": SECRET, "github": Partial()}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


def test_yaml_keeps_versions_and_merges_anchors():
    text = "\ufeffbase: &base {a: 3.10, b: no}\r\non:\r\n  <<: *base\r\n  b: true\r\n"
    assert read_yaml(Project(Tree({"f": text})), "f")["on"] == {"a": "3.10", "b": True}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (BOMB, "aliases"),
        ("a: " + "[" * 500, "nested"),
        ("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(50)), "nested"),
        ("a: &a [*a]", "no anchor"),
        ("a: 'b", "quoted"),
        ("a: " + "b" * 2**20, "1 MiB"),
    ],
    ids=range(6),
)
def test_yaml_past_a_limit_is_passed_over(text, why):
    project = Project(Tree({"f": text}))
    assert read_yaml(project, "f") == {}
    assert why in project.unreadable["f"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("py${{ matrix.py }}", "py3.10"),
        ("${{ matrix.tox || format('py{0}{{}}', matrix.py) }}", "py3.10{}"),
        ("${{ matrix.n == 1 && 'it''s' || 'no' }}", "it's"),
        ("${{ contains(fromJSON('[3.9, 3.10]'), matrix['py']) }}", "true"),
        ("${{ !startsWith(MATRIX.PY, '3.') }}", "false"),
        ("${{ 'A' == 'a' }} ${{ matrix.missing }}.", "true ."),
        ("${{ github.sha }}", UNKNOWN),
        ("${{ hashFiles('a') }}", UNKNOWN),
        ("${{ format('x{0}', secrets.KEY) }}", SECRET),
        ("${{ secrets.KEY || 'none' }}", SECRET),
    ],
)
def test_expressions(text, value):
    assert render(text, CONTEXTS) == value


FORMULAS = st.recursive(
    st.sampled_from(["true", "false", "github.x"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["&&", "||"]), inner)
        | st.builds("(!{})".format, inner)
    ),
    max_leaves=8,
)


@given(FORMULAS)
def test_a_condition_that_is_known_holds_whatever_the_unknown_is(formula):
    python = formula.replace("&&", "and").replace("||", "or").replace("!", "not ").replace("github.", "")
    outcomes = {eval(python, {"true": True, "false": False, "x": x}) for x in (True, False)}
    outcome = holds(formula, CONTEXTS)
    assert outcomes == {outcome} or (outcome is None and "github" in formula)


def soup(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=14).map("".join)


@given(
    soup(*"()[].,!'*1 ", "&&", "==", "<", "matrix", "py", "format(", "fromJSON(", "join(", "'{1}'", "'[1]'")
)
def test_no_expression_fails(text):
    assert isinstance(render(f"a ${{{{ {text} }}}}", CONTEXTS), str)
    assert evaluate("(" * 400 + text, CONTEXTS) == UNKNOWN


def test_a_matrix_follows_exclude_and_include():
    matrix = {"a": ["1", "2"], "b": ["x"], "exclude": [{"a": "2"}], "include": [{"c": "y"}, {"a": "3"}]}
    assert entries(matrix) == [{"a": "1", "b": "x", "c": "y"}, {"a": "3"}]


@pytest.mark.parametrize(
    ("versions", "chosen"),
    [(["3.9", "3.12", "3.14"], "3.12"), (["3.8", "3.10", "3.12-dev", "pypy3.12", "3.12t"], "3.10")],
)
def test_the_entry_is_stable_on_linux_and_near_the_image(versions, chosen):
    matrix = {"os": ["windows-latest", "ubuntu-latest"], "python-version": versions}
    assert best_entry(entries(matrix), {PYTHON: "3.12"}) == {"os": "ubuntu-latest", "python-version": chosen}


def known_commands(script):
    commands = read_script(DeclaredStep(script), {"KNOWN": "a b"}, {"there.txt"})
    return [in_folder(command.folder, command.text) for command in commands if command.is_known]


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("a \\\r\n  b # c\r\n\r\nd; e &&\n f", ["a b", "d", "e", "f"]),
        ("cd x\na\n(cd y && b)\nc\ncd ..\nd", ["cd x && a", "cd x/y && b", "cd x && c", "d"]),
        ("cd ../other\na", []),
        ('a $KNOWN "$KNOWN" \'$KNOWN\' ${OTHER:-c} *.py "*.py"', ["a a b 'a b' '$KNOWN' c *.py '*.py'"]),
        ("a $OTHER\nb $(c; d)\ne `f`", []),
        ("a 2>&1 | tee log\nb > log || c\nd || (e && f)\ng", ["a", "b", "d", "g"]),
        (
            "if [ -f there.txt ]; then a; else b; fi\nif [ -f no ]; then c\nelif [ x = x ]; then d; fi",
            ["a", "d"],
        ),
        ("if a; then b; else c; fi\nfor x in y; do d; done\nf() {\n e\n}\ng", ["g"]),
        ("[ -f no ] && a\nb", ["b"]),
        ("cat <<EOF\na\nEOF\nb", ["b"]),
        ("X=1\nexport Y=$X\na $Y\necho Z=2 >> $GITHUB_ENV\nb $Z", ["a 1", "b 2"]),
    ],
)
def test_shell_steps(script, commands):
    assert known_commands(script) == commands


@given(st.lists(st.text("ab $`'\"\\;&|()<>#*=~{}!\t", max_size=6), max_size=4))
def test_quoted_words_stay_words(words):
    [command] = read_script(DeclaredStep(shlex.join(["run", *words])), {}, ())
    assert command.words == ("run", *words)
    assert shlex.split(command.text) == ["run", *words]


@given(soup("a", " ", "'b c'", '"d $KNOWN"', "${KNOWN}", "\\ ", '"\\$"', "''", "${NONE:-e}", "\\\n"))
def test_words_are_those_that_a_shell_finds(typed):
    [command] = read_script(DeclaredStep(f"run {typed} z"), {"KNOWN": "x y"}, ())
    printed = subprocess.check_output(
        ["/bin/sh", "-c", f"printf '%s\\n' run {typed} z"], env={"KNOWN": "x y"}
    )
    assert list(command.words) == printed.decode().splitlines()


@given(
    soup(*"\n;|&(){}'\"`$\\<>#= ", "if ", "then ", "else ", "fi", "cd ", "popd", "export ", "[ ", "a", "$(")
)
def test_no_script_fails_and_what_is_read_reads_the_same_again(script):
    for command in read_script(DeclaredStep(f"run {script}"), {}, ()):
        if command.is_known:
            assert tuple(shlex.split(command.text)) == command.words
