"""Chooses how a Python project is installed: by uv, Poetry, PDM, Pipenv or pip."""

import configparser
import re
import shlex
from collections.abc import Iterable
from typing import Any

from orchestra.environment.languages.python_session import TEST_NAME, PythonSession
from orchestra.environment.project import Project, string, table

REQUIREMENTS = r"((tests?/)?[\w.-]*requirements[\w.-]*|requirements/[\w.-]+)\.txt"
ENSURE_PYTEST = "python -c 'import pytest' 2>/dev/null || pip install pytest"
"""An image that has pytest already then needs no network."""
_DEV_NAME = re.compile(r"dev(el(op(ment)?)?)?", re.I)


def install_commands(
    project: Project,
    pyproject: dict[str, Any],
    session: PythonSession,
    *,
    needs_pytest: bool,
    only_pip: bool = False,
) -> tuple[list[str], str]:
    """Return the commands that install the project and what its test session needs, and the reason for them."""
    requirements = project.matching(REQUIREMENTS)
    manager = None if only_pip else _manager(project, pyproject, requirements, session)
    commands, declared, reason = manager or _pip(project, pyproject, requirements, session)
    if manager and session.requirements and "pytest" not in declared:
        commands.append(f"pip install {pip_arguments(session.requirements)}")
        declared, reason = str(session.requirements), f"{reason}, {session.source}"
    if needs_pytest and not re.search(r"pytest(?!-runner)", declared):
        commands.append(ENSURE_PYTEST)
        reason = ", ".join(filter(None, [reason, "tests that need pytest"]))
    return commands, reason or "no Python dependencies are declared"


def pip_arguments(requirements: Iterable[str]) -> str:
    """Return requirements, `-r FILE` and the like as the arguments of a command, each once."""
    split = (each.split(" ", 1) if each.startswith("-") else [each] for each in dict.fromkeys(requirements))
    return shlex.join(word for words in split for word in words)


def dependency_groups(pyproject: dict[str, Any]) -> dict[str, Any]:
    """Return the standard dependency groups, with PDM's and uv's older tables of them."""
    older = table(pyproject, "tool", "uv").get("dev-dependencies")
    pdm = table(pyproject, "tool", "pdm", "dev-dependencies")
    return ({"dev": older} if older else {}) | pdm | table(pyproject, "dependency-groups")


def _manager(
    project: Project, pyproject: dict[str, Any], requirements: list[str], session: PythonSession
) -> tuple[list[str], str, str] | None:
    """Return the commands of the project's own package manager, the dependencies that they install, and why."""
    if "uv.lock" in project.paths:
        return *_uv(pyproject, session), "uv.lock"
    if "poetry.lock" in project.paths or table(pyproject, "tool", "poetry"):
        reason = "poetry.lock" if "poetry.lock" in project.paths else "[tool.poetry] in pyproject.toml"
        return *_poetry(project, pyproject, session), reason
    if "pdm.lock" in project.paths:
        return *_pdm(pyproject, session), "pdm.lock"
    if "Pipfile" in project.paths and not requirements:
        command = "pipenv sync --dev" if "Pipfile.lock" in project.paths else "pipenv install --dev"
        return [command], project.text("Pipfile"), "Pipfile"
    return None


def _chosen(options: dict[str, Any], named: list[str]) -> list[str]:
    """Return those of the extras or groups that a session names, or else those that look meant for tests."""
    return [name for name in dict.fromkeys(named) if name in options] or _for_tests(options)


def _pdm(pyproject: dict[str, Any], session: PythonSession) -> tuple[list[str], str]:
    # To PDM an extra is one more group.
    groups = table(pyproject, "project", "optional-dependencies") | dependency_groups(pyproject)
    chosen = _chosen(groups, session.groups + session.extras)
    return ["pdm sync" + _flags("-G", chosen)], str([group_requirements(groups, name) for name in chosen])


def _for_tests(options: dict[str, Any]) -> list[str]:
    """Return the extras or groups that hold what the tests need: by name, else by content, else `dev`."""
    with_pytest = [name for name, content in options.items() if "pytest" in str(content)]
    development = [name for name in options if _DEV_NAME.fullmatch(name)]
    return (
        [name for name in options if TEST_NAME.fullmatch(name)]
        or [name for name in development if name in with_pytest]
        or with_pytest[:1]
        or development
    )


def _flags(flag: str, names: Iterable[str]) -> str:
    return "".join(f" {flag} {shlex.quote(name)}" for name in names)


def group_requirements(groups: dict[str, Any], name: str) -> list[str]:
    """Return a dependency group's requirements, with those of the groups that it includes."""
    requirements, names = [], [name]
    for group in names:
        for entry in groups[group] if isinstance(groups.get(group), list) else ():
            if isinstance(entry, str):
                requirements.append(entry)
            elif (included := string(entry, "include-group")) and included not in names:
                names.append(included)
    return requirements


def _uv(pyproject: dict[str, Any], session: PythonSession) -> tuple[list[str], str]:
    groups, extras = (
        table(pyproject, "dependency-groups"),
        table(pyproject, "project", "optional-dependencies"),
    )
    settings = table(pyproject, "tool", "uv")
    chosen_groups, chosen_extras = _chosen(groups, session.groups), _chosen(extras, session.extras)
    # Without --frozen, uv rewrites the lock file whenever the host uses a mirror.
    command = "uv sync --frozen" + (" --all-packages" if "workspace" in settings else "")
    command += _flags("--group", (name for name in chosen_groups if name != "dev"))
    command += _flags("--extra", chosen_extras)
    declared = [group_requirements(groups, name) for name in chosen_groups] + [
        extras[name] for name in chosen_extras
    ]
    return [command], f"{declared} {settings.get('dev-dependencies')}"


def _poetry(project: Project, pyproject: dict[str, Any], session: PythonSession) -> tuple[list[str], str]:
    settings = table(pyproject, "tool", "poetry")
    groups = table(settings, "group")
    optional = [name for name in _chosen(groups, session.groups) if table(groups, name).get("optional")]
    extras = table(pyproject, "project", "optional-dependencies") or table(settings, "extras")
    command = (
        "poetry install" + _flags("--with", optional) + _flags("--extras", _chosen(extras, session.extras))
    )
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


def _pip(
    project: Project, pyproject: dict[str, Any], requirements: list[str], session: PythonSession
) -> tuple[list[str], str, str]:
    sources = project.present("setup.py")
    builds = "project" in pyproject or "build-system" in pyproject
    if builds or "pyproject.toml" in project.unreadable:
        sources = ["pyproject.toml"]
    extras = table(pyproject, "project", "optional-dependencies") or _legacy_extras(project)
    groups = dependency_groups(pyproject)
    chosen_extras, chosen_groups = list(session.extras), list(session.groups)
    is_named = bool(session.requirements or session.extras or session.groups)
    # A session that was read whole says all that the tests need.
    guesses = not (is_named and session.complete and session.checks())
    if guesses:
        chosen_extras += _for_tests(extras)
        chosen_groups += _for_tests(groups)
    chosen_extras += [name for name in session.groups if name in extras and name not in groups]
    chosen_extras = list(dict.fromkeys(chosen_extras)) if sources else []
    # Spelled out, because `--group` needs a newer pip than most images have.
    listed = [requirement for name in chosen_groups for requirement in group_requirements(groups, name)]
    files = []
    if guesses or not sources:
        files = _requirement_files(
            project, requirements, with_development=not (chosen_extras or listed or is_named)
        )
    arguments = [f"-r {file}" for file in files]
    if sources and _is_application(project, pyproject):
        listed = group_requirements(table(pyproject, "project"), "dependencies") + listed
        listed += [requirement for name in chosen_extras for requirement in group_requirements(extras, name)]
    elif sources:
        arguments.append(f"-e .[{','.join(chosen_extras)}]" if chosen_extras else "-e .")
    # PDM writes a folder of the project as a URL that only it can fill in.
    listed = [re.sub(r"^-e .*file:///\$\{PROJECT_ROOT\}/([^#]*).*", r"-e ./\1", each) for each in listed]
    arguments += listed + session.requirements
    texts = [project.text(each[3:]) for each in arguments if each.startswith("-r ")]
    declared = f"{[extras.get(name) for name in chosen_extras]} {listed} {session.requirements} {texts}"
    commands = [f"pip install {pip_arguments(arguments)}"] if arguments else []
    return commands, declared, ", ".join(sources + files + ([session.source] if is_named else []))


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
    chosen = [name for name in _for_tests(others) if with_development or TEST_NAME.fullmatch(name)]
    return main + [purposes[name] for name in chosen]
