"""Which Python a project asks for."""

import re
from typing import Any

from orchestra.environment.project import Project, string

OWN_VERSION = "3.12"
"""The Python of Orchestra's own image."""
_BY_PREFERENCE = (OWN_VERSION, "3.13", "3.11", "3.14", "3.10", "3.9", "3.8", "3.15")


def python_image(project: Project, pyproject: dict[str, Any]) -> tuple[str | None, str]:
    """Return the official image of the version asked for, or None if Orchestra's own has it, and the reason."""
    pin, file = project.pinned(".python-version", "python") or ("", "")
    if match := re.match(r"(?:c?python-?)?(3\.\d+)", pin):
        version, reason = match[1], f"{file} asks for Python {match[1]}"
    else:
        wanted, file = _requirement(project, pyproject)
        version = next((candidate for candidate in _BY_PREFERENCE if allows(wanted, candidate)), OWN_VERSION)
        reason = f"{file} asks for Python {wanted}"
    return (None, "") if version == OWN_VERSION else (f"python:{version}", reason)


def _requirement(project: Project, pyproject: dict[str, Any]) -> tuple[str, str]:
    for file in project.present("setup.cfg", "setup.py"):
        if match := re.search(r"""python_requires *= *["']?([<>=!~][\d<>=!~.*, ]+)""", project.text(file)):
            return match[1].strip().rstrip(","), file
    poetry = string(pyproject, "tool", "poetry", "dependencies", "python")
    return string(pyproject, "project", "requires-python") or poetry, "pyproject.toml"


def allows(requirement: str, version: str) -> bool:
    """Return whether some release of a minor version meets a requirement, in PEP 440's or Poetry's spelling."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    for alternative in requirement.split("||"):
        standard = re.sub(r"\^ *(3(\.\d+)*)", r">=\1,<4", alternative.strip())
        standard = re.sub(r"~(?!=) *(3\.\d+)(\.\d+)?", r"==\1.*", standard)
        standard = re.sub(r"(?<=[\d*]) +(?=[<>!=])", ",", re.sub(r"^(?=\d)", "==", standard))
        try:
            specifiers = SpecifierSet(standard)
        except InvalidSpecifier:
            continue
        if any(specifiers.contains(f"{version}.{patch}") for patch in range(30)):
            return True
    return False
