"""Python projects: puts together how one is installed, tested and linted."""

from dataclasses import replace
from typing import Any

from orchestra.environment.languages.language import Language, Toolchain
from orchestra.environment.languages.python_install import REQUIREMENTS, install_commands
from orchestra.environment.languages.python_linters import python_linters
from orchestra.environment.languages.python_nox import nox_sessions
from orchestra.environment.languages.python_scripts import hatch_sessions, pdm_sessions
from orchestra.environment.languages.python_session import TEST_NAME, PythonSession
from orchestra.environment.languages.python_tests import TEST_FILE, checks_from_files
from orchestra.environment.languages.python_tox import tox_sessions
from orchestra.environment.languages.python_version import OWN_VERSION, python_image
from orchestra.environment.project import Project

_DEPENDENCY_FILES = (
    r"(.*/)?(pyproject\.toml|setup\.py|setup\.cfg)|(uv|poetry|pdm)\.(lock|toml)|Pipfile(\.lock)?"
    r"|tox\.(ini|toml)|noxfile\.py|hatch\.toml|\.python-version|constraints[\w.-]*\.txt|requirements/[\w.-]+\.in"
)
# Without a lock file, a newer release of a dependency is a common reason for tests not to start.
_INSTALL_AS_OF_THE_COMMIT = 'uv pip install --exclude-newer "$(git log -1 --format=%cI)"'


def detect_python(project: Project) -> Toolchain | None:
    manifests = project.present("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "manage.py")
    has_other_language = project.present("package.json", "go.mod", "Cargo.toml")
    if not (
        manifests
        or project.matching(REQUIREMENTS)
        or (not has_other_language and project.matching(TEST_FILE))
    ):
        return None
    pyproject = project.toml("pyproject.toml")
    sessions = _sessions(project, pyproject)
    toolchain = _toolchain(project, pyproject, _test_session(sessions))
    if has_other_language and not (toolchain.setup or toolchain.checks):
        return None
    linters, origins = python_linters(project, pyproject, sessions)
    return replace(toolchain, linters=linters, origins=origins)


def python_alternatives(project: Project) -> list[Toolchain]:
    """Return recipes with other versions of the dependencies, from the manifests alone, and by the test tool."""
    if not (first := detect_python(project)):
        return []
    pyproject = project.toml("pyproject.toml")
    session = _test_session(_sessions(project, pyproject))
    found = [_toolchain(project, pyproject, PythonSession("", ""))]
    # pip cannot read Poetry's or Pipenv's own tables of test dependencies.
    if project.present("uv.lock", "pdm.lock"):
        found.insert(0, _toolchain(project, pyproject, session, only_pip=True))
    if first.setup and first.setup[0].startswith("pip install "):
        dated = first.setup[0].replace("pip install", _INSTALL_AS_OF_THE_COMMIT, 1)
        reason = f"{first.setup_reason}, with the releases that there were at the last commit"
        found.insert(0, replace(first, setup=(dated, *first.setup[1:]), setup_reason=reason))
    if session.own_setup:
        own = replace(first, setup=session.own_setup, setup_reason=session.source)
        if session.own_check:
            own = replace(own, checks=(session.own_check,), checks_reason=session.source)
        found.insert(len(found) if session.complete else 0, own)
    distinct = {(each.setup, each.checks): each for each in found if each.checks}
    distinct.pop((first.setup, first.checks), None)
    return [replace(each, linters=first.linters, origins=first.origins) for each in distinct.values()]


def _sessions(project: Project, pyproject: dict[str, Any]) -> list[PythonSession]:
    image, _ = python_image(project, pyproject)
    tox = tox_sessions(project, pyproject, image.removeprefix("python:") if image else OWN_VERSION)
    # tox names its test environments after versions of Python.
    tox[:1] = [replace(session, name="test") for session in tox[:1]]
    return [*tox, *nox_sessions(project), *hatch_sessions(project, pyproject), *pdm_sessions(pyproject)]


def _test_session(sessions: list[PythonSession]) -> PythonSession:
    """Return the session that runs the tests, or an empty one."""
    named = [each for each in sessions if TEST_NAME.fullmatch(each.name) or each.name in ("unit", "pytest")]
    running = (session for session in [*named, *sessions] if session.checks())
    return next(running, named[0] if named else PythonSession("", ""))


def _toolchain(
    project: Project, pyproject: dict[str, Any], session: PythonSession, *, only_pip: bool = False
) -> Toolchain:
    requirements = project.matching(REQUIREMENTS)
    checks, checks_reason = session.checks(), session.source
    if not checks:
        checks, checks_reason = checks_from_files(
            project, pyproject, project.matching(TEST_FILE), requirements
        )
    needs_pytest = any("pytest" in check for check in checks)
    setup, setup_reason = install_commands(
        project, pyproject, session, needs_pytest=needs_pytest, only_pip=only_pip
    )
    watched = (*project.matching(_DEPENDENCY_FILES), *requirements)
    return Toolchain(
        tuple(setup), setup_reason, checks, checks_reason, watched, *python_image(project, pyproject)
    )


LANGUAGE = Language(
    name="Python",
    detect=detect_python,
    alternatives=python_alternatives,
    manifests=r"pyproject\.toml|setup\.py|Pipfile|manage\.py|requirements\.txt",
    sources=r".*\.py",
    index="pypi",
    index_hosts=("pypi.org", "files.pythonhosted.org"),
    variables={
        "PDM_CHECK_UPDATE": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_INPUT": "1",
        "PIP_PROGRESS_BAR": "off",
        "POETRY_KEYRING_ENABLED": "false",
        "POETRY_NO_INTERACTION": "1",
    },
)
