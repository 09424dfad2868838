"""Where a task stands: whether it is being worked on, has been merged or closed, and what its team last said."""

import shlex
from collections.abc import Sequence

from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import EarlierWork, RunSpec
from orchestra.core.status import Status
from orchestra.core.text import clip
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, PullRequest
from orchestra.forges.threads import as_shown
from orchestra.journal.store import Store
from orchestra.publish.continue_branch import merged
from orchestra.publish.destination import destination_of
from orchestra.publish.task_pull import merged_into, pull_number, pull_of_task, runs_on_branch
from orchestra.records.trust import require_trust
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState
from orchestra.report.task_story import read_story


def refuse_live(runs: Sequence[RunState]) -> None:
    """Raise `UsageError` if one of a task's runs is live, or if its latest waits for the user."""
    for run_state in runs:
        run = run_state.spec.id
        send = f'`orchestra send {run} "…"`'
        if run_state.status.is_live:
            raise UsageError(
                f"Run {run} is working on this task now. Steer it with {send},"
                f" or wait for it with `orchestra wait {run}`."
            )
        if run_state is runs[-1] and run_state.status is Status.WAITING:
            how = f"Use `orchestra approve {run}`" if run_state.wants_approval else f"Answer it with {send}"
            raise UsageError(f"Run {run} of this task is waiting for you. {how}, or cancel it.")


def require_idle(repository: Repository, runs: Sequence[RunState]) -> None:
    """Raise `UsageError` unless a new run can add to the branch of these runs."""
    refuse_live(runs)
    refuse_checked_out(repository, runs[-1].spec.branch)


def refuse_checked_out(repository: Repository, branch: str) -> None:
    if repository.checked_out(branch):
        raise UsageError(f"`{branch}` is checked out, so no run can add to it. Switch to another branch.")


def refuse_ended(pull: PullRequest, spec: RunSpec, remote: str, forge: Forge) -> None:
    """Raise `UsageError` if the pull request was merged or closed, with the command that starts new work."""
    if pull.is_open:
        return
    base = shlex.quote(f"{remote}/{merged_into(forge, pull)}")
    what = f"--issue {spec.issue}" if spec.issue and not pull.merged else '--goal "…"'
    command = f"git fetch {shlex.quote(remote)} && orchestra-run {what} --base {base} --pr"
    ended = "was merged, so its task is over. Start" if pull.merged else "was closed. Reopen it, or start"
    raise UsageError(f"{pull.url} {ended} new work from the present base: `{command}`")


def require_open(run_state: RunState, team: Team, home: OrchestraHome) -> None:
    """Raise `UsageError` if the run's pull request was merged or closed. A forge that cannot be asked is no bar."""
    spec = run_state.spec
    with Store(home) as store:
        runs = runs_on_branch(store, spec)
    if not pull_number(runs):
        return
    try:
        # The run's settings say where the token goes.
        require_trust(spec.id, home)
        destination = destination_of(Repository.open(spec.repository, home), team)
    except UsageError:
        return
    try:
        if (forge := destination.forge) and (pull := pull_of_task(forge, runs)):
            refuse_ended(pull, spec, destination.remote, forge)
    except ForgeError:
        return


def branch_tip(repository: Repository, branch: str) -> str | None:
    """Return a local branch's commit or, failing that, origin's as it was last fetched."""
    return repository.find(f"refs/heads/{branch}") or repository.find(f"refs/remotes/origin/{branch}")


def local_head(repository: Repository, runs: Sequence[RunState]) -> str | None:
    """Return the tip of a task's branch or, if that has been deleted, its last commit."""
    last = next((run.head for run in reversed(runs) if run.head), None)
    return repository.find(f"refs/heads/{runs[-1].spec.branch}") or (last and repository.find(last))


def is_merged_locally(repository: Repository, home: OrchestraHome, runs: Sequence[RunState]) -> bool:
    """Return whether the branch that a task started from holds its work, merged or squashed."""
    head, branch = local_head(repository, runs), runs[-1].spec.base_branch
    if not (head and branch and (tip := branch_tip(repository, branch))):
        return False
    merge = merged(repository, home, [head], tip)
    return not (merge.conflicts or repository.git("diff-tree", "--name-only", tip, merge.commit).data)


def work_of_pull(pull: PullRequest) -> EarlierWork:
    """Return what was last said of a pull request's work. Without a story, only one that is no draft is done."""
    story = read_story(pull.body)
    if not (story and story.work):
        summary = clip(as_shown(pull.title), 1_000)
        return EarlierWork("partial" if pull.draft else "done", summary, verified=not pull.draft)
    return story.work if story.commit == pull.head_sha else story.work.with_others_commits()


def briefing(earlier: EarlierWork, ask: str) -> str:
    """Return what a team is told of the work that it continues, around what it is asked now."""
    parts = [f"The team has worked on this already, and reported:\n\n{earlier.summary}", ask]
    if earlier.review and not earlier.review.meets_goal:
        parts.append("\n- ".join(["The reviewer found that the goal was not met:", *earlier.review.findings]))
    if earlier.outcome in ("partial", "blocked"):
        parts.append(
            "The goal was not met when the team stopped. Unless you do the rest of it too, your `outcome` is"
            " `partial`."
        )
    return "\n\n".join(parts)
