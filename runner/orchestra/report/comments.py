"""What a CI job tells its thread, and its own summary."""

from orchestra.core.status import Status
from orchestra.core.text import clip
from orchestra.forges import sanitise
from orchestra.forges.decision import COMMAND
from orchestra.report import markdown
from orchestra.report.markdown import Part, join
from orchestra.report.phrases import spent_line
from orchestra.report.run_state import Story

_ALLOWANCE = 5_000
_PLAN_ALLOWANCE = 25_000
_PATCH_ALLOWANCE = 30_000


def working(story: Story | None, job_url: str) -> str:
    plan = str(markdown.parts(story, _ALLOWANCE)["plan"]) if story else ""
    return join(["**Working on it.**", plan, _footer(story, job_url)])


def trouble(verdict: str, cause: str, job_url: str) -> str:
    return join([f"**{verdict}.**", sanitise.markdown(clip(cause, _ALLOWANCE)), _footer(None, job_url)])


def introduction(story: Story, job_url: str) -> str:
    text = f"To ask for changes, leave a review, or start a comment with `{COMMAND}`."
    return join([text, _footer(story, job_url)])


def reviewed(story: Story, job_url: str) -> str:
    return join(["**Reviewed.** The findings are in the review.", _footer(story, job_url)])


def outcome(story: Story, job_url: str, unpushable: bytes = b"") -> str:
    """`unpushable` is the patch for a branch that is not ours to push to."""
    parts = markdown.parts(story, _ALLOWANCE)
    names = ("flags", "proof", "warnings", *(() if story.wants_approval else ("summary",)))
    patch = sanitise.code_block(clip(unpushable.decode(errors="replace"), _PATCH_ALLOWANCE), "diff")
    return join(
        [
            markdown.opening(story, _PLAN_ALLOWANCE if story.wants_approval else _ALLOWANCE),
            f"Pull request: {story.pr_url}" if story.pr_url else "",
            _next_step(story),
            *(str(parts[name]) for name in names),
            str(Part("Not pushed, since Orchestra never pushes to this branch", patch if unpushable else "")),
            _footer(story, job_url),
        ]
    )


def _next_step(story: Story) -> str:
    if story.wants_approval:
        return (
            f"Comment `{COMMAND} approve` to have this plan carried out, or `{COMMAND}` and what to change."
        )
    if story.status is Status.WAITING:
        return f"To answer, start a comment with `{COMMAND}`."
    if story.status is Status.INCOMPLETE and not story.spec.read_only:
        return (
            f"To have the rest done, start a comment with `{COMMAND}` and say how to go on.{_unpushed(story)}"
        )
    if not story.status.is_finished and not story.spec.read_only:
        return f"The work so far is in the job's artifact. Comment `{COMMAND} continue` to carry on."
    return _unpushed(story).strip()


def _unpushed(story: Story) -> str:
    if story.spec.pr and story.head != story.pushed:
        return " Nothing was pushed. The change is `changes.patch` in the job's artifact."
    return ""


def _footer(story: Story | None, job_url: str) -> str:
    run = f"Run `{story.spec.id}`: {spent_line(story.spending.total, story.seconds)}." if story else ""
    return f"{run} [Job]({job_url})".strip() if job_url else run
