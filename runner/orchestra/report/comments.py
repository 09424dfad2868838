"""The comments that an Actions job or the watcher posts on an issue or pull request, and a job's summary."""

from orchestra.core.status import Status
from orchestra.core.text import clip
from orchestra.forges import sanitise
from orchestra.forges.decision import COMMAND
from orchestra.report import markdown
from orchestra.report.markdown import ReportSection, join
from orchestra.report.phrases import spent_line
from orchestra.report.run_state import RunState

_MAX_LENGTH = 5_000
_PLAN_MAX_LENGTH = 25_000
_PATCH_MAX_LENGTH = 30_000


def working(run_state: RunState | None, job_url: str) -> str:
    """Return the comment that shows while the run is under way."""
    plan = str(markdown.parts(run_state, _MAX_LENGTH)["plan"]) if run_state else ""
    return join(["**Working on it.**", plan, _footer(run_state, job_url)])


def started(kind: str, run_id: str) -> str:
    """Return the watcher's comment for a claim of this kind."""
    doing = {"update": "Bringing it up to date", "proof": "Checking it on the present base"}
    return f"**{doing.get(kind, 'Working on it')}.** Run `{run_id}`."


def waiting(state: str, why: str) -> str:
    """Return the comment for a task that has not begun. `why` is the runner's own text."""
    return f"**{'Not started' if state == 'needs_you' else state.capitalize()}.** {why}"


def pushed(commit: str, url: str) -> str:
    """Return the comment for work whose run is not at hand."""
    return f"The work is in {url}, at {commit}."


def needs_you(why: str, run_state: RunState) -> str:
    return join([f"**Needs you.** {why} The report is below.", _footer(run_state, "")])


def proved(run_state: RunState, *, holds: bool) -> str:
    """Return the comment for a pull request that was checked, merged with its base, before being merged."""
    verdict = "The checks pass" if holds else "The checks do not vouch for it"
    return join([f"**{verdict}** on the base at {run_state.spec.base}.", _footer(run_state, "")])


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


def outcome(run_state: RunState, job_url: str, unpushable: bytes = b"", *, in_job: bool = True) -> str:
    """Return the comment for a run that has ended. `unpushable` is the patch for a branch that we may not push to."""
    parts = markdown.parts(run_state, _MAX_LENGTH)
    names = ("flags", "proof", "warnings", *(() if run_state.wants_approval else ("summary",)))
    patch = sanitise.code_block(clip(unpushable.decode(errors="replace"), _PATCH_MAX_LENGTH), "diff")
    return join(
        [
            markdown.opening(run_state, _PLAN_MAX_LENGTH if run_state.wants_approval else _MAX_LENGTH),
            f"Pull request: {run_state.pr_url}" if run_state.pr_url else "",
            _next_step(run_state, "the job's artifact" if in_job else "the run's artifacts"),
            *(str(parts[name]) for name in names),
            str(
                ReportSection(
                    "Not pushed, since Orchestra never pushes to this branch", patch if unpushable else ""
                )
            ),
            _footer(run_state, job_url),
        ]
    )


def _next_step(run_state: RunState, kept_in: str) -> str:
    if run_state.wants_approval:
        return (
            f"Comment `{COMMAND} approve` to have this plan carried out, or `{COMMAND}` and what to change."
        )
    if run_state.status is Status.WAITING:
        return f"To answer, start a comment with `{COMMAND}`."
    if run_state.status is Status.INCOMPLETE and not run_state.spec.read_only:
        how = f"To have the rest done, start a comment with `{COMMAND}` and say how to go on."
        return how + _unpushed(run_state, kept_in)
    if not run_state.status.is_finished and not run_state.spec.read_only:
        return f"The work so far is in {kept_in}. Comment `{COMMAND} continue` to carry on."
    return _unpushed(run_state, kept_in).strip()


def _unpushed(run_state: RunState, kept_in: str) -> str:
    if run_state.spec.pr and run_state.head != run_state.pushed:
        return f" Nothing was pushed. The change is `changes.patch` in {kept_in}."
    return ""


def _footer(run_state: RunState | None, job_url: str) -> str:
    run = (
        f"Run `{run_state.spec.id}`: {spent_line(run_state.spending.total, run_state.seconds)}."
        if run_state
        else ""
    )
    return f"{run} [Job]({job_url})".strip() if job_url else run
