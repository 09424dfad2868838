"""The tools for plans and artifacts, which are kept in the journal instead of the repository."""

import re
from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field

from orchestra.core.errors import ToolError
from orchestra.core.notes import ArtifactWritten, PlanWritten
from orchestra.core.text import suggest
from orchestra.tools.context import ToolContext

if TYPE_CHECKING:
    from orchestra.journal.journal import Journal

MAX_ARTIFACT_LENGTH = 5_000_000
_FILE_NAME = re.compile(r"\w[\w .+-]{0,99}")
_TASK_BOX = re.compile(r"^(?:[-*] +)?(?:\[([ xX])\] *)?")


def _as_text(step: object) -> object:
    """Convert a step to text. Models that learnt another runner's plan tool send an object with a status."""
    if not isinstance(step, dict):
        return step
    words = " ".join(
        str(value) for key, value in step.items() if key not in ("status", "done", "id", "activeForm")
    )
    return f"[x] {words}" if step.get("done") or step.get("status") in ("completed", "done") else words


async def update_plan(
    context: ToolContext,
    steps: Annotated[list[Annotated[str, BeforeValidator(_as_text)]], Field(min_length=1)],
) -> str:
    """Set your whole plan, which the user sees. Start each finished step with `[x] `."""
    context.run.journal.note(PlanWritten(context.agent, "\n".join(map(_as_task, steps))))
    return "Plan updated."


async def save_artifact(
    context: ToolContext, name: str, content: Annotated[str, Field(max_length=MAX_ARTIFACT_LENGTH)]
) -> str:
    """Save a report or other result that does not belong in the repository, under a name like `notes.md`."""
    if not _FILE_NAME.fullmatch(name):
        raise ToolError("`name` must be a plain file name such as `notes.md`, with no folder.")
    save(context.run.journal, context.agent, name, content)
    return f"Saved as artifact:{name}"


def save(journal: "Journal", agent: str, name: str, content: str) -> None:
    """Record an artifact. It replaces any earlier one of the same name."""
    journal.note(ArtifactWritten(agent, name, content))


def read(journal: "Journal", name: str) -> str:
    """Return an artifact's content. Raises `ToolError`."""
    artifacts = {artifact.name: artifact.content for artifact in journal.payloads(ArtifactWritten)}
    if name not in artifacts:
        raise ToolError(f"There is no artifact `{name}`. {suggest(name, artifacts)}")
    return artifacts[name]


def plan_of(journal: "Journal", agent: str) -> str:
    """Return an agent's latest plan, or an empty string."""
    plans = reversed(journal.payloads(PlanWritten))
    return next((plan.text for plan in plans if plan.agent == agent), "")


def _as_task(step: str) -> str:
    return _TASK_BOX.sub(lambda box: f"- [{(box[1] or ' ').lower()}] ", " ".join(step.split()), count=1)
