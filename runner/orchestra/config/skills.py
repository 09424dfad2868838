"""Finds a repository's skills, in the folders where Orchestra and other tools keep them."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from orchestra.config.formats.instruction_files import Instructions
from orchestra.config.formats.other_tools import fields_and_body
from orchestra.config.installed_plugins import PLUGINS, plugin_skill_files
from orchestra.config.located import Findings, Location, decode
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree
from orchestra.core.spec import Skill
from orchestra.core.text import one_line

MAX_SKILLS = 200
_SKILLS = r"(?P<folder>(?:[^/]+/)*?)\.(?:orchestra|agents|claude|github|codex|cursor|gemini|opencode)/skills"
_SKILL = re.compile(rf"{_SKILLS}/(?:.+/)?[^/]+/(?i:skill\.md)")
_MAY_BE_LINK = re.compile(rf"{_SKILLS}(?P<name>/[^/]+)?")
_CODEX_BY_NAME_ONLY = re.compile(rb"^\s+allow_implicit_invocation:\s*false\b", re.M | re.I)


def read_skills(files: FileTree, rules: Iterable[Instructions], findings: Findings) -> list[Skill]:
    """Return the repository's skills, including those of `rules` that apply on request.

    A skill that cannot be read is skipped with a warning, since the repository may keep it for another tool.
    """
    matches = filter(None, map(_SKILL.fullmatch, _skill_files(files)))
    own = sorted(((match["folder"][:-1], match[0]) for match in matches), key=lambda pair: bool(pair[0]))
    skills: dict[str, Skill] = {}
    # A repository often holds a copy of each skill for each tool, so copies do not count towards the limit.
    folders: set[tuple[str, str]] = set()
    for namespace, path in (*own, *plugin_skill_files(files, findings)):
        folders.add((namespace, path.split("/")[-2]))
        if len(folders) > MAX_SKILLS:
            findings.warn(Location(path), f"Skills past the first {MAX_SKILLS} are left out.")
            break
        try:
            if skill := read_skill(files, path, namespace):
                skills.setdefault(skill.name.lower(), skill)
        except UsageError as error:
            findings.warn(Location(path), f"This skill is left out. {error.problems[0].cause}")
    for rule in rules:
        if rule.on_request:
            name = one_line(posixpath.basename(rule.path).partition(".")[0], 64)
            skills.setdefault(name.lower(), Skill(name, one_line(rule.description, 1024), rule.path))
    return list(skills.values())


def _skill_files(files: FileTree) -> Iterator[str]:
    """Yield the path of each SKILL.md.

    A link to a folder is listed as a file, so what is behind it has to be asked for by name.
    """
    paths = [path for path in files.paths() if not path.startswith(f"{PLUGINS}/")]
    real = [path for path in paths if path[-9:].lower() == "/skill.md"]
    yield from real
    for link in filter(None, (_MAY_BE_LINK.fullmatch(path) for path in paths if "/skills" in path)):
        endings = (path.split("/")[-1 if link["name"] else -2 :] for path in real)
        behind = dict.fromkeys("/".join([link[0], *ending]) for ending in endings)
        yield from (path for path in behind if files.read(path) is not None)


def read_skill(files: FileTree, path: str, namespace: str) -> Skill | None:
    """Return the skill in a file, or None if only a person may start it.

    `namespace` is the subfolder or plugin that it belongs to, if any.
    """
    location = Location(path)
    fields, body = fields_and_body(decode(files.read(location.file) or b"", location), location)
    for_codex = files.read(f"{posixpath.dirname(location.file)}/agents/openai.yaml") or b""
    if str(fields.get("disable-model-invocation")).lower() == "true" or _CODEX_BY_NAME_ONLY.search(for_codex):
        return None
    name = one_line(str(fields.get("name") or path.split("/")[-2]), 64)
    description = fields.get("description") or body.strip().partition("\n\n")[0]
    if namespace:
        name = f"{one_line(namespace, 200)}:{name}"
    return Skill(name, one_line(f"{description} {fields.get('when_to_use') or ''}", 1024), location.file)
