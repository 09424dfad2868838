"""Writes a recipe as settings, with a comment on where each line came from."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from orchestra.config.formats.edit import rewrite, with_sections
from orchestra.config.formats.write import inside, to_yaml
from orchestra.config.layers import CONFIGS
from orchestra.config.located import Location, decode
from orchestra.config.schema import Team
from orchestra.core.codec import to_data
from orchestra.core.environment import Environment, Service
from orchestra.core.errors import Problem, UsageError
from orchestra.core.text import inert, one_line
from orchestra.environment.services import connection_variables, service
from orchestra.environment.settings import FROM_SETTINGS


def sections_of(recipe: Environment, detected: Environment, team: Team) -> dict[str, str]:
    """Return the YAML of each setting that the recipe needs, by its key.

    `detected` is what Orchestra finds without settings, and `team` holds the settings so far.
    """

    def listed(key: str, entries: Iterable[tuple[str, Any]]) -> str:
        """Each entry is a key of `origins`, and a list or mapping of one item."""
        lines, last = [], ""
        for name, item in entries:
            origin = recipe.origins.get(name) or recipe.reasons.get(key, "")
            if origin not in (last, "", FROM_SETTINGS):
                lines.append(f"# {one_line(inert(origin), 200)}\n")
            lines.append(to_yaml(item) if isinstance(item, dict) else _list_item(item[0]))
            last = origin
        return f"{key}:\n{textwrap.indent(''.join(lines), '  ')}" if lines else ""

    implied = connection_variables(recipe.services)
    # A variable with no value is the host's, and stays so.
    variables = {name: value for name, value in recipe.env.items() if implied.get(name) != value} | team.env
    has_own_image = recipe.image and recipe.image != detected.image
    sections = {
        "image": to_yaml({"image": recipe.image}) if has_own_image else "",
        "packages": listed("packages", ((name, [name]) for name in recipe.packages)),
        "services": listed("services", ((server.image, [_shortest(server)]) for server in recipe.services)),
        "env": listed("env", ((name, {name: value}) for name, value in variables.items())),
        "setup": listed("setup", ((command, [command]) for command in recipe.setup)) or "setup: []\n",
        "checks": listed("checks", ((command, [command]) for command in recipe.checks)),
        "formatters": listed("formatters", ((run, {glob: run}) for glob, run in recipe.formatters.items())),
    }
    if variables == team.env:
        del sections["env"]
    return {key: section for key, section in sections.items() if section}


def save(root: Path, sections: dict[str, str]) -> str:
    """Put the sections in the repository's settings file, leave its other lines alone, and return its name."""
    name = next((name for name in CONFIGS if (root / name).exists()), CONFIGS[0])
    path, location = inside(root, name), Location(name)
    try:
        text = decode(path.read_bytes(), location) if path.exists() else ""
        rewrite(path, with_sections(text, location, sections))
    except OSError as error:
        raise UsageError(Problem(f"Cannot write this: {error.strerror}.", file=name)) from error
    return name


def _list_item(value: Any) -> str:
    # `to_yaml` writes a list of plain words on one line.
    return to_yaml([value, {}]).removesuffix("- {}\n")


def _shortest(server: Service) -> str | dict[str, Any]:
    if server == service(server.image):
        return server.image
    return {key: value for key, value in to_data(server).items() if value}
