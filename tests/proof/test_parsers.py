import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.proof.results import gather
from orchestra.proof.runners.table import RUNNERS

JUNIT = """<?xml version="1.0" encoding="{}"?>
<testsuites><testsuite><testsuite>
  <testcase classname="a.B" name="é"/>
  <testcase name="c"><error message="boom"/></testcase>
  <testcase name="d"><skipped/></testcase>
  <testcase name="e"><failure message="AttributeError: gone"/></testcase>
</testsuite></testsuite></testsuites>
"""


@pytest.mark.parametrize(
    ("declared", "codec"), [("UTF-8", "utf-8-sig"), ("UTF-16", "utf-16"), ("ISO-8859-1", "latin-1")]
)
def test_junit_as_tools_write_it(declared, codec):
    data = JUNIT.format(declared).replace("\n", "\r\n").encode(codec)
    expected = {"a.B::é": "passed", "c": "failed", "d": "skipped", "e": "outdated"}
    assert gather(RUNNERS.read_report("REPORT.XML", data, "/work"))[0] == expected


@pytest.mark.parametrize(
    ("attributes", "children", "outcome"),
    [
        ('status="run" result="completed"', "", "passed"),
        ('status="notrun" result="suppressed"', "", "skipped"),
        ('status="run" result="skipped"', "", "skipped"),
        ('status="disabled"', "<system-out>Disabled</system-out>", "skipped"),
        ('status="Not Run"', "", "skipped"),
        ('status="untested"', "", "skipped"),
        ('status="fail"', "", "failed"),
        ('status="disabled"', "<failure/>", "failed"),
        ('status="notrun"', '<skipped message="SKIP_RETURN_CODE=4"/>', "skipped"),
        ('status="notrun"', '<skipped message="Unable to find executable"/>', "failed"),
        ("", "<flakyFailure/>", "passed"),
        ("", "<failure/><rerunFailure/>", "failed"),
        ("", "<skipped/><error/>", "failed"),
    ],
)
def test_a_test_that_did_not_run_has_not_passed(attributes, children, outcome):
    report = f'<testsuite><testcase name="a" {attributes}>{children}</testcase></testsuite>'
    assert gather(RUNNERS.read_report("report.xml", report.encode(), "/work"))[0] == {"a": outcome}


def test_a_suites_own_failure_counts_and_namesakes_in_two_suites_stay_apart():
    report = b"""<testsuites errors="2">
      <testsuite name="a" failures="1"><testcase name="works"><failure/></testcase></testsuite>
      <testsuite name="b"><testcase name="works"/><error message="no database"/></testsuite>
      <testsuite name="c" tests="0" errors="1"/>
      <testsuite name="d" tests="0" errors="0"/>
    </testsuites>"""
    expected = {"works": "failed", "b::works": "passed", "b": "unloadable", "c": "unloadable"}
    assert gather(RUNNERS.read_report("report.xml", report, "/work"))[0] == expected


def test_cargo_results_that_a_tests_own_output_interrupts():
    log = """     Running tests/api.rs (target/debug/deps/api-0a1b)
test loud ... hello
    indented
ok
test garbled ... no line breakFAILED

failures:

failures:
    garbled

test result: FAILED. 1 passed; 1 failed; 0 ignored
"""
    assert gather(RUNNERS.read_log(log, "/work"))[0] == {"api::loud": "passed", "api::garbled": "failed"}


def test_nodes_default_report_from_version_23():
    log = """▶ sums
  ✖ same (3.2ms)
  ⚠ soon (0.1ms) # TODO
✖ sums (18.2ms)
▶ parent
  ✔ same (0.7ms)
✖ parent (1.5ms)
\N{INFORMATION SOURCE} duration_ms 719.4

✖ failing tests:

test at a.js:4:3
✖ same (3.2ms)
  Error: one

test at a.js:10:1
✖ parent (1.5ms)
  Error: two
"""
    tests, errors = gather(RUNNERS.read_log(log, "/work"))
    assert tests == {
        "sums::same": "failed",
        "sums::soon": "skipped",
        "parent::same": "passed",
        "parent": "failed",
    }
    assert [error.text for error in errors.values()] == ["Error: one", "Error: two"]


def test_a_documentation_test_keeps_its_name_when_it_moves():
    log = "   Doc-tests calc\n\nrunning 1 test\ntest src/lib.rs - add (line {}) ... ok\n"
    assert (
        RUNNERS.read_log(log.format(3), "/work")
        == RUNNERS.read_log(log.format(9), "/work")
        == [("calc::src/lib.rs - add", "passed", None)]
    )


KEYS = st.sampled_from(["testResults", "assertionResults", "name", "status", "title", "ancestorTitles"])
VALUES = st.recursive(
    st.none() | st.integers() | KEYS,
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


@given(st.sampled_from(["a.xml", "a.json", "a.jsonl"]), st.binary() | VALUES.map(json.dumps).map(str.encode))
def test_any_file_is_read_or_refused(name, data):
    with suppress(ValueError):
        assert all(isinstance(test, str) for test, *_ in RUNNERS.read_report(name, data, "/work"))
