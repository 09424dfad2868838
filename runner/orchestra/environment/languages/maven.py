"""Maven projects, of one module or several."""

import re

from orchestra.core.environment import Linter
from orchestra.environment.languages import gradle, jvm
from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.project import Project

_LEVEL = re.compile(
    r"<(?:(?:maven\.compiler\.)?(?:release|source|target|testRelease)|(?:java|jdk)\.version)>\s*((?:1\.)?\d\d?)\s*<"
)
# Surefire fetches its part for JUnit or TestNG only once it has a test class, so `dependency:go-offline` misses it.
_NO_TESTS = "-Dtest='*Test*#none' -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false"
_LINTERS = {
    "spotless-maven-plugin": "spotless:check",
    "maven-checkstyle-plugin": "checkstyle:check",
    "spring-javaformat-maven-plugin": "spring-javaformat:validate",
}


def detect_maven(project: Project) -> Toolchain | None:
    return _toolchain(project, "test") if "pom.xml" in project.paths else None


def _alternatives(project: Project) -> list[Toolchain]:
    if "pom.xml" not in project.paths:
        return []
    # Some modules need the jar of another, which only packaging makes.
    packaged = [_toolchain(project, "package")] if "<modules>" in project.text("pom.xml") else []
    return [*packaged, *filter(None, [gradle.toolchain(project)])]


def _toolchain(project: Project, phase: str) -> Toolchain:
    pom = project.text("pom.xml")
    has_wrapper = len(project.present("mvnw", ".mvn/wrapper/maven-wrapper.properties")) == 2
    maven = "./mvnw -B" if has_wrapper else "mvn -B"
    has_tests = jvm.has_tests(project)
    version, image_reason = jvm.jdk(project, _LEVEL.findall(pom), "pom.xml")
    return Toolchain(
        setup=(f"{maven} -q {phase} {_NO_TESTS}",),
        setup_reason="pom.xml",
        checks=(f"{maven} --offline {phase}",) if has_tests else (),
        checks_reason="pom.xml" if has_tests else "the Maven project has no tests",
        dependency_files=tuple(project.matching(r"(.*/)?pom\.xml|\.mvn/.*|\.java-version")),
        image=f"maven:3-eclipse-temurin-{version}",
        image_reason=image_reason,
        program="mvn",
        # A plug-in fetches its own tools when it first runs.
        linters=tuple(
            Linter(f"{maven} --offline {goal}", (f"{maven} -q --fail-never {goal}",))
            for plugin, goal in _LINTERS.items()
            if plugin in pom
        ),
    )


LANGUAGE = Language(
    name="Maven",
    detect=detect_maven,
    alternatives=_alternatives,
    sources=jvm.SOURCES,
    manifests=r"pom\.xml",
    index="maven",
    index_hosts=("repo.maven.apache.org", "repo1.maven.org"),
    system_packages={
        "mvn": {"apt-get": "maven default-jdk-headless", "apk": "maven openjdk17-jdk", "*": "maven"}
    },
    # The official image points this at root's home, and older wrappers pass it to Maven as an argument.
    variables={"MAVEN_CONFIG": ""},
)
