"""The test runners of the languages other than Python, Node, Go and Rust.

The samples have the shape of what each tool printed, except Swift's, which follow its published logs.
"""

import pytest

from orchestra.proof.commands import names_test_runner, only_lints, with_reporters
from orchestra.proof.paths import is_source, is_test_file
from orchestra.proof.results import OUTSIDE_TESTS, STOPPED_EARLY, gather
from orchestra.proof.runners.runner import ReportRequest
from orchestra.proof.runners.table import RUNNERS
from tests.support.needs import program
from tests.support.proof import Project

BUN = """bun test v1.3.11 (b165350f)

test/a.test.ts:
noise(pass) add > good [0.95ms]
error: expect(received).toBe(expected)

Expected: 3
(fail) add > bad [0.69ms]
(skip) add > later

test/b.test.ts:

# Unhandled error between tests
-------------------------------
error: Cannot find module './gone' from '/work/test/b.test.ts'
-------------------------------

1 tests failed:
(fail) add > bad [0.69ms]
"""
CTEST = """    Start 1: good
1/4 Test #1: good .............................   Passed    0.00 sec
    Start 2: Sums.bad
2/4 Test #2: Sums.bad .........................***Failed    0.00 sec
starting
FAIL: expected 3

    Start 3: gone
3/4 Test #3: gone .............................***Not Run   0.00 sec
    Start 4: off
4/4 Test #4: off ..............................***Not Run (Disabled)   0.00 sec

33% tests passed, 2 tests failed out of 3
"""
SWIFT = """Test Suite 'All tests' started at 2026-01-01 10:00:00.000
Test Case 'SumTests.testGood' started at 2026-01-01 10:00:00.000
Test Case 'SumTests.testGood' passed (0.0 seconds)
/work/Tests/SumTests.swift:9: error: SumTests.testBad : XCTAssertEqual failed
Test Case 'SumTests.testBad' failed (0.001 seconds)
◇ Test run started.
✔ Test adds() passed after 0.001 seconds.
✘ Test adds() recorded an issue at Sums.swift:4:5: Expectation failed: 2 == 3
✘ Test adds() failed after 0.001 seconds with 1 issue.
✘ Test run with 2 tests failed after 0.002 seconds with 1 issue.
"""
PHPUNIT = r"""<testsuites><testsuite name="App\SumTest">
<testcase name="testBad" class="App\SumTest" classname="App.SumTest"><error type="TypeError">App\SumTest::testBad
TypeError: not a number

/work/src/Sum.php:2
/work/tests/SumTest.php:9</error></testcase>
<testcase name="testRisky" class="App\SumTest" classname="App.SumTest">
<error type="PHPUnit\Framework\RiskyTestError">This test did not perform any assertions</error></testcase>
</testsuite></testsuites>"""
TRX = """\ufeff<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
<UnitTestResult testId="1" testName="App.Sums.Good" outcome="Passed" />
<UnitTestResult testId="2" testName="Bad" outcome="Failed">
<Output><ErrorInfo><Message>Values differ\nExpected: 3</Message></ErrorInfo></Output></UnitTestResult>
<UnitTestResult testId="2" testName="Later" outcome="NotExecuted" /></Results><TestDefinitions>
<UnitTest id="1"><TestMethod className="App.Sums" /></UnitTest>
<UnitTest id="2"><TestMethod className="App.Sums" /></UnitTest></TestDefinitions></TestRun>"""


def summary(tests, errors):
    return {
        name: f"{outcome} {errors[name].text}" if name in errors else outcome
        for name, outcome in tests.items()
    }


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (
            BUN,
            {
                "test/a.test.ts::add::good": "passed",
                "test/a.test.ts::add::bad": "failed error: expect(received).toBe(expected)",
                "test/a.test.ts::add::later": "skipped",
                "test/b.test.ts": "unloadable error: Cannot find module './gone' from './test/b.test.ts'",
            },
        ),
        (
            CTEST,
            {
                "good": "passed",
                "Sums.bad": "failed FAIL: expected 3",
                "gone": "failed Not Run",
                "off": "skipped",
            },
        ),
        (
            SWIFT,
            {
                "SumTests::testGood": "passed",
                "SumTests::testBad": "failed XCTAssertEqual failed",
                "adds()": "failed Expectation failed: 2 == 3",
                "adds() [2]": "passed",
            },
        ),
    ],
    ids=["Bun", "CTest", "Swift"],
)
def test_a_log_gives_each_tests_result(log, expected):
    assert summary(*gather(RUNNERS.read_log(log, "/work"))) == expected
    assert not RUNNERS.problem_in(log)


@pytest.mark.parametrize(
    ("name", "report", "expected"),
    [
        (
            "a.xml",
            PHPUNIT,
            {"App.SumTest::testBad": "failed TypeError: not a number", "App.SumTest::testRisky": "passed"},
        ),
        (
            "a.results/b.trx",
            TRX,
            {
                "App.Sums::Good": "passed",
                "App.Sums::Bad": "failed Values differ",
                "App.Sums::Later": "skipped",
            },
        ),
        ("a.results/1/b.coverage", "not a report", {}),
    ],
    ids=["PHPUnit", "TRX", "an attachment"],
)
def test_a_report_gives_each_tests_result(name, report, expected):
    assert summary(*gather(RUNNERS.read_report(name, report.encode(), "/work"))) == expected


@pytest.mark.parametrize(
    ("log", "problem"),
    [
        (CTEST.replace("/4 Test", "/5 Test"), STOPPED_EARLY),
        (".F\n\nTime: 00:00.004", STOPPED_EARLY),
        (".F          2 / 2 (100%)\n\nTime: 00:00.004", ""),
        ("[INFO] web ................ SKIPPED", STOPPED_EARLY),
        ("[ERROR] Failed to execute goal org.apache.maven.plugins:maven-surefire-plugin:3.2.5:test", ""),
        ("[ERROR] Failed to execute goal org.jacoco:jacoco-maven-plugin:0.8.12:check", OUTSIDE_TESTS),
        ("Execution failed for task ':test'.\n> There were failing tests. See", ""),
        ("Execution failed for task ':detekt'.\n> Analysis failed", OUTSIDE_TESTS),
        ("./a_test.ts (uncaught error)", OUTSIDE_TESTS),
    ],
)
def test_a_failing_test_does_not_hide_what_else_went_wrong(log, problem):
    assert RUNNERS.problem_in(log) == problem


@pytest.mark.parametrize(
    ("command", "rewritten"),
    [
        ("./mvnw -B test", "./mvnw --fail-at-end -B test"),
        ("mvn -fn verify", "mvn -fn verify"),
        ("./gradlew :app:test --fail-fast", "./gradlew --continue :app:test"),
        ("vendor/bin/phpunit --stop-on-failure", "vendor/bin/phpunit --log-junit /h/reports/step-0.xml"),
        (
            "composer exec phpunit -- tests",
            "composer exec phpunit -- --log-junit /h/reports/step-0.xml tests",
        ),
        ("composer exec phpunit", "composer exec phpunit"),
        ("deno test --junit-path=a.xml", "deno test --junit-path=a.xml"),
        ("elixir -S mix test", "elixir -S mix test"),
        ("mix test.all", "mix test.all"),
    ],
)
def test_options_are_added_only_where_they_fit(command, rewritten):
    assert with_reporters(command, ReportRequest("/h")).endswith(f"; {rewritten}")


@pytest.mark.parametrize(
    "command", ["mvn spotless:check", "./gradlew ktlintCheck", "vendor/bin/phpstan", "mix credo"]
)
def test_a_build_tool_that_lints_runs_no_tests(command):
    assert only_lints(command)
    assert not names_test_runner(command)


def test_test_files_are_told_from_source():
    tests = ["Tests/AppTests/Help.swift", "App.UnitTests/Help.cs", "src/jvmTest/Help.kt", "phpunit.xml.dist"]
    assert all(map(is_test_file, tests))
    assert all(map(is_source, ["Sources/App/Latest.swift", "App.Core/Help.cs", "src/jvmMain/Help.kt"]))


MINITEST = """require "minitest/autorun"
describe("sums") { it("good") {}; it("bad") { raise "no" }; it("later") { skip } }
"""
RSPEC = """RSpec.describe("sums") { it("good") {}; it("bad") { raise "no" }; xit("later") {} }"""
EXUNIT = """defmodule Sums do
  use ExUnit.Case
  test "good", do: :ok
  test "bad", do: raise("no")
  @tag :skip
  test "later", do: :ok
end
"""
MIX = {
    "mix.exs": 'defmodule M do\n  use Mix.Project\n  def project, do: [app: :m, version: "0.1.0"]\nend\n',
    "test/test_helper.exs": "ExUnit.start()",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "command", "prefix"),
    [
        ({"a.rb": MINITEST}, "ruby a.rb", "sums::"),
        ({"spec/a_spec.rb": RSPEC}, "rspec --fail-fast", "spec/a_spec.rb::sums "),
        ({**MIX, "test/a_test.exs": EXUNIT}, "mix test", "Sums::test "),
    ],
    ids=["Minitest", "RSpec", "ExUnit"],
)
async def test_a_hook_records_each_test(tmp_path, files, command, prefix):
    program(command.split()[0])
    [run] = await Project(tmp_path, files).run(command)
    assert run.tests == {f"{prefix}good": "passed", f"{prefix}bad": "failed", f"{prefix}later": "skipped"}
    assert run.error(f"{prefix}bad").text.endswith(" no")
    assert not run.problem
