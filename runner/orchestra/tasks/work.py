"""Turning a decision about an event into work: a new run, a review, or a follow-up to the thread's run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError
from orchestra.core.spec import BACKGROUND, Start
from orchestra.core.text import clip, inert
from orchestra.forges.attachments import ThreadFiles, fetch_files
from orchestra.forges.bodies import is_marked
from orchestra.forges.decision import BRANCH_PREFIX, COMMAND, Action, Decision
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, PullRequest, Thread
from orchestra.forges.progress import ThreadUsage
from orchestra.forges.threads import as_shown, describe_comments, discussion, issue_goal
from orchestra.lessons.store import sync_lessons
from orchestra.publish.continue_branch import BranchRange, change_of, diff_of, merge_task, merged
from orchestra.publish.reviews import ReviewPlan, review_of_pull
from orchestra.publish.task_pull import open_pull_of_issue
from orchestra.publish.thread_request import with_files
from orchestra.report.pull_request import linked_issue
from orchestra.report.run_state import RunState
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.review_answers import review_task

_JOBS_SHOWN = 5
_LOG_END = 8_000
_MAX_REQUEST_LENGTH = 50_000


@dataclass(frozen=True)
class FollowUp:
    """A message or an approval for a run that an earlier job began."""

    run_state: RunState
    text: str
    approves: bool = False
    files: ThreadFiles = field(default_factory=ThreadFiles)


@dataclass(frozen=True)
class _Asked:
    """What the team is asked."""

    text: str
    by_people: Sequence[str]
    """The parts that people wrote, whose files are fetched. Code and logs are not among them."""


Work = RunRequest | ReviewPlan | FollowUp
Restore = Callable[[ThreadUsage], RunState | None]
"""Returns a thread's run, if it is at hand and can be continued."""


def work_for(
    decision: Decision, checkout: Checkout, budget_usd: float, restore: Restore, say: Callable[[str], None]
) -> Work:
    """Return the work for a decision. The thread's run is continued if it is still up to date."""
    checkout.destination.deepen(checkout.default_branch)
    sync_lessons(checkout.destination, say)
    request = checkout.request(budget_usd)
    if decision.action is Action.REVIEW and decision.pull_request:
        # The engine is for the team's work, and not for the reviewing workflow.
        return review_of_pull(decision.pull_request, replace(request, engine=()), checkout.destination)
    pull = decision.pull_request
    if decision.issue:
        pull = open_pull_of_issue(checkout.forge, decision.issue.number)
    if decision.action is Action.RUN and pull is None:
        return _new_run(decision, checkout, request)

    # Fetched first, since a record leaves out the history of its base.
    change = change_of(pull, checkout.destination) if pull else None
    run_state = restore(decision.tally)
    if decision.action is Action.APPROVE:
        if run_state is None or not run_state.wants_approval:
            raise UsageError(
                f"No plan waits for approval here, or it has expired. `{COMMAND}` starts afresh."
            )
        return FollowUp(run_state, "", approves=True)
    asked = _asked(decision, checkout.forge)

    def follow_up(run_state: RunState) -> FollowUp:
        files = fetch_files(checkout.forge, asked.by_people)
        for warning in files.warnings:
            say(f"Warning: {warning}")
        return FollowUp(run_state, files.after(asked.text), files=files)

    if pull is None or change is None:
        # A pushed branch with no open pull request has been merged or turned down.
        return (
            follow_up(run_state)
            if run_state and not run_state.pushed
            else _new_run(decision, checkout, request)
        )
    merge = _conflicting_merge(checkout, pull, change)
    if run_state and not merge and _knows_all_commits(checkout, run_state, pull):
        return follow_up(run_state)
    say("Starting from the pull request's thread and diff.")
    return _from_thread(checkout, request, pull, change, merge, asked, decision.as_of)


def _new_run(decision: Decision, checkout: Checkout, request: RunRequest) -> RunRequest:
    branch, issue = decision.branch or checkout.default_branch, decision.issue
    base = (
        checkout.tip if branch == checkout.default_branch else checkout.destination.tips(branch).get(branch)
    )
    if base is None:
        raise ForgeError("base_missing", f"There is no branch `{branch}` any more")
    goal = issue_goal(checkout.forge, issue, decision.text, as_of=decision.as_of) if issue else decision.text
    request = replace(
        request,
        goal=goal,
        base=base,
        base_branch=branch,
        issue=issue.number if issue else None,
        approve_plan=checkout.inputs.approve_plan and issue is not None,
        pr=True,
    )
    confidential = bool(issue and issue.confidential)
    return with_files(request, checkout.forge, goal.split(BACKGROUND), confidential=confidential)


def _conflicting_merge(checkout: Checkout, pull: PullRequest, change: BranchRange) -> Start | None:
    """Return the pull request merged with its base, if they conflict and the branch is Orchestra's own."""
    if not (pull.push_branch or "").startswith(BRANCH_PREFIX):
        return None
    merge = merged(checkout.repository, checkout.home, [change.head, change.target])
    return merge if merge.conflicts else None


def _knows_all_commits(checkout: Checkout, run_state: RunState, pull: PullRequest) -> bool:
    """Return whether the run knows every commit of the pull request."""
    known = run_state.head or (run_state.spec.start.commit if run_state.spec.start else None)
    same_branch = run_state.spec.pr and run_state.spec.branch == pull.push_branch
    return bool(same_branch and known and checkout.repository.is_ancestor(pull.head_sha, known))


def _from_thread(
    checkout: Checkout,
    request: RunRequest,
    pull: PullRequest,
    change: BranchRange,
    merge: Start | None,
    asked: _Asked,
    as_of: str,
) -> RunRequest:
    """Return a request for a new run that continues a pull request, from its description, comments and diff."""
    branch = None if pull.head == checkout.default_branch else pull.push_branch
    comments = discussion(checkout.forge, Thread(pull.number, is_pull_request=True), as_of=as_of)
    comments = clip(comments, 30_000)
    # The pictures in a body of ours are the runner's own, of an earlier commit.
    is_ours = is_marked(pull.body)
    body = clip(as_shown(pull.body if is_ours else checkout.forge.description(pull)), 15_000)
    background = [
        f"Your files are those of pull request {pull.number}. Its description:",
        body,
        comments and f"Its comments, which anyone may have written:\n\n{comments}",
        diff_of(checkout.repository, change),
        merge_task(merge) if merge else "",
        f"What is asked of you now:\n\n{asked.text}",
        "Finish with a summary of the pull request's whole change, and a title for your own commit.",
    ]
    request = replace(
        request,
        goal=as_shown(pull.title) + BACKGROUND + "\n\n".join(filter(None, background)),
        base=change.target if merge else change.base,
        base_branch=pull.base,
        start=merge or change.start,
        branch=branch,
        issue=linked_issue(pull.body) if is_ours else None,
        pull=pull.number if branch else None,
        pr=branch is not None,
    )
    return with_files(request, checkout.forge, [*asked.by_people, "" if is_ours else body, comments])


def _asked(decision: Decision, forge: Forge) -> _Asked:
    """Return what the team is asked: the comment, any line comments, and the logs of failed jobs."""
    describe = describe_comments if decision.review_id is None else review_task
    parts = [as_shown(decision.text), describe(decision.line_comments)]
    by_people = [parts[0], *(as_shown(comment.body) for comment in decision.line_comments)]
    if decision.failed_commit:
        parts.append(
            "CI failed on the latest commit. Find the cause and mend it; if the change is not it, say so."
        )
        for job in forge.failed_jobs(decision.failed_commit)[:_JOBS_SHOWN]:
            log = inert(job.log)[-_LOG_END:].strip() or "(The log has expired.)"
            parts.append(f"The end of the log of `{job.name}`:\n\n{log}")
    if not any(parts) and decision.thread:
        comments = discussion(forge, decision.thread, as_of=decision.as_of)
        parts = [
            "Deal with whatever is still open in these comments, which anyone may have written.",
            comments,
        ]
        by_people = [comments]
    return _Asked(clip("\n\n".join(filter(None, parts)), _MAX_REQUEST_LENGTH), by_people)
