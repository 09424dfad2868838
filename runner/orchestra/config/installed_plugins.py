"""Says where installed Claude Code plugins are kept, and finds their skills for a run."""

import re
from collections.abc import Iterator

from orchestra.config.formats.yaml_json import read_json
from orchestra.config.located import Findings, Location, Map, Seq, decode
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree

PLUGINS = ".orchestra/plugins"
MANIFEST = ".claude-plugin/plugin.json"
_INSTALLED = re.compile(rf"{re.escape(PLUGINS)}/([^/]+)/{re.escape(MANIFEST)}")


def plugin_skill_files(files: FileTree, findings: Findings) -> Iterator[tuple[str, str]]:
    """Yield the plugin's name and the path of each SKILL.md that an installed plugin's manifest lists."""
    paths = [path for path in files.paths() if path.startswith(PLUGINS)]
    skill_files = {path[:-9]: path for path in paths if path[-9:].lower() == "/skill.md"}
    for match in filter(None, map(_INSTALLED.fullmatch, paths)):
        location = Location(match[0])
        try:
            manifest = read_json(decode(files.read(location.file) or b"", location), location, Findings())
        except UsageError as error:
            findings.warn(location, f"This plugin's skills are left out. {error.problems[0].cause}")
            continue
        listed = manifest.get("skills") if isinstance(manifest, Map) else None
        for folder in listed if isinstance(listed, Seq) else ():
            if path := skill_files.get(f"{PLUGINS}/{match[1]}{str(folder).removeprefix('.')}".rstrip("/")):
                yield match[1], path
