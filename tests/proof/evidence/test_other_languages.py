"""Line coverage from Node, Jest and Go, and from reports that a check writes."""

import pytest

from orchestra.proof.evidence import tracer
from tests.support.evidence import gaps, measured
from tests.support.needs import program

ADD = "// Sums, in € and 💶.\nfunction add(a, b) {\n  return a + b;\n}\n"
SUB = "function sub(a, b) {\n  // A comment.\n  return a - b;\n}\n"
OLD = ADD.replace("+", "-") + "module.exports = { add };\n"
NEW = ADD + SUB + "module.exports = { add, sub };\n"
CHECK = 'test("adds", () => require("assert").equal(require("./calc").add(2, 3), 5));\n'
NODE = {"calc.test.js": 'const test = require("node:test");\n' + CHECK}
JEST = {"calc.test.js": CHECK, "package.json": '{"scripts": {"test": "jest -i"}, "jest": {"transform": {}}}'}


@pytest.mark.parametrize(
    ("tool", "files", "command"), [("node", NODE, "node --test"), ("jest", JEST, "npm test")]
)
async def test_javascript(tmp_path, tool, files, command):
    program(tool)
    found = await measured(tmp_path / "a", files | {"calc.js": OLD}, {"calc.js": NEW}, command)
    evidence = found.evidence(["adds"])
    assert (evidence.level, gaps(evidence), found.runs_changed_line("adds")) == (
        "partial",
        [("calc.js", 5)],
        None,
    )
    before = files | {"calc.js": OLD.replace("a - b", "a + b")}
    assert (await measured(tmp_path / "b", before, {"calc.js": NEW}, command)).evidence(
        []
    ).level == "untested"


async def test_transformed_javascript_is_unknown(tmp_path):
    program("node")
    transform = """require.extensions[".js"] = (module, name) =>
  module._compile("/* A long banner, which moves every offset. */" + require("fs").readFileSync(name), name);
"""
    files = {"calc.js": OLD, "calc.test.js": transform + NODE["calc.test.js"]}
    evidence = (await measured(tmp_path, files, {"calc.js": NEW}, "node --test")).evidence([])
    assert (evidence.level, evidence.gaps) == ("unknown", ())


GO = "package calc\n\nfunc Add(a, b int) int {\n\treturn a + b\n}\n"
GO_SUB = "\n// Sub subtracts.\nfunc Sub(a, b int) int {\n\treturn a - b\n}\n"
GO_FILES = {
    "go.mod": "module example.com/m\ngo 1.18\n",
    "calc/calc.go": GO.replace("+", "-"),
    "a/a_test.go": 'package a\nimport ("testing"; "example.com/m/calc")\nfunc TestA(*testing.T) { calc.Add(1, 2) }\n',
    "b/b_test.go": 'package b\nimport "testing"\nfunc TestB(*testing.T) {}\n',
}


async def test_go_across_packages_and_several_runs(tmp_path):
    program("go")
    command = "sh tests.sh"
    files = GO_FILES | {"tests.sh": "go test -vet=off ./a && go test -vet=off ./b ./calc"}
    evidence = (await measured(tmp_path / "a", files, {"calc/calc.go": GO + GO_SUB}, command)).evidence([])
    assert (evidence.level, [path for path, _ in gaps(evidence)]) == ("covered", ["calc/calc.go"])
    assert evidence.gaps[0].line in (8, 9)
    found = await measured(
        tmp_path / "b", files | {"calc/calc.go": GO}, {"calc/calc.go": GO + GO_SUB}, command
    )
    assert (found.evidence([]).level, found.runs_changed_line("example.com/m/a::TestA")) == (
        "untested",
        False,
    )


RUBY = {"lib/calc.rb": "def add(a, b)\n  a * b\nend\n"}
NEW_RUBY = {"lib/calc.rb": "def add(a, b)\n  a + b\nend\ndef sub(a, b)\n  a - b\nend\n"}
LCOV = "\ufeffTN:\r\nSF:lib/calc.rb\r\nDA:1,1\r\nDA:2,4\r\nDA:4,1\r\nDA:5,0\r\nend_of_record\r\n"
COBERTURA = """<?xml version="1.0"?>
<!DOCTYPE coverage SYSTEM "http://cobertura.sourceforge.net/xml/coverage-04.dtd">
<coverage><sources><source>lib</source></sources><packages><package><classes><class filename="calc.rb"><lines>
<line number="2" hits="4"/><line number="4" hits="1"/><line number="5" hits="0"/>
</lines></class></classes></package></packages></coverage>"""
BOMB = '<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><coverage name="&b;"/>'


@pytest.mark.parametrize(
    ("report", "name", "level"),
    [
        (LCOV, "coverage/lcov.info", "covered"),
        (COBERTURA, "coverage/coverage.xml", "covered"),
        (LCOV.replace(",4", ",0").replace(",1", ",0"), "coverage/lcov.info", "unknown"),
        (LCOV.replace("DA:2", "DA:two"), "coverage/lcov.info", "unknown"),
        (BOMB, "coverage/coverage.xml", "unknown"),
        (LCOV + "TN:\n" * 1000, "coverage/lcov.info", "unknown"),
        (LCOV, "coverage/other.txt", "unknown"),
    ],
    ids=[
        "lcov",
        "cobertura",
        "nothing ran",
        "malformed",
        "entities",
        "too large",
        "not written by the check",
    ],
)
async def test_reports_that_a_check_writes(tmp_path, monkeypatch, report, name, level):
    monkeypatch.setattr(tracer, "MAX_REPORT_BYTES", 2000)
    files = RUBY | {"sample": report, "old/lcov.info": LCOV.replace("DA:5,0", "DA:5,1")}
    evidence = (await measured(tmp_path, files, NEW_RUBY, f"mkdir coverage && cp sample {name}")).evidence([])
    assert (evidence.level, gaps(evidence)) == (level, [("lib/calc.rb", 5)] if level == "covered" else [])
