"""Chooses a Python project's test command from its files: pytest, Django's runner or unittest."""

import re
import shlex
from typing import Any

from orchestra.environment.project import Project, table

TEST_FILE = r"(.*/)?(test_[^/]*|[^/]*_test|tests?)\.py"
_SAMPLED_TEST_FILES = 20


def checks_from_files(
    project: Project, pyproject: dict[str, Any], tests: list[str], requirements: list[str]
) -> tuple[tuple[str, ...], str]:
    """Return the test commands, and the reason for them."""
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
