"""Gradle projects, in Java, Kotlin or another language of the JVM."""

import re

from orchestra.core.environment import Linter
from orchestra.environment.languages import jvm
from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.project import Project

_MANIFESTS = ("settings.gradle.kts", "settings.gradle", "build.gradle.kts", "build.gradle")
_WRAPPER = "gradle/wrapper/gradle-wrapper.properties"
_LEVEL = re.compile(r"(?:JavaLanguageVersion\.of\(|jvmToolchain\(|JavaVersion\.VERSION_(?:1_)?)(\d\d?)\b")
_NEWEST_JDK = (((9, 1), 25), ((8, 5), 21), ((7, 3), 17), ((5, 0), 11), ((0, 0), 8))
_LINTERS = {
    "spotless": "spotlessCheck",
    "ktlint": "ktlintCheck",
    "detekt": "detekt",
    "checkstyle": "checkstyleMain",
}
_MAX_SCRIPTS = 30
# Gradle has no command that fetches what tests need at run time, other than a test task.
_INIT_SCRIPT = """\
def onlyFetch = gradle.startParameter.projectProperties.containsKey('orchestra.onlyFetch')
allprojects {
    def tests = tasks.withType(Test)
    def configure = { test ->
        // A task that is up to date, or comes from the cache, writes no report.
        test.outputs.upToDateWhen { false }
        test.outputs.cacheIf { false }
        if (onlyFetch) {
            test.filter.includeTestsMatching('*.orchestraRunsNoTest')
            test.filter.failOnNoMatchingTests = false
        }
    }
    tests.respondsTo('configureEach') ? tests.configureEach(configure) : tests.all(configure)
}
"""


def detect_gradle(project: Project) -> Toolchain | None:
    """Where a project can be built with both, Maven comes first and offers Gradle as its alternative."""
    return None if "pom.xml" in project.paths else toolchain(project)


def toolchain(project: Project) -> Toolchain | None:
    if not (manifests := project.present(*_MANIFESTS)):
        return None
    scripts = project.matching(r".*\.gradle(\.kts)?")
    nearest = sorted(scripts, key=lambda path: path.count("/"))[:_MAX_SCRIPTS]
    text = "\n".join(map(project.text, nearest))
    has_wrapper = len(project.present("gradlew", _WRAPPER)) == 2
    gradle = "./gradlew" if has_wrapper else "gradle"
    pin = re.search(r"gradle-(\d{1,3})\.(\d{1,3})", project.text(_WRAPPER))
    newest = next(jdk for since, jdk in _NEWEST_JDK if not pin or (int(pin[1]), int(pin[2])) >= since)
    has_tests = jvm.has_tests(project)
    version, image_reason = jvm.jdk(project, _LEVEL.findall(text), "the Gradle build", newest)
    # Kotlin Multiplatform has a test task for each target, and none that is called `test`.
    task = "jvmTest" if project.matching(r"(.*/)?src/(common|jvm)Test/.*") else "test"
    return Toolchain(
        setup=(f"{gradle} {task} -Porchestra.onlyFetch",),
        setup_reason=manifests[0],
        checks=(f"{gradle} --offline {task}",) if has_tests else (),
        checks_reason=manifests[0] if has_tests else "the Gradle project has no tests",
        dependency_files=(
            *scripts,
            *project.matching(r"(.*/)?(gradle(-wrapper)?\.properties|[^/]*\.(versions\.toml|lockfile))"),
        ),
        image=f"eclipse-temurin:{version}-jdk" if has_wrapper else f"gradle:jdk{version}",
        image_reason=image_reason,
        program="javac" if has_wrapper else "gradle",
        # A plug-in fetches its own tools when it first runs.
        linters=tuple(
            Linter(f"{gradle} --offline {lint}", (f"{gradle} --continue {lint} || true",))
            for plugin, lint in _LINTERS.items()
            if plugin in text
        ),
    )


LANGUAGE = Language(
    name="Gradle",
    detect=detect_gradle,
    sources=r".*\.gradle(\.kts)?",
    manifests=r"(settings|build)\.gradle(\.kts)?",
    index="gradle",
    index_hosts=("plugins.gradle.org", "plugins-artifacts.gradle.org"),
    other_indexes=("maven",),
    system_packages={
        "javac": {"apt-get": "default-jdk-headless", "apk": "openjdk17-jdk", "*": "java-devel"},
        "gradle": {"apt-get": "gradle default-jdk-headless"},
    },
    home_files={".gradle/init.d/orchestra.gradle": _INIT_SCRIPT},
    variables={"GRADLE_USER_HOME": "~/.gradle"},
)
