"""What a built-in tool can use besides the workspace."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

# Loading settings imports every tool, and should not pay for the database or the document index.
if TYPE_CHECKING:
    from orchestra.core.files import FileTree
    from orchestra.core.secrets import Redactor
    from orchestra.core.spec import Skill
    from orchestra.journal.journal import Journal
    from orchestra.journal.media import MediaStore
    from orchestra.tools.documents import Documents, Index


@dataclass(frozen=True)
class ToolResources:
    """The parts of a run that all its tools share."""

    journal: "Journal"
    media: "MediaStore"
    redact: "Redactor"
    checks: Sequence[str]
    check_timeout: float
    documents: "Documents"
    index: "Index | None"
    """None if no agent has `search_documents`."""
    skills: Sequence["Skill"]
    base_files: "FileTree"
    add_packages: Callable[[Sequence[str]], Awaitable[object]] | None
    """None where the sandbox has no image to add them to."""


@dataclass(frozen=True)
class ToolContext:
    """The first argument of every built-in tool."""

    run: ToolResources
    agent: str
    """The id of the agent that calls the tool."""
    output_limit: int
    """The number of characters that one result may take."""
