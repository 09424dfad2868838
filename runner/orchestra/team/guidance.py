"""What AGENTS.md files tell every agent."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass

from orchestra.core.files import FileTree
from orchestra.team.located import Findings, Place

MAX_GUIDANCE = 64_000


@dataclass(frozen=True)
class NestedGuidance:
    path: str
    text: str


def fit(text: str, file: str, findings: Findings) -> str:
    """Cut at a line's end, telling both the user and the agent."""
    if len(text) <= MAX_GUIDANCE:
        return text
    kept = text[:MAX_GUIDANCE].rpartition("\n")[0] or text[:MAX_GUIDANCE]
    findings.warn(
        Place(file),
        f"The guidance is too long and was cut from {len(text):,} to {len(kept):,} characters. "
        "Shorten it, or move parts to AGENTS.md files in the folders that they concern.",
    )
    return f"{kept}\n\n[The guidance is cut here. Read {file} for the rest.]"


def nested_guidance(files: FileTree, path: str, seen: Collection[str] = ()) -> list[NestedGuidance]:
    """The AGENTS.md files between the root and `path`, outermost first, less the root's and those `seen`."""
    parts = posixpath.normpath(path).split("/")
    if parts[0] in ("", ".", ".."):
        return []
    candidates = ("/".join([*parts[:depth], "AGENTS.md"]) for depth in range(1, len(parts) + 1))
    found = ((name, files.read(name) or b"") for name in candidates if name not in seen)
    texts = (
        (name, data.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip()) for name, data in found
    )
    return [NestedGuidance(name, fit(text, name, Findings())) for name, text in texts if text]
