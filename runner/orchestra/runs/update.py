"""Bringing a task's branch up to a newer base, and to what others have added to it, and proving it again.

An update is a new run on the same branch, since its proof is against a new base.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra.config.risks import environment_risks
from orchestra.config.run_request import RunRequest
from orchestra.config.schema import USER_ONLY, Team
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.core.notes import WarningNote
from orchestra.core.spec import BACKGROUND, VERDICT_VERSION, EarlierWork, RunSpec, Start
from orchestra.core.status import Status
from orchestra.forges.forge import PullRequest
from orchestra.forges.threads import as_shown
from orchestra.journal.store import Store, new_id
from orchestra.publish.continue_branch import merge_task, merged
from orchestra.publish.destination import Destination, destination_of
from orchestra.publish.local_work import require_consent
from orchestra.publish.push_checks import fetch_remote_state
from orchestra.publish.republish import publishable_head
from orchestra.publish.task_pull import merged_into, parent_of, pull_of_task, runs_on_branch
from orchestra.records.run_secrets import private_env
from orchestra.records.stored_settings import team_of
from orchestra.records.trust import require_trust
from orchestra.repo.repository import Repository
from orchestra.repo.submodules import untrusted_addresses
from orchestra.report.pull_request import linked_issue
from orchestra.report.run_state import RunState, is_conclusive
from orchestra.report.task_story import TaskStory, read_story, work_of
from orchestra.runs import preflight, task_state
from orchestra.runs.prepare import Prepared


@dataclass(frozen=True)
class _Target:
    """What a task is brought up to."""

    commit: str
    branch: str | None
    merged_parent: str | None = None
    """The head of a task that this one was stacked on, and whose work `commit` now holds."""


def update_request(
    request: RunRequest,
    destination: Destination,
    pull: PullRequest,
    *,
    parent: PullRequest | None = None,
    prove_only: bool = False,
) -> RunRequest | None:
    """Return `request` as one that merges a pull request's base into it, or None if its head holds the base.

    `parent` is a merged pull request that it was stacked on. With `prove_only`, the run only checks the merge:
    see `is_proved`. This needs no store.
    """
    repository, story = destination.repository, read_story(pull.body) or TaskStory()
    if not pull.push_branch:
        raise UsageError(f"Pull request {pull.number} comes from a fork, so it cannot be updated from here.")
    target, head = _remote_target(destination, pull.base, parent), destination.head_of(pull)
    if not prove_only and repository.is_ancestor(target.commit, head):
        return None
    local = None if prove_only else repository.find(f"refs/heads/{pull.head}")
    unpublished = [local] if local and not repository.is_ancestor(local, head) else []
    start = merged(repository, orchestra_home(), [head, *unpublished], target.commit, target.merged_parent)
    earlier = task_state.work_of_pull(pull)
    return replace(
        request,
        goal=_goal(story.goal or as_shown(pull.title), earlier, start),
        base=target.commit,
        base_branch=target.branch,
        start=start,
        branch=pull.head,
        issue=linked_issue(pull.body),
        pull=pull.number,
        after_pull=None if parent else story.after,
        # Nobody has vouched for what the local branch has besides, so the team must.
        earlier=replace(earlier, outcome="partial") if unpublished else earlier,
        is_update=True,
        prove_only=prove_only,
        pr=not prove_only,
        approve_plan=False,
        attempts=1,
        models=(),
    )


def is_proved(run_state: RunState) -> bool:
    """Return whether an update found the head, merged with the base, to pass conclusive checks."""
    spec, proof = run_state.spec, run_state.proof
    return (
        run_state.status in (Status.SUCCEEDED, Status.INCOMPLETE)
        and not (spec.prove_only and spec.start and spec.start.conflicts)
        and proof is not None
        and proof.commit != spec.base
        and is_conclusive(proof)
    )


async def prepare_update(
    run_id: str,
    home: OrchestraHome,
    *,
    onto: str | None = None,
    publish: bool = False,
    allow_local: bool = False,
) -> Prepared | None:
    """Prepare the update of a run's task, or return None if it is up to date.

    It is pushed if the task was published before, or with `publish`.
    """
    prepared = await asyncio.to_thread(_prepare, run_id, home, onto, publish, allow_local)
    if prepared:
        await preflight.check(prepared.spec, prepared.team, Extensions(), home)
    return prepared


def _prepare(
    run_id: str, home: OrchestraHome, onto: str | None, publish: bool, allow_local: bool
) -> Prepared | None:
    with Store(home) as store:
        named = RunState.of(store.events(run_id))
        runs = runs_on_branch(store, named.spec) or [named]
        latest = next((run for run in reversed(runs) if run.head), named)
        team = team_of(store.events(latest.spec.id))
    old = latest.spec
    require_trust(old.id, home)
    repository = Repository.open(old.repository, home)
    task_state.require_idle(repository, runs)
    head = publishable_head(latest, finished=False, purpose="update")
    tips = [head, *filter(None, [repository.find(f"refs/heads/{old.branch}")])]
    pull = remote = None
    if publish := publish or any(run.pushed or run.spec.pull for run in runs):
        destination = destination_of(repository, team)
        pull, target = _published_target(destination, runs, old)
        target = _named_target(repository, team, onto, target) if onto else target
        remote, theirs = fetch_remote_state(destination, old.branch, target.branch)
        tips += filter(None, [theirs.get(old.branch)])
    else:
        target = _local_target(repository, home, old)
        target = _named_target(repository, team, onto, target) if onto else target
    if all(repository.is_ancestor(tip, target.commit) for tip in tips):
        raise UsageError(f"`{onto or target.branch}` holds the work of `{old.branch}` already.")
    start = merged(repository, home, tips, target.commit, target.merged_parent)
    was_aimed_at = pull.base if pull else old.base_branch or target.branch
    if start.commit == head and target.branch == was_aimed_at:
        return None
    _refuse_new_risks(repository, old, target.commit)
    earlier = work_of(latest)
    if not all(repository.is_ancestor(tip, head) for tip in tips):
        story = read_story(pull.body) if pull else None
        # A run elsewhere may have had the last word, and left the work unfinished.
        is_newer = (
            story and story.commit and not any(story.commit in (run.head, *run.commits) for run in runs)
        )
        earlier = (task_state.work_of_pull(pull) if pull and is_newer else earlier).with_others_commits()
    stays_stacked = target.branch == was_aimed_at and not target.merged_parent
    new = new_id()
    spec = replace(
        old,
        id=new,
        goal=_goal(old.goal.partition(BACKGROUND)[0], earlier, start),
        base=target.commit,
        base_branch=target.branch,
        start=start,
        artifacts=str(Path(old.artifacts.replace(old.id, new))),
        team=team.model_dump(mode="json", exclude=set(USER_ONLY)),
        approve_plan=False,
        attempts=1,
        pr=publish,
        from_ci=False,
        verdict_version=VERDICT_VERSION,
        pull=pull.number if pull else None,
        after_pull=old.after_pull if stays_stacked else None,
        earlier=earlier,
        is_update=True,
    )
    warnings: tuple[str, ...] = ()
    if remote:
        spec, warnings = require_consent(repository, spec, remote, allow=allow_local)
    return Prepared(spec, team, tuple(map(WarningNote, warnings)), private_env(home, old.id))


def _goal(goal: str, earlier: EarlierWork, start: Start) -> str:
    ask = "Then finish with a summary of the whole change, and a title for the merge."
    return goal + BACKGROUND + task_state.briefing(earlier, f"{merge_task(start)}\n\n{ask}")


def _published_target(
    destination: Destination, runs: Sequence[RunState], spec: RunSpec
) -> tuple[PullRequest | None, _Target]:
    """Return the task's pull request, and the remote branch that it should be merged into by now."""
    forge = destination.forge
    pull = pull_of_task(forge, runs) if forge else None
    parent = None
    if forge and pull:
        task_state.refuse_ended(pull, spec, destination.remote, forge)
        parent = parent_of(forge, pull)
    elif forge and spec.after_pull:
        parent = forge.pull_request(spec.after_pull)
    branch = pull.base if pull else spec.base_branch
    branch = branch or destination.require_forge("tell the base branch").default_branch()
    if not (forge or destination.tips(branch)):
        return None, _Target(spec.base, branch)
    return pull, _remote_target(destination, branch, parent if parent and parent.merged else None)


def _remote_target(destination: Destination, branch: str, parent: PullRequest | None) -> _Target:
    if parent and branch == parent.head:
        branch = merged_into(destination.require_forge("follow pull requests"), parent)
    return _Target(destination.tip(branch), branch, destination.head_of(parent) if parent else None)


def _local_target(repository: Repository, home: OrchestraHome, spec: RunSpec) -> _Target:
    """Return the local branch that a task started from, or that its parent has been merged into."""
    branch, merged_parent = spec.base_branch, None
    with Store(home) as store:
        while branch and (parents := runs_on_branch(store, replace(spec, branch=branch))):
            head = task_state.local_head(repository, parents)
            if not (head and task_state.is_merged_locally(repository, home, parents)):
                break
            branch, merged_parent = parents[-1].spec.base_branch, merged_parent or head
    tip = task_state.branch_tip(repository, branch) if branch else None
    return _Target(tip or spec.base, branch, merged_parent)


def _named_target(repository: Repository, team: Team, onto: str, usual: _Target) -> _Target:
    """Return the target that `--onto` names. A remote's branch is fetched first."""
    remote, _, name = onto.partition("/")
    if remote == team.pull_request.remote and name and not repository.find(f"refs/heads/{onto}"):
        commit, branch = destination_of(repository, team).tip(name), name
    else:
        commit = repository.resolve(onto)
        branch = onto if repository.refs(f"refs/heads/{onto}").get(f"refs/heads/{onto}") else ""
    if branch and branch != usual.branch:
        return _Target(commit, branch)
    # Only a commit that holds the parent's work may stand in for it, or the merge would undo that work.
    holds_parent = repository.is_ancestor(usual.commit, commit)
    return _Target(commit, usual.branch, usual.merged_parent if holds_parent else None)


def _refuse_new_risks(repository: Repository, spec: RunSpec, base: str) -> None:
    """Raise `UsageError` if the new base would reach the host in a way that the user has not trusted."""

    def risks(commit: str) -> set[object]:
        images = environment_risks(spec.environment, repository.files(commit))
        return {*((risk.value, risk.pin) for risk in images), *untrusted_addresses(repository, commit)}

    if risks(base) - risks(spec.base):
        raise UsageError(
            "The base has changed its Dockerfile, or an address for submodules or LFS, since the run was trusted."
            f" Merge it into `{spec.branch}` yourself, or start a new run."
        )
