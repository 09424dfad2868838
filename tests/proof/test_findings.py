import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.text import clip
from orchestra.proof.findings import Finding, new_findings, read_findings

RUFF = "a.py:1:8: F401 [*] `os` imported but unused\nFound 1 error.\n"
UNFORMATTED = "1: format The file is not formatted"
ERRCHECK = "c.go:{}:10: Error return value of `os.Remove` is not checked (errcheck)\nos.Remove(a)\n     ^\n"


def hook(name, output):
    return f"{name:.<73}Failed\n- hook id: {name}\n- exit code: 1\n\n{output}\n"


# Shortened from what each tool printed.
LOGS = {
    "ruff 0.11": (
        "src/b c.py:1:8: F401 [*] `json` imported but unused\n  |\n1 | import json\n  |        ^^^^ F401\n"
        "2 | x.py:1:1: E1 a\n  |\n  = help: Remove unused import: `json`\n\nFound 1 error.\n",
        ["src/b c.py:1: F401 `json` imported but unused"],
    ),
    "ruff format 0.11": ("Would reformat: a.py\n1 file would be reformatted\n", [f"a.py:{UNFORMATTED}"]),
    "black --diff": (
        "--- a.py\t2026-01-01 10:48:42\n+++ a.py\t2026-01-01 10:50:27\n@@ -1,2 +1,3 @@\n import json\n+\n"
        "would reformat /work/a.py\n\nOh no! 💥 💔 💥\n1 file would be reformatted.\n",
        [f"a.py:{UNFORMATTED}"],
    ),
    "isort": (
        "ERROR: /work/b c.py Imports are incorrectly sorted and/or formatted.\n",
        ["b c.py:1: error Imports are incorrectly sorted"],
    ),
    "prettier": (
        "Checking formatting...\n[warn] src/a.js\n"
        "[warn] Code style issues found in the above file. Run Prettier with --write to fix.\n",
        [f"src/a.js:{UNFORMATTED}"],
    ),
    "rubocop": (
        "Offenses:\n\nlib/a.rb:2:5: C: [Correctable] Style/Not: Use ! instead of not.\nx = not y\n    ^^^\n\n"
        "1 file inspected, 1 offense detected, 1 offense autocorrectable\n",
        ["lib/a.rb:2: Style/Not Use ! instead of not."],
    ),
    "deno lint": (
        "error[prefer-const]: `x` is never reassigned\n --> /work/a.ts:1:5\n  | \n1 | let x = 1\n  |     ^\n\n"
        "Found 1 problem\nChecked 4 files\n",
        ["a.ts:1: prefer-const `x` is never reassigned"],
    ),
    "flake8": ("./a.py:7:12: F821 undefined name 'zz'\r\n1\r\n", ["a.py:7: F821 undefined name 'zz'"]),
    "pylint": (
        "************* Module a\na.py:4:4: W0612: Unused variable 'y' (unused-variable)\n\n"
        "-----\nYour code has been rated at 0.00/10\n",
        ["a.py:4: W0612 Unused variable 'y' (unused-variable)"],
    ),
    "pyright": (
        '/work/a.py\n  /work/a.py:5:12 - error: Type "int" is wrong\n'
        '  \xa0\xa0"int" is not "str" (reportReturnType)\n1 error, 0 warnings, 0 informations\n',
        ['a.py:5: reportReturnType Type "int" is wrong "int" is not "str"'],
    ),
    "eslint": (
        "\n/work/a.js\n  2:1  warning  'foo' is not defined    no-undef\n\n/work/b.js\n"
        "  1:1  error  Parsing error: The keyword 'let' is reserved\n\n✖ 2 problems (1 error, 1 warning)\n",
        [
            "a.js:2: no-undef 'foo' is not defined",
            "b.js:1: error Parsing error: The keyword 'let' is reserved",
        ],
    ),
    "tsc": (
        "a.ts(2,7): error TS2322: Type 'A' is not assignable.\n  Types of parameters are incompatible.\n",
        ["a.ts:2: TS2322 Type 'A' is not assignable."],
    ),
    "tsc --pretty": (
        "\x1b[96ma.ts\x1b[0m:\x1b[93m1\x1b[0m:\x1b[93m7\x1b[0m - \x1b[91merror\x1b[0m\x1b[90m TS2322: \x1b[0mNo.\n"
        "\n\x1b[7m1\x1b[0m const a = 1;\n\nFound 1 error in a.ts\x1b[90m:1\x1b[0m\n",
        ["a.ts:1: TS2322 No."],
    ),
    "biome": (
        "a.js:1:5 lint/correctness/noUnusedVariables  FIXABLE  ━━━━\n\n  ! This variable a is unused.\n\n"
        "a.js format ━━━━\n\n  \u00d7 Formatter would have printed the following content:\n\n"
        "Checked 1 file in 5ms. No fixes applied.\nFound 1 error.\nFound 1 warning.\n"
        "check ━━━━\n\n  \u00d7 Some errors were emitted while running checks.\n",
        ["a.js:1: lint/correctness/noUnusedVariables This variable a is unused.", f"a.js:{UNFORMATTED}"],
    ),
    "go vet": ("# m\n./main.go:3:26: unreachable code\n", ["main.go:3: error unreachable code"]),
    "gofmt -l": ("cmd/main.go\n", [f"cmd/main.go:{UNFORMATTED}"]),
    "golangci-lint": (
        ERRCHECK.format(4) + "1 issues:\n* errcheck: 1\n",
        ["c.go:4: errcheck Error return value of `os.Remove` is not checked"],
    ),
    "clippy": (
        "    Checking p v0.1.0 (/work)\nerror: unused variable: `x`\n --> src/lib.rs:1:34\n  |\n\n"
        "error: could not compile `p` (lib) due to 1 previous error\n"
        "error: could not compile `p` (lib test) due to 1 previous error\n",
        ["src/lib.rs:1: error unused variable: `x`"],
    ),
    "cargo fmt": (
        "Diff in /work/src/lib.rs:1:\n\x1b[31m-fn f(){}\n\x1b(B\x1b[mDiff in /work/src/lib.rs:9:\n",
        [f"src/lib.rs:{UNFORMATTED}"],
    ),
    "shellcheck": (
        "\nIn s.sh line 2:\necho $1 $foo\n     ^-- SC2086 (info): Double quote.\n"
        "        ^--^ SC2154 (warning): foo is not assigned.\n\nFor more information:\n",
        ["s.sh:2: SC2086 Double quote.", "s.sh:2: SC2154 foo is not assigned."],
    ),
    "pre-commit": (
        hook("ruff", RUFF)
        + f"{'none':.<50}(no files to check)Skipped\n"
        + hook("black", "reformatted b.py\n\nAll done!\n1 file reformatted.\n")
        + "All changes made by hooks:\n--- a/b.py\n+++ b/b.py\n",
        ["a.py:1: F401 `os` imported but unused", f"b.py:{UNFORMATTED}"],
    ),
}


@pytest.mark.parametrize("tool", LOGS)
def test_findings_as_each_tool_prints_them(tool):
    log, expected = LOGS[tool]
    assert [str(each) for each in read_findings(log, "/work")] == expected


@pytest.mark.parametrize(
    "rest",
    [
        'Traceback (most recent call last):\n  File "x.py", line 1\nKeyError: 1',
        "sh: 1: mypy: not found",
        "bash: line 1: mypy: command not found",
        "Killed",
        "FAILED tests/test_a.py::test_a - assert 1 == 2",
        "Found 2 errors.",
        "b.py:1:1: F821 Undefined name `x`\nFound 3 errors (2 fixed, 1 remaining).",
        "error: invalid value 'x=1' for '--config <CONFIG_OPTION>'",
        "error: cannot parse: /work/bad.py:1:4",
        "b.py:1: error: Invalid syntax  [syntax]\nFound 1 error in 1 file (errors prevented further checking)",
        "nope.py:0:1: E902 FileNotFoundError: [Errno 2] No such file or directory",
        "nope.py:1:0: F0001: No module named nope.py (fatal)",
        "Oops! Something went wrong! :(",
        "[error] bad.js: SyntaxError: Unexpected token (1:8)",
        "error TS5058: The specified path does not exist: 'nope'.",
        "bad.ts(1,8): error TS1109: Expression expected.",
        "Diagnostics not shown: 10.",
        "# m\nvet: ./b.go:2:23: undefined: y",
        "./b.go:2:28: undefined: y (typecheck)",
        "./b.go:12:1: too many errors",
        "".join(map(ERRCHECK.format, (4, 5, 6))) + "3 issues:",
        "error[E0425]: cannot find value `y`\n --> src/lib.rs:1:1",
        "error: could not compile `p` (lib) due to 4 previous errors",
        hook("our-script", "Something is amiss."),
        clip(RUFF * 9, 100),
    ],
)
def test_an_incomplete_list_is_no_list(rest):
    assert read_findings(RUFF, "/work")
    assert read_findings(f"{RUFF}{rest}\n", "/work") is None


@pytest.mark.parametrize("log", ["", "All checks passed!\n", "The script has failed.\n"])
def test_a_log_without_findings_explains_no_failure(log):
    assert read_findings(log, "/work") is None


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("ruff check --isolated --select F", [("a.py", 8, "F821")]),
        ("ruff check --isolated --select F --output-format concise", [("a.py", 8, "F821")]),
        ("ruff format --isolated --check", []),
        ("mypy --pretty --config-file= a.py", [("a.py", 8, "name-defined")]),
    ],
)
def test_only_the_new_finding_of_a_real_tool_is_new(tmp_path, command, expected):
    def findings(source):
        (tmp_path / "a.py").write_text(source)
        arguments = [sys.executable, "-m", *command.split()]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
        return read_findings(done.stdout + done.stderr, str(tmp_path))

    source = "def f(): pass\ndef f(): pass\nx: int = 'a'\nold\n"
    base, head = findings(source), findings(f"\n\n\n{source}new\n")
    assert [(each.path, each.line, each.rule) for each in new_findings(base, head)] == expected


def test_a_second_finding_of_the_same_kind_is_new():
    old, added = Finding("a.py", 9, "E711", "Use `is`"), Finding("a.py", 2, "E711", "Use `is`")
    assert new_findings([old], [added, old]) == [added]


def test_findings_follow_a_renamed_file():
    old = Finding("a.py", 1, "E501", "Line too long (120 > 100)")
    moved = Finding("b.py", 3, "E501", "Line too long (118 > 100)")
    assert new_findings([old], [moved]) == [moved]
    assert new_findings([old], [moved], {"a.py": "b.py"}) == []


def test_a_new_warning_counts_only_where_warnings_fail_the_check():
    error, warning = Finding("a.js", 1, "eqeqeq", "No"), Finding("a.js", 2, "no-undef", "No", warning=True)
    assert new_findings([error], [error, warning]) == []
    assert new_findings([error], [warning]) == [warning]


FINDINGS = st.builds(
    Finding,
    st.sampled_from(["a.py", "src/b c.py", "é/c.py"]),
    st.integers(1, 30),
    st.sampled_from(["F401", "PLR0913"]),
    st.sampled_from(
        ["`x1` is unused", "`x2` is unused", "Redefinition of `f` from line {}", "See a.py:{}:1"]
    ),
)


@given(st.lists(FINDINGS, min_size=1), st.lists(FINDINGS), st.integers(0, 40), st.randoms())
def test_whatever_moves_only_added_findings_are_new(old, added, shift, random):
    def read(findings, shift):
        moved = [replace(each, line=each.line + shift) for each in findings]
        lines = [f"/work/{f.path}:{f.line}:1: {f.rule} {f.message.format(f.line)}\n" for f in moved]
        random.shuffle(lines)
        summary = f"Found {len(lines)} errors.\n"
        assert read_findings("".join(lines[1:]) + summary, "/work") is None
        return read_findings("".join(lines) + summary, "/work")

    new = new_findings(read(old, 0), read(old + added, shift))
    assert sorted((each.path, each.rule) for each in new) == sorted((each.path, each.rule) for each in added)


@given(st.lists(st.sampled_from([line for log, _ in LOGS.values() for line in log.split("\n")]) | st.text()))
def test_any_log_can_be_read_and_has_nothing_new_against_itself(lines):
    findings = read_findings("\n".join(lines), "/work")
    assert findings is None or (findings and not new_findings(findings, findings))
