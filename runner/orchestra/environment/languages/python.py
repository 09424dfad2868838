"""Python projects: uv, Poetry or pip; pytest, Django or unittest."""

import configparser
import re
import shlex
from collections.abc import Iterable
from typing import Any

from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.languages.python_version import python_image
from orchestra.environment.project import Project, string, table

_TEST_NAME = re.compile(r"(unit[-_]?)?test(s|ing)?", re.I)
_DEV_NAME = re.compile(r"dev(el(op(ment)?)?)?", re.I)
_REQUIREMENTS = r"((tests?/)?[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt"
_MANIFESTS = (
    r"(.*/)?(pyproject\.toml|setup\.py|setup\.cfg)|uv\.(lock|toml)|poetry\.(lock|toml)|Pipfile(\.lock)?"
)
_TEST_FILE = r"(.*/)?(test_[^/]*|[^/]*_test|tests?)\.py"
_SAMPLED_TEST_FILES = 20


def detect_python(project: Project) -> Toolchain | None:
    requirements = project.matching(_REQUIREMENTS)
    manifests = project.present("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "manage.py")
    tests = project.matching(_TEST_FILE)
    has_other_language = project.present("package.json", "go.mod", "Cargo.toml")
    if not (manifests or requirements or (tests and not has_other_language)):
        return None
    pyproject = project.toml("pyproject.toml")
    checks, checks_reason = _checks(project, pyproject, tests, requirements)
    needs_pytest = any("pytest" in check for check in checks)
    setup, setup_reason = _setup(project, pyproject, requirements, needs_pytest)
    if has_other_language and not (setup or checks):
        return None
    image, image_reason = python_image(project, pyproject)
    watched = [*project.matching(_MANIFESTS), *requirements, *project.matching(r"constraints[\w.-]*\.txt")]
    watched += project.present(".python-version") + project.matching(r"requirements/[\w.-]+\.in")
    return Toolchain(tuple(setup), setup_reason, checks, checks_reason, tuple(watched), image, image_reason)


def _setup(
    project: Project, pyproject: dict[str, Any], requirements: list[str], needs_pytest: bool
) -> tuple[list[str], str]:
    if "uv.lock" in project.paths:
        commands, declared = _uv(pyproject)
        reason = "uv.lock"
    elif "poetry.lock" in project.paths or table(pyproject, "tool", "poetry"):
        commands, declared = _poetry(project, pyproject)
        reason = "poetry.lock" if "poetry.lock" in project.paths else "[tool.poetry] in pyproject.toml"
    elif "Pipfile" in project.paths and not requirements:
        commands = ["pipenv sync --dev" if "Pipfile.lock" in project.paths else "pipenv install --dev"]
        declared, reason = project.text("Pipfile"), "Pipfile"
    else:
        commands, declared, reason = _pip(project, pyproject, requirements)
    if needs_pytest and not re.search(r"pytest(?!-runner)", declared):
        # An image that has pytest already then needs no network.
        commands.append("python -c 'import pytest' 2>/dev/null || pip install pytest")
        reason = ", ".join(filter(None, [reason, "tests that need pytest"]))
    return commands, reason or "no Python dependencies are declared"


def _for_tests(options: dict[str, Any]) -> list[str]:
    """Return the extras or groups that hold what the tests need: by name, else by content, else `dev`."""
    with_pytest = [name for name, content in options.items() if "pytest" in str(content)]
    development = [name for name in options if _DEV_NAME.fullmatch(name)]
    return (
        [name for name in options if _TEST_NAME.fullmatch(name)]
        or [name for name in development if name in with_pytest]
        or with_pytest[:1]
        or development
    )


def _flags(flag: str, names: Iterable[str]) -> str:
    return "".join(f" {flag} {shlex.quote(name)}" for name in names)


def _group(groups: dict[str, Any], name: str) -> list[str]:
    """Return a dependency group's requirements, with those of the groups that it includes."""
    requirements, names = [], [name]
    for group in names:
        for entry in groups[group] if isinstance(groups.get(group), list) else ():
            if isinstance(entry, str):
                requirements.append(entry)
            elif (included := string(entry, "include-group")) and included not in names:
                names.append(included)
    return requirements


def _uv(pyproject: dict[str, Any]) -> tuple[list[str], str]:
    groups, extras = (
        table(pyproject, "dependency-groups"),
        table(pyproject, "project", "optional-dependencies"),
    )
    settings = table(pyproject, "tool", "uv")
    chosen_groups, chosen_extras = _for_tests(groups), _for_tests(extras)
    # Without --frozen, uv rewrites the lock file whenever the host uses a mirror.
    command = "uv sync --frozen" + (" --all-packages" if "workspace" in settings else "")
    command += _flags("--group", (name for name in chosen_groups if name != "dev"))
    command += _flags("--extra", chosen_extras)
    declared = [_group(groups, name) for name in chosen_groups] + [extras[name] for name in chosen_extras]
    return [command], f"{declared} {settings.get('dev-dependencies')}"


def _poetry(project: Project, pyproject: dict[str, Any]) -> tuple[list[str], str]:
    settings = table(pyproject, "tool", "poetry")
    groups = table(settings, "group")
    optional = [name for name in _for_tests(groups) if table(groups, name).get("optional")]
    extras = table(pyproject, "project", "optional-dependencies") or table(settings, "extras")
    command = "poetry install" + _flags("--with", optional) + _flags("--extras", _for_tests(extras))
    if not _has_poetry_package(project, pyproject):
        command += " --no-root"
    return [
        command
    ], f"{groups} {extras} {settings.get('dev-dependencies')} {pyproject.get('dependency-groups')}"


def _has_poetry_package(project: Project, pyproject: dict[str, Any]) -> bool:
    """Return whether there is a package to install. Poetry fails if it is told to install one that is absent."""
    name = string(pyproject, "project", "name") or string(pyproject, "tool", "poetry", "name")
    module = re.escape(re.sub(r"[-.]", "_", name))
    listed = "packages" in table(pyproject, "tool", "poetry")
    return listed or bool(project.matching(rf"(?i)(src/)?{module}(/.*)?\.py"))


def _pip(project: Project, pyproject: dict[str, Any], requirements: list[str]) -> tuple[list[str], str, str]:
    sources = project.present("setup.py")
    if "project" in pyproject or "build-system" in pyproject or "pyproject.toml" in project.unreadable:
        sources = ["pyproject.toml"]
    extras = table(pyproject, "project", "optional-dependencies") or _legacy_extras(project)
    chosen_extras = _for_tests(extras) if sources else []
    groups = table(pyproject, "dependency-groups")
    # Spelled out, because `--group` needs a newer pip than most images have.
    grouped = [requirement for name in _for_tests(groups) for requirement in _group(groups, name)]
    files = _requirement_files(project, requirements, with_development=not (chosen_extras or grouped))
    target = f".[{','.join(chosen_extras)}]" if chosen_extras else "."
    arguments = [word for file in files for word in ("-r", file)]
    if sources and _is_application(project, pyproject):
        grouped = _group(table(pyproject, "project"), "dependencies") + grouped
        grouped += [requirement for name in chosen_extras for requirement in _group(extras, name)]
    elif sources:
        arguments += ["-e", target]
    arguments += grouped
    declared = f"{[extras[name] for name in chosen_extras]} {grouped} {[project.text(f) for f in files]}"
    commands = [f"pip install {shlex.join(arguments)}"] if arguments else []
    return commands, declared, ", ".join(sources + files)


def _is_application(project: Project, pyproject: dict[str, Any]) -> bool:
    """Return whether the project lists its dependencies but has no settings for being built."""
    builds = "build-system" in pyproject or table(pyproject, "tool", "setuptools")
    is_package = project.present("setup.py", "setup.cfg") or project.matching(r"src/.*\.py")
    settings = table(pyproject, "project")
    return bool(settings) and not (builds or is_package or "dynamic" in settings or "scripts" in settings)


def _legacy_extras(project: Project) -> dict[str, Any]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(project.text("setup.cfg"))
        return dict(parser["options.extras_require"])
    except (configparser.Error, KeyError):
        # setup.py is a program, and only the sandbox may run it; pip just warns of a wrong guess.
        script = project.text("setup.py")
        names = r"""\b(test|tests|testing|dev)(?:["']\s*(?::|\]\s*=)|=)\s*(\[[^\]]{0,2000}\]|\w*)"""
        return dict(re.findall(names, script)) if "extras_require" in script else {}


def _requirement_files(project: Project, files: list[str], *, with_development: bool) -> list[str]:
    purposes = {re.sub(r"[-_./]*requirements[-_./]*", "", file.removesuffix(".txt")): file for file in files}
    main = [purposes[name] for name in ("", "base", "common") if name in purposes][:1]
    others = {name: project.text(file) for name, file in purposes.items() if file not in main}
    chosen = [name for name in _for_tests(others) if with_development or _TEST_NAME.fullmatch(name)]
    return main + [purposes[name] for name in chosen]


def _checks(
    project: Project, pyproject: dict[str, Any], tests: list[str], requirements: list[str]
) -> tuple[tuple[str, ...], str]:
    configuration = [
        *project.present("pyproject.toml", "setup.cfg", "tox.ini", "setup.py", "Pipfile"),
        *requirements,
    ]
    signs = project.present("pytest.ini", ".pytest.ini", "pytest.toml") + project.matching(
        r"(.*/)?conftest\.py"
    )
    signs += [path for path in configuration if "pytest" in project.text(path)]
    manage = min(project.matching(r"((src|backend|app|server)/)?manage\.py"), key=len, default=None)
    settings = "".join(map(project.text, [*configuration, "pytest.ini"]))
    if manage and not re.search(r"pytest[-_]django|DJANGO_SETTINGS_MODULE", settings):
        folder = manage.removesuffix("manage.py")
        return (f"{f'cd {folder} && ' if folder else ''}python manage.py test --noinput",), manage
    if signs and (tests or table(pyproject, "tool", "pytest")):
        return ("python -m pytest -q",), f"pytest, from {signs[0]}"
    if not tests:
        return (), "no Python tests were found"
    if command := _unittest_command(project, tests):
        return (command,), "tests written for unittest"
    return ("python -m pytest -q",), f"pytest, from {tests[0]}"


def _unittest_command(project: Project, tests: list[str]) -> str | None:
    """Return a unittest command only if it surely finds every test, since it passes when it finds none."""
    sources = [project.text(path) for path in tests[:_SAMPLED_TEST_FILES]]
    if any(
        re.search(r"^((async )?def test|(import|from) pytest|class Test\w*:)", item, re.M) for item in sources
    ):
        return None
    if not any("unittest" in item for item in sources):
        return None
    if not all(path.rpartition("/")[2].startswith("test") for path in tests):
        return None
    folders = {path.rpartition("/")[0] for path in tests}
    parents = {
        "/".join(parts[: n + 1])
        for item in folders
        if item
        for parts in [item.split("/")]
        for n in range(len(parts))
    }
    if all(f"{folder}/__init__.py" in project.paths for folder in parents):
        return "python -m unittest"
    return f"python -m unittest discover -s {shlex.quote(folders.pop())}" if len(folders) == 1 else None


LANGUAGE = Language(
    name="Python",
    detect=detect_python,
    sources=r".*\.py",
    index="pypi",
    index_hosts=("pypi.org", "files.pythonhosted.org"),
    variables={
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_INPUT": "1",
        "PIP_PROGRESS_BAR": "off",
        "POETRY_KEYRING_ENABLED": "false",
        "POETRY_NO_INTERACTION": "1",
    },
)
