"""The `load_skill` tool. An agent sees what each skill is for, and reads one only when it needs it."""

import posixpath
from collections.abc import Sequence

from orchestra.core.errors import ToolError
from orchestra.core.files import FileTree
from orchestra.core.secrets import Redactor
from orchestra.core.spec import Skill
from orchestra.core.text import one_line, suggest
from orchestra.tools.context import ToolContext

MAX_CATALOGUE_LENGTH = 8_000
_MIN_DESCRIPTION_LENGTH = 20
_MAX_LISTED_FILES = 50


def load_skill(context: ToolContext, name: str) -> str:
    """Read the instructions of one of this project's skills. Do so before starting on a task that a
    skill covers. The skills:
    """
    skills = context.run.skills
    by_name = {skill.name.lower(): skill for skill in skills}
    wanted = name.strip().lower()
    # A plugin's agents and skills often name each other without the plugin's prefix.
    prefixed = [skill for known, skill in by_name.items() if known.endswith(f":{wanted}")]
    if not (skill := by_name.get(wanted) or (prefixed[0] if len(prefixed) == 1 else None)):
        raise ToolError(f"There is no skill `{name}`. {suggest(name, (known.name for known in skills))}")
    # The base commit's files, so that no agent can rewrite what the others are told.
    return _instructions(skill, context.run.base_files, context.run.redact, context.output_limit)


def exist(context: ToolContext) -> bool:
    """Return whether the repository has any skills."""
    return bool(context.run.skills)


def describe(context: ToolContext) -> str:
    """Return the list of skills that ends the description of `load_skill`."""
    return catalogue(context.run.skills, min(MAX_CATALOGUE_LENGTH, context.output_limit))


def catalogue(skills: Sequence[Skill], limit: int) -> str:
    """List the skills in at most `limit` characters.

    The longest descriptions are shortened first, then all are dropped, and only then is any name left out.
    """
    length = max(len(skill.description) for skill in skills) + _MIN_DESCRIPTION_LENGTH
    while length >= _MIN_DESCRIPTION_LENGTH:
        text = "\n".join(f"- {skill.name}: {one_line(skill.description, length)}" for skill in skills)
        if len(text) <= limit:
            return text
        length = length * 9 // 10
    names = ", ".join(skill.name for skill in skills)
    more = ", and more: load `?` to list them."
    return names if len(names) <= limit else names[: limit - len(more)].rpartition(", ")[0] + more


def _instructions(skill: Skill, files: FileTree, redact: Redactor, limit: int) -> str:
    text = redact((files.read(skill.path) or b"").decode("utf-8-sig", "replace")).replace("\r\n", "\n")
    folder = posixpath.dirname(skill.path) + "/"
    others = [
        path.removeprefix(folder) for path in files.paths() if path.startswith(folder) and path != skill.path
    ]
    header = f"[The paths in this skill start from {folder}"
    header += f", which also holds: {', '.join(others[:_MAX_LISTED_FILES])}]" if others else "]"
    if len(text) > (room := max(0, limit - len(header))):
        text = text[:room]
        line = text.count("\n") + 1
        text += f"\n[Cut here. Read on in {skill.path}, from line {line}.]"
    return f"{header}\n{text}"
