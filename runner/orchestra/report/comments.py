"""The comments that a CI job posts on its issue or pull request, and its job summary."""

from orchestra.core.status import Status
from orchestra.core.text import clip
from orchestra.forges import sanitise
from orchestra.forges.decision import COMMAND
from orchestra.report import markdown
from orchestra.report.markdown import Part, join
from orchestra.report.phrases import spent_line
from orchestra.report.run_state import RunState

_MAX_LENGTH = 5_000
_PLAN_MAX_LENGTH = 25_000
_PATCH_MAX_LENGTH = 30_000


def working(run_state: RunState | None, job_url: str) -> str:
    """Return the comment that shows while the run is under way."""
    plan = str(markdown.parts(run_state, _MAX_LENGTH)["plan"]) if run_state else ""
    return join(["**Working on it.**", plan, _footer(run_state, job_url)])


def trouble(verdict: str, cause: str, job_url: str) -> str:
    """Return the comment for a job that could not do its work."""
    return join([f"**{verdict}.**", sanitise.markdown(clip(cause, _MAX_LENGTH)), _footer(None, job_url)])


def introduction(run_state: RunState, job_url: str) -> str:
    """Return the first comment on a new pull request, which says how to ask for changes."""
    text = f"To ask for changes, leave a review, or start a comment with `{COMMAND}`."
    return join([text, _footer(run_state, job_url)])


def reviewed(run_state: RunState, job_url: str) -> str:
    """Return the comment for a finished review."""
    return join(["**Reviewed.** The findings are in the review.", _footer(run_state, job_url)])


def outcome(run_state: RunState, job_url: str, unpushable: bytes = b"") -> str:
    """Return the comment for a run that has ended. `unpushable` is the patch for a branch that we may not push to."""
    parts = markdown.parts(run_state, _MAX_LENGTH)
    names = ("flags", "proof", "warnings", *(() if run_state.wants_approval else ("summary",)))
    patch = sanitise.code_block(clip(unpushable.decode(errors="replace"), _PATCH_MAX_LENGTH), "diff")
    return join(
        [
            markdown.opening(run_state, _PLAN_MAX_LENGTH if run_state.wants_approval else _MAX_LENGTH),
            f"Pull request: {run_state.pr_url}" if run_state.pr_url else "",
            _next_step(run_state),
            *(str(parts[name]) for name in names),
            str(Part("Not pushed, since Orchestra never pushes to this branch", patch if unpushable else "")),
            _footer(run_state, job_url),
        ]
    )


def _next_step(run_state: RunState) -> str:
    if run_state.wants_approval:
        return (
            f"Comment `{COMMAND} approve` to have this plan carried out, or `{COMMAND}` and what to change."
        )
    if run_state.status is Status.WAITING:
        return f"To answer, start a comment with `{COMMAND}`."
    if run_state.status is Status.INCOMPLETE and not run_state.spec.read_only:
        return f"To have the rest done, start a comment with `{COMMAND}` and say how to go on.{_unpushed(run_state)}"
    if not run_state.status.is_finished and not run_state.spec.read_only:
        return f"The work so far is in the job's artifact. Comment `{COMMAND} continue` to carry on."
    return _unpushed(run_state).strip()


def _unpushed(run_state: RunState) -> str:
    if run_state.spec.pr and run_state.head != run_state.pushed:
        return " Nothing was pushed. The change is `changes.patch` in the job's artifact."
    return ""


def _footer(run_state: RunState | None, job_url: str) -> str:
    run = (
        f"Run `{run_state.spec.id}`: {spent_line(run_state.spending.total, run_state.seconds)}."
        if run_state
        else ""
    )
    return f"{run} [Job]({job_url})".strip() if job_url else run
