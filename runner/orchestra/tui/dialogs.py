"""The dialogs that start and steer runs. Each run is detached, so that it outlives the terminal."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from textual.containers import Horizontal
from textual.widgets import Checkbox, Select

from orchestra.config.definitions import Definition, list_definitions
from orchestra.config.run_options import Front, offered_by, resume_options
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.forges.forge import ThreadSummary
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState
from orchestra.report.verdict import headline
from orchestra.runs.api import start
from orchestra.runs.handle import Run
from orchestra.tasks import actions
from orchestra.tasks.take_attempt import can_take, name_of, take_attempt
from orchestra.tasks.task import Task
from orchestra.tui.form import FormDialog, field, line_field, text_field
from orchestra.tui.page import plain

_PAUSED = (Status.WAITING, Status.INTERRUPTED)
_RESUMABLE = (Status.INTERRUPTED, Status.CANCELLED, Status.FAILED, Status.LIMIT_REACHED)


def definitions_in(repository: str) -> list[Definition]:
    """Return the agents and workflows that a repository can run."""
    opened = Repository.open(repository, orchestra_home())
    return list_definitions(opened.files(opened.resolve()) if opened.bare else opened.working_files())


def issues_in(repository: str) -> list[ThreadSummary]:
    """Return the open issues to pick from. Raise `UsageError` if there are none."""
    if issues := actions.open_issues(orchestra_home(), repository):
        return issues
    raise UsageError(
        f"No open issue has changed in the last {actions.RECENT_DAYS} days. Press n to type one."
    )


def new_run(
    repository: str,
    definitions: list[Definition],
    issues: Sequence[ThreadSummary],
    on_start: Callable[[str], None],
) -> FormDialog:
    """Return the dialog that starts a run, for one of `issues` if there are any. `on_start` gets the run's id."""
    from orchestra.runs.prepare import NoGoal

    async def begin(goal: str, team: Definition | None, issue: str | None, **options: Any) -> None:
        options |= {"issue": actions.issue_number(issue)} | ({team.kind: team.id} if team else {})
        try:
            on_start((await start(goal.strip() or None, repo=repository, detach=True, **options)).id)
        except NoGoal:
            raise UsageError("Type a goal: the team's file has none.") from None

    teams = [(plain(f"{definition.id} ({definition.kind})"), definition) for definition in definitions]
    options = offered_by(Front.TUI)
    switches = [
        Checkbox(option.title, id=option.name, compact=True) for option in options if option.type is bool
    ]
    choices = [
        (plain(f"#{it.thread.number} {one_line(it.title, 55)}"), str(it.thread.number)) for it in issues
    ]
    fields = [
        text_field("goal", "Anything to add to the issue?" if issues else "What should the team do?"),
        field(
            "Team",
            Select([("The repository's own", None), *teams], allow_blank=False, id="team", compact=True),
        ),
        field("Issue", Select(choices, allow_blank=False, id="issue", compact=True))
        if issues
        else line_field("issue", "Issue", "A number, if the goal is to resolve an issue."),
        *(
            line_field(option.name, option.title, option.help)
            for option in options
            if option.type is not bool
        ),
        Horizontal(*switches, id="switches"),
    ]
    return FormDialog(f"New run in {repository}", "", fields, "Start", begin)


def approve(run: Run, run_state: RunState) -> FormDialog:
    """Return the dialog that approves a run's plan."""
    note = text_field("note", "A note to go with it, if any")
    return FormDialog(
        "Approve this plan?", run_state.reason, [note], "Approve", partial(run.approve, detach=True)
    )


def reject(run: Run, run_state: RunState) -> FormDialog:
    """Return the dialog that rejects a run's plan."""
    reason = text_field("reason", "What should be different?")
    return FormDialog(
        "Ask for another plan", run_state.reason, [reason], "Reject", partial(run.reject, detach=True)
    )


def send(run: Run, run_state: RunState) -> FormDialog:
    """Return the dialog that sends a message, worded for the run's status."""
    if run_state.status.is_live:
        title, about = "Steer the run", "Every agent at work reads this at its next step."
    elif run_state.wants_answer:
        title, about = "Answer", run_state.reason
    elif run_state.wants_approval:
        title, about = "Comment on the plan", "The team writes a new plan with this in mind."
    elif run_state.status is Status.INCOMPLETE:
        title, about = "Finish what is left", f"{headline(run_state)}."
    elif run_state.status.is_finished:
        title, about = "Follow up", "The team continues in the same conversation, on the same branch."
    else:
        title, about = "Resume with a message", "The run continues from its last step."
    return FormDialog(
        title, about, [text_field("text", "Your message")], "Send", partial(run.send, detach=True)
    )


def cancel(run: Run, run_state: RunState) -> FormDialog:
    """Return the dialog that confirms cancelling a run."""
    about = "It stops, its work so far is kept, and you can resume it."
    return FormDialog(f"Cancel run {run.id}?", about, [], "Cancel the run", run.cancel)


def resume(run: Run, run_state: RunState) -> FormDialog:
    """Return the dialog that resumes a run, with the settings that a resume may change."""
    settings = [option for option in resume_options() if option.is_setting]
    # The limits come first, since one of them has usually stopped the run.
    settings.sort(key=lambda option: option.type is str)
    fields = [line_field(option.name, option.title, option.resume_help) for option in settings]
    return FormDialog(
        "Resume from the last step", run_state.reason, fields, "Resume", partial(run.resume, detach=True)
    )


def take(run: Run, run_state: RunState) -> FormDialog:
    """Return the dialog that replaces a run's change with another of its attempts."""
    choices = [(plain(name_of(kept.ref)), kept.ref) for kept in run_state.kept]
    attempt = field("Attempt", Select(choices, allow_blank=False, id="ref", compact=True))
    about = "A new run checks it, and puts it on the branch. Press 4 first to read each attempt's diff."
    return FormDialog("Take another attempt", about, [attempt], "Take it", partial(take_attempt, run))


def merge(task: Task) -> FormDialog:
    """Return the dialog that confirms merging the commit that it names."""
    assert task.pull
    act = partial(asyncio.to_thread, actions.merge, orchestra_home(), task, task.pull.head, task.pull.base)
    return FormDialog(f"Merge “{task.title}”?", "\n".join(actions.merge_question(task)), [], "Merge", act)


DIALOGS: dict[str, tuple[Callable[[Run, RunState], FormDialog], Callable[[RunState], bool]]] = {
    "approve": (approve, lambda run_state: run_state.wants_approval),
    "reject": (reject, lambda run_state: run_state.wants_approval),
    "send": (send, lambda run_state: True),
    "cancel": (cancel, lambda run_state: run_state.status.is_live or run_state.status in _PAUSED),
    "resume": (resume, lambda run_state: run_state.status in _RESUMABLE),
    "take": (take, can_take),
}
"""For each action, the function that builds its dialog and the test of whether it applies to a run."""
