import pytest

from orchestra.core.secrets import Redactor
from orchestra.tools.syntax_errors import new_syntax_errors


@pytest.mark.parametrize(
    ("path", "good", "bad", "said"),
    [
        ("a.py", "def f():\n    pass\n", "def f(:\n    pass\n", "line 1"),
        ("a.PY", "\ufeffif x:\r\n    y\r\n", "if x:\ny\n", "line 2: expected an indented block"),
        ("a.rs", "fn f() {}\n", "fn f() {\n", "line 1"),
        ("a.ts", "let a = [1];\n", "let a = [1;\n", "line 1"),
        ("a.json", '{"a": 1}', '{"a": 1\n"b": 2}', "line 2"),
        ("a.toml", "a = 1\n", "a = \n", "line 1"),
        ("a.yml", "a: !Ref b\n", "a: b\n c: d\n", "line 2"),
    ],
)
async def test_only_an_error_that_the_edit_brought_in_is_reported(path, good, bad, said):
    assert said in await new_syntax_errors(path, good, bad, Redactor([]))
    for before, after in [(bad, bad + "\n"), (bad, good), ("", good)]:
        assert await new_syntax_errors(path, before, after, Redactor([])) == ""


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("newer.py", "def first[T](items: list[T]) -> T: ...\ntype Pair = tuple[int, int]\n"),
        ("tsconfig.json", '{\n  // A comment\n  "a": 1\n}'),
        ("chart.yaml", "{{- if .Values.a }}\na: b\n{{- end }}\n"),
        ("deep.json", "[" * 100_000),
        ("notes.txt", "def f(:"),
    ],
    ids=lambda value: value[:14],
)
async def test_what_our_parsers_cannot_judge_is_not_called_an_error(path, text):
    assert await new_syntax_errors(path, "", text, Redactor([])) == ""
