"""What the rules make of projects in the languages other than Python and Rust."""

import json
import re
import shutil
import ssl
import subprocess
from pathlib import Path

import certifi
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.environment.detect import detect, recipes
from orchestra.environment.image import _layer_script
from orchestra.environment.languages import jvm, php
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.network import HostNetwork
from orchestra.environment.project import Project
from orchestra.environment.registries import read_host_settings
from orchestra.proof.commands import may_run_tests, only_lints
from orchestra_sandbox.launch import PROXY_PORT
from orchestra_sandbox.spec import ISOLATED_PATHS
from tests.environment.kit import Tree
from tests.support.needs import program


def package(test=None, scripts=(), **more):
    return json.dumps({"scripts": dict(scripts) | ({"test": test} if test else {}), **more})


JAVA = {"src/test/java/AppTest.java": ""}
GRADLE = {"build.gradle": "", "gradlew": "", **JAVA}
WRAPPER = "gradle/wrapper/gradle-wrapper.properties"
PHP = {"composer.json": '{"require": {"php": "^7.4"}}', "phpunit.xml.dist": ""}
ELIXIR = {"mix.exs": 'elixir: "~> 1.15.0"', "test/app_test.exs": ""}
CMAKE = "project(app C)\nenable_testing()\n"
CTEST = "cmake --build build --parallel 4 && ctest --test-dir build"
EXTENSION = {"CMakeLists.txt": "project(app)\npybind11_add_module(app app.cpp)\n", "app.cpp": ""}
# The files of each, with its image and its checks.
PROJECTS = {
    "Maven": (
        {"pom.xml": "<release>21</release>", **JAVA},
        "maven:3-eclipse-temurin-21",
        ["mvn -B --offline test"],
    ),
    "Maven's wrapper, and Java too old for JDK 17": (
        {"pom.xml": "<source>1.6</source>", "mvnw": "", ".mvn/wrapper/maven-wrapper.properties": "", **JAVA},
        "maven:3-eclipse-temurin-8",
        ["./mvnw -B --offline test"],
    ),
    "Maven without tests": ({"pom.xml": "", "src/main/App.java": ""}, "maven:3-eclipse-temurin-17", []),
    "Gradle too old for JDK 17": (
        {**GRADLE, WRAPPER: "distributionUrl=gradle-6.9-bin.zip"},
        "eclipse-temurin:11-jdk",
        ["./gradlew --offline test"],
    ),
    "Gradle without its wrapper's settings": (
        {**GRADLE, ".java-version": "temurin-21.0.2"},
        "gradle:jdk21",
        ["gradle --offline test"],
    ),
    "RSpec": (
        {"Gemfile": "", ".ruby-version": "ruby-3.2.2\r\n", "spec/app_spec.rb": ""},
        "ruby:3.2.2",
        ["bundle exec rspec"],
    ),
    "Minitest": (
        {"Gemfile": 'ruby "~> 3.3.1"', "Rakefile": "Rake::TestTask.new do", "test/test_app.rb": ""},
        "ruby:3.3",
        ["bundle exec rake test"],
    ),
    "a Gemfile for a website": ({"Gemfile": 'gem "jekyll"'}, None, []),
    "PHP before JavaScript": (
        {**PHP, "package.json": package("jest")},
        "php:7.4-cli",
        ["vendor/bin/phpunit", "npm test"],
    ),
    "Pest": ({"composer.json": '{"require-dev": {"pestphp/pest": "*"}}'}, "php:8.3-cli", ["vendor/bin/pest"]),
    "Elixir before JavaScript": (
        {**ELIXIR, "package.json": package("jest")},
        "elixir:1.15",
        ["mix test", "npm test"],
    ),
    ".NET with several targets": (
        {"App.sln": "", "App.Tests/App.Tests.csproj": "<TargetFrameworks>net48;net9.0</TargetFrameworks>"},
        "mcr.microsoft.com/dotnet/sdk:9.0",
        ["dotnet test --no-restore --framework net9.0"],
    ),
    ".NET with several solutions": (
        {
            **dict.fromkeys(["My App.sln", "My App.Samples.sln", "test/T.csproj"], ""),
            "global.json": '{"sdk": {"version": "10.0.100"}} // pinned',
        },
        "mcr.microsoft.com/dotnet/sdk:10.0",
        ["dotnet test './My App.sln' --no-restore"],
    ),
    "CMake": ({"CMakeLists.txt": CMAKE}, None, [CTEST]),
    "Swift that also builds with CMake": (
        {
            "Package.swift": "// swift-tools-version:6.2\n.testTarget(",
            "Sources/A.swift": "",
            "CMakeLists.txt": CMAKE,
        },
        "swift:6.2",
        ["swift test"],
    ),
    "Bun": ({"package.json": package("bun test"), "bun.lock": ""}, "oven/bun:1", ["bun test"]),
    "Bun with another runner": (
        {"package.json": package("vitest", packageManager="bun@1.2.3"), "bun.lockb": ""},
        "oven/bun:1.2.3",
        ["bun run test"],
    ),
    "Deno": (
        {"deno.jsonc": '{"tasks": {"test": "deno test -A"}} // tasks'},
        "denoland/deno:latest",
        ["deno test -A"],
    ),
    "Node that is published on JSR": (
        {"deno.json": "{}", "package.json": package("jest")},
        "node:22",
        ["npm test"],
    ),
}


@pytest.fixture(autouse=True)
def no_base_image(monkeypatch):
    monkeypatch.delenv("ORCHESTRA_BASE_IMAGE", raising=False)


@pytest.mark.parametrize(("files", "image", "checks"), PROJECTS.values(), ids=PROJECTS)
def test_a_project_gets_its_image_and_checks(files, image, checks):
    found = detect(Tree(files))
    assert (found.image, list(found.checks)) == (image, checks)
    assert all(map(may_run_tests, checks))


def test_cmake_switches_on_the_ordinary_tests_only():
    options = 'option(APP_BUILD_TESTS "" OFF)\noption(APP_FUZZ_TESTS "" OFF)\noption(LATEST "" OFF)\n'
    found = detect(Tree({"CMakeLists.txt": CMAKE + options}))
    assert found.setup == ("cmake -S . -B build -DAPP_BUILD_TESTS=ON",)


@pytest.mark.parametrize("manifest", ["pyproject.toml", "Cargo.toml"])
def test_cmake_that_only_builds_an_extension_is_no_project(manifest):
    assert "cmake" not in detect(Tree({**EXTENSION, manifest: ""})).programs
    assert "cmake" in detect(Tree({"CMakeLists.txt": "project(app)"})).programs


def test_gradle_is_tried_after_maven_where_both_build():
    checks = [recipe.checks for recipe in recipes(Tree({"pom.xml": "", **GRADLE}))]
    assert checks == [("mvn -B --offline test",), ("gradle --offline test",)]


TOOLS = dict.fromkeys(["eslint", "typescript", "prettier"], "*")
SETTINGS = dict.fromkeys(["eslint.config.js", "tsconfig.json", ".prettierrc"], "")
LINTERS = {
    "installed and set up": (
        {"package.json": package("jest", devDependencies=TOOLS), **SETTINGS},
        ["npx eslint .", "npx tsc --noEmit"],
        {"npx prettier --write"},
    ),
    "only installed": ({"package.json": package("jest", devDependencies=TOOLS)}, [], set()),
    "not installed": ({"package.json": package("jest"), **SETTINGS}, [], set()),
    "scripts, unless they change files": (
        {"package.json": package("jest", {"lint": "eslint --fix .", "test:types": "tsc"})},
        ["npm run test:types"],
        set(),
    ),
    "Go": ({"go.mod": ""}, ["go vet ./..."], {"gofmt -w"}),
    "Elixir": ({**ELIXIR, ".formatter.exs": ""}, ["mix format --check-formatted"], {"mix format"}),
    "PHP": (
        {"composer.json": '{"require-dev": {"laravel/pint": "*", "vimeo/psalm": "*"}}', "phpunit.xml": ""},
        ["vendor/bin/pint --test"],
        {"vendor/bin/pint"},
    ),
}


@pytest.mark.parametrize(("files", "commands", "formatters"), LINTERS.values(), ids=LINTERS)
def test_only_the_projects_own_linters_are_used(files, commands, formatters):
    linters = detect(Tree(files)).linters
    assert [linter.command for linter in linters if linter.command] == commands
    assert {command for linter in linters for command in linter.formats.values()} == formatters
    assert all(map(only_lints, commands))


@pytest.mark.parametrize(
    ("constraint", "allowed"),
    [
        (">=8.1", "8.1 8.3 8.4"),
        ("^7.4 || ^8.3", "7.4 8.3 8.4"),
        ("~8.1.0|~8.4.0", "8.1 8.4"),
        ("~8.3", "8.3 8.4"),
        ("8.1.*", "8.1"),
        (">=7.4 <8.3", "7.4 8.1"),
        ("8.1 - 8.3", "8.1 8.3"),
    ],
)
def test_composers_constraints(constraint, allowed):
    versions = [(7, 4), (8, 1), (8, 3), (8, 4)]
    assert " ".join(f"{a}.{b}" for a, b in versions if php.allows(constraint, (a, b))) == allowed


FILE_NAMES = sorted({name for files, *_ in PROJECTS.values() for name in files} | {".tool-versions"})
CONTENTS = st.sampled_from([text for files, *_ in PROJECTS.values() for text in files.values()]) | st.text()


@settings(max_examples=60, derandomize=True)
@given(st.dictionaries(st.sampled_from(FILE_NAMES), CONTENTS, max_size=12))
def test_any_files_give_a_plain_image_name(files):
    for language in LANGUAGES:
        found = language.detect(Project(Tree(files)))
        assert not (found and found.image) or re.fullmatch(r"[a-z./-]+:[\w.-]+", found.image)


def test_java_is_told_of_the_proxy_only_where_its_port_is_known():
    host = HostNetwork(read_host_settings(), b"")
    assert f"-Dhttps.proxyPort={PROXY_PORT} " in host.variables(ISOLATED_PATHS.home)["GRADLE_OPTS"]
    assert "proxyPort" not in host.variables("/elsewhere")["MAVEN_OPTS"]


def test_bun_may_reach_the_hosts_of_npm():
    host = HostNetwork(read_host_settings(), b"")
    assert host.index_hosts(["bun"]) == host.index_hosts(["npm"]) != set()


@pytest.mark.slow
def test_java_reads_the_trust_store(tmp_path):
    program("keytool")
    bundle = Path(certifi.where()).read_bytes()
    (tmp_path / "store").write_bytes(jvm.trust_store(bundle))
    command = ["keytool", "-list", "-rfc", "-keystore", tmp_path / "store", "-storepass", "changeit"]
    listed = subprocess.run(command, capture_output=True, check=True).stdout

    def certificates(text):
        blocks = re.findall(r"-----BEGIN.*?END CERTIFICATE-----", text.decode(), re.S)
        return set(map(ssl.PEM_cert_to_DER_cert, blocks))

    assert certificates(listed) == certificates(bundle) != set()


@pytest.mark.parametrize(
    ("present", "calls"),
    [
        ([], ["apk add --no-cache nodejs npm", "npm install"]),
        (["npm"], ["npm install"]),
        (["bun"], []),
    ],
)
def test_an_installer_runs_only_for_a_missing_program(tmp_path, present, calls):
    folder, spare = tmp_path / "bin", tmp_path / "spare"
    scripts = {
        "apk": f'echo apk "$@"; /bin/cp {spare}/npm {folder}',
        "npm": f"echo npm $1; /bin/cp {spare}/bun {folder}",
        "bun": "",
        "rm": "",
    }
    for place, names in ((spare, scripts), (folder, ["apk", "rm", *present])):
        place.mkdir()
        for name in names:
            (place / name).write_text(f"#!/bin/sh\n{scripts[name]}\n")
            (place / name).chmod(0o755)
    command = ["/bin/sh", "-c", _layer_script(["bun"]), "layer.sh", "install", "bun", ""]
    done = subprocess.run(command, env={"PATH": str(folder)}, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == calls


@pytest.mark.parametrize(("toolchain", "exit_code"), [("swift", 0), ("dotnet", 0), ("mix", 1)])
def test_a_toolchain_that_some_systems_lack_does_not_cost_the_image(tmp_path, toolchain, exit_code):
    for name, script in {
        "apt-get": 'case "$*" in *install*) exit 100 ;; esac',
        "apt-cache": "exit 100",
        "rm": "",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "tr").symlink_to(shutil.which("tr"))
    command = ["/bin/sh", "-c", _layer_script([toolchain]), "layer.sh", "install", toolchain, ""]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, "it is left out" in done.stdout) == (exit_code, exit_code == 0)
