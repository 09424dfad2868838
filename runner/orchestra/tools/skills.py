"""Skills: an agent sees what each is for, and reads one only when it needs it."""

import asyncio
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from orchestra.core.errors import ToolError
from orchestra.core.files import FileTree
from orchestra.core.secrets import Redactor
from orchestra.core.spec import Skill
from orchestra.core.text import one_line, suggest
from orchestra.core.tool import Tool
from orchestra.tools.function import FunctionTool

MAX_CATALOGUE_LENGTH = 8_000
_MIN_DESCRIPTION_LENGTH = 20
_MAX_LISTED_FILES = 50


def skill_tool(skills: Sequence[Skill], files: FileTree, redact: Redactor, output_limit: int) -> Tool:
    """`files` are the base commit's, so that no agent can rewrite what the others are told."""
    by_name = {skill.name.lower(): skill for skill in skills}

    async def load_skill(name: str) -> str:
        """Read the instructions of one of this project's skills. Do so before starting on a task that a
        skill covers. The skills:
        """
        if not (skill := by_name.get(name.strip().lower())):
            raise ToolError(f"There is no skill `{name}`. {suggest(name, (each.name for each in skills))}")
        return await asyncio.to_thread(_instructions, skill, files, redact, output_limit)

    tool = FunctionTool(load_skill)
    listed = catalogue(skills, min(MAX_CATALOGUE_LENGTH, output_limit))
    tool.spec = replace(tool.spec, description=redact(f"{tool.spec.description}\n{listed}"))
    return tool


def catalogue(skills: Sequence[Skill], limit: int) -> str:
    """The longest descriptions are shortened first, then all are dropped, and only then any name."""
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
