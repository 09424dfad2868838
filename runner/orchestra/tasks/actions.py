"""What a person does to a task from the board: pick an issue, or merge."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.text import one_line
from orchestra.forges.forge import ThreadSummary
from orchestra.tasks.pull_states import KnownPull, remember_pull
from orchestra.tasks.repository_forge import forge_of
from orchestra.tasks.task import Task, pull_number

RECENT_DAYS = 90


def merge_question(task: Task) -> list[str]:
    """Return what to tell a person before they confirm a merge. Raise `UsageError` if there is none to offer."""
    pull = task.pull
    if pull is None or not task.can_merge:
        raise UsageError(_why_not(task))
    if pull.head != task.head:
        verdict = "No run on this machine made that commit, so read its verdict on the pull request."
    else:
        verdict = "That commit is verified." if task.verified else "That commit is not verified."
    return [f"This merges commit `{pull.head[:12]}` of `{pull.branch}` into `{pull.base}`.", verdict]


def merge(home: OrchestraHome, task: Task, head: str, base: str) -> None:
    """Merge the task's pull request, if its head and base are still those that the person was shown."""
    number = pull_number(task.pr_url)
    if number is None or task.state in ("working", "queued"):
        raise UsageError(_why_not(task))
    forge = forge_of(home, task.repository)
    pull = KnownPull.of(forge.pull_request(number))
    if pull.branch != task.branch:
        raise UsageError(f"Pull request {number} on this forge is not from `{task.branch}`.")
    remember_pull(home, task.repository, pull)
    if pull.state != "open" or pull.draft:
        raise UsageError(_why_not(replace(task, pull=pull)))
    if (pull.head, pull.base) != (head, base):
        raise UsageError(
            f"The pull request has changed since it was shown: it now merges `{pull.head[:12]}` into"
            f" `{pull.base}`. Look at it again."
        )
    forge.merge(number, head)
    remember_pull(home, task.repository, replace(pull, state="merged"))


def _why_not(task: Task) -> str:
    if not task.pr_url:
        return "This task has no pull request. Publish it first, or merge its branch with Git."
    if task.pull is None:
        return "The forge has not answered about this pull request yet."
    if task.pull.state != "open":
        return f"The pull request is already {task.pull.state}."
    if task.pull.draft:
        return "The pull request is a draft. Finish its work, or mark it as ready on the forge."
    return f"The task is {task.state}, so its pull request may still change. Merge it later."


def open_issues(home: OrchestraHome, root: str) -> list[ThreadSummary]:
    """Return the open issues that changed in the last `RECENT_DAYS` days, newest first."""
    since = (datetime.now(UTC) - timedelta(days=RECENT_DAYS)).strftime("%Y-%m-%dT%H:%M:%SZ")
    threads = forge_of(home, root, patient=False).threads(since=since)
    issues = [each for each in threads if each.is_open and not each.thread.is_pull_request]
    return sorted(issues, key=lambda issue: -issue.thread.number)


def issue_number(text: str | None) -> int | None:
    """Return the number that a person typed, with or without `#`, or None for a blank."""
    if not (text := (text or "").strip()):
        return None
    if not re.fullmatch(r"#?[1-9][0-9]{0,11}", text):
        raise UsageError(f"The issue must be a number, such as 17, not `{one_line(text, 40)}`.")
    return int(text.lstrip("#"))
