"""Maven and Gradle, which write JUnit XML in their build folders without being asked.

A run without tests does not fail, since `mvn package` or `gradle build` may be meant only to compile.
"""

from orchestra.proof.results import OUTSIDE_TESTS, STOPPED_EARLY
from orchestra.proof.runners.runner import TestRunner

_DOES_NOT_COMPILE = "some code does not compile"

MAVEN = TestRunner(
    language="Java",
    command=r"mvnw?(?=(?: \S+)* (?:test|verify|package|install)(?: |$))(?!.* -D ?(?:skipTests|maven\.test\.skip)\b)",
    options="--fail-at-end",
    no_options_with=r" (?:-f[afn]e?|--fail-\S+)(?: |$)",
    family=r"[^[(]*::[^[(]*(?=\()",
    problems={
        # A module is skipped when the tests of one that it needs fail.
        r"^\[INFO\] .* \.* ?SKIPPED$": STOPPED_EARLY,
        r"^\[ERROR\] .*The forked VM terminated without properly saying goodbye": STOPPED_EARLY,
        r"^\[ERROR\] COMPILATION ERROR": _DOES_NOT_COMPILE,
        r"^\[ERROR\] Failed to execute goal (?!\S*:maven-(?:surefire|failsafe)-plugin:)": OUTSIDE_TESTS,
    },
)
GRADLE = TestRunner(
    language="Java",
    command=r"gradlew?(?=(?: \S+)* (?<!-x )(?:\S*:)?(?:test|\w+Test|check|build)(?: |$))(?!.* -x test(?: |$))",
    options="--continue",
    replace_options={r" --fail-fast(?= |$)": ""},
    problems={
        r"Process 'Gradle Test Executor \d+' finished with non-zero exit value": STOPPED_EARLY,
        r"^Execution failed for task '\S*:compile\w*'": _DOES_NOT_COMPILE,
        r"^Execution failed for task .*\n(?!> There were failing tests)": OUTSIDE_TESTS,
    },
)
