import json

import pytest

from orchestra.core.status import Status
from orchestra.tools.languages import LANGUAGES, language_of
from orchestra.tools.symbols import errors, parse, symbols
from tests.support.needs import shared_data
from tests.support.providers import call, finish
from tests.support.repos import commit_files
from tests.support.runs import run, serving
from tests.support.tools import given, results

# Each name follows a dot for every definition around it.
SAMPLES = {
    "py": ("X = 1\n@d\nclass A:\n  async def f(self):\n    y = 'def no(): 1'\n", "X A .f"),
    "js": (
        "export const k = () => { const y = 1 }\nclass A { h = 1; f() {} }\nfunction* g() {}",
        "k A .h .f g",
    ),
    "ts": (
        "interface I { m(): void }\ntype T = 1\nenum E { a }\nnamespace N { function f() {} }",
        "I .m T E N .f",
    ),
    "tsx": ("export const App = (p: P) => <a>{p.x}</a>", "App"),
    "go": ("package m\ntype S struct{}\nfunc (s *S) M() { var y = `` }\nconst C = 1\n", "S M C"),
    "rs": ("struct S;\ntrait T { fn a(); }\nimpl T for S { fn a() {} }\nconst C: u8 = 1;", "S T .a S .a C"),
    "java": ("class A { A() {} @Override void f() {} record R(int a) {} }", "A .A .f .R"),
    "c": ("struct s { int a; };\ntypedef int t;\nchar *f(struct s a) { int y; }\nint g(void);\n", "s t f g"),
    "cpp": ("namespace n { class A { void f(); ~A() {} }; }\nint& A::g() {}", "n .A ..f ..~A A::g"),
    "cs": ("namespace N { class A { void F() {} int P { get; } } }", "N .A ..F ..P"),
    "rb": ("module M\nclass A < B\ndef f(a)\nend\ndef self.g; end\nend\nend\n", "M .A ..f ..g"),
    "php": ("<?php class A { function f() {} } function g() {}", "A .f g"),
    "kt": ("class A {\nfun f() {}\n}\nobject O\nfun String.g() = 1\n", "A .f O g"),
    "swift": ("struct S {\ninit() {}\nfunc f() {}\n}\nprotocol P {\nfunc g()\n}\n", "S .init .f P .g"),
    "scala": ("class A { def f = 1 }\ntrait T { def g: Int }", "A .f T .g"),
    "sh": ("f() { :; }\n", "f"),
    "lua": ("function M.f() end\nlocal function g() end", "M.f g"),
}
SHOP = '''\
class Cart(Base):
    def total(
        self, rate: float
    ) -> int:
        """Größe."""
        return round(rate)
'''


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda language: language.name)
def test_each_languages_definitions_and_errors_are_found(language):
    source, expected = next(
        sample for end, sample in SAMPLES.items() if language_of(f"A.{end.upper()}") is language
    )
    root = parse(source, language)
    assert " ".join("." * symbol.depth + symbol.name for symbol in symbols(root, language)) == expected
    assert errors(root) == errors(parse("", language)) == []
    assert errors(parse(f"{source}\n) ] (", language))


async def test_outlines_and_trees_in_a_run(buggy):
    files = {
        "src/shop.py": SHOP,
        "src/windows.py": b"\xef\xbb\xbf" + SHOP.replace("\n", "\r\n").encode(),
        "src/notes.md": "# def no(): 1\n",
        "lib/huge.js": "1;" * 2**21,
        "lib/broken.c": "int f(void) {\n  return 1\n}\n",
        "many.py": "".join(f"def function_{n}(): pass\n" for n in range(3000)),
    }
    commit_files(buggy, files)
    _, (folder, named, skipped, cut, broken, statement, prose, absent) = await results(
        buggy,
        call("get_symbols", path="src"),
        call("get_symbols", path="*shop.py", name="TOT"),
        call("get_symbols", path="lib"),
        call("get_symbols", path="many.py"),
        call("parse_file", path="lib/broken.c"),
        call("parse_file", path="src/shop.py", line=6),
        call("parse_file", path="src/notes.md"),
        call("get_symbols", path="absent.py"),
        **given("get_symbols", "parse_file"),
    )
    outline = "  1-6: class Cart(Base)\n    2-6: def total( self, rate: float ) -> int"
    assert folder == f"src/shop.py\n{outline}\nsrc/windows.py\n{outline}"
    assert named == "src/shop.py\n  2-6: def total( self, rate: float ) -> int"
    assert skipped.startswith("lib/broken.c\n  1-3: int f(void)\nlib/huge.js [skipped: ")
    assert cut.endswith("[The rest was cut. Narrow `path`, or give a `name`.]")
    assert broken.startswith("Parsed as c, with 1 syntax error.\nline 2: missing `;`\ntranslation_unit 1-3\n")
    assert statement.split("\n")[1:4] == ["return_statement 6", "  call 6", "    identifier 6 `round`"]
    assert "These can be parsed: python" in prose
    assert "absent.py" in absent


async def test_the_sample_agent_runs_once_its_account_is_set_up(buggy, home):
    commit_files(
        buggy, {".orchestra/agents/api-reviewer.yaml": shared_data("examples/agent.yaml").read_text()}
    )
    home.config_file.write_text(json.dumps({"accounts": [{"id": "team-claude", "provider": "claude"}]}))
    with serving([call("get_symbols", path="calc.py"), finish("Nothing breaks.")]) as fake:
        run_state = await run(buggy, agent="api-reviewer", model=None, state={"area": "calc.py"})
    assert "public API under calc.py" in fake.requests[0].system
    assert fake.requests[1].last.text == "calc.py\n  1-2: def add(a, b)"
    assert (run_state.status, run_state.state["api_review"]) == (Status.SUCCEEDED, "Nothing breaks.")
