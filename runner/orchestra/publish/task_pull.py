"""Finding a task's one pull request, and its runs in the store."""

import re
from collections.abc import Callable, Sequence

from orchestra.core.spec import RunSpec
from orchestra.forges.bodies import is_marked
from orchestra.forges.decision import BRANCH_PREFIX
from orchestra.forges.forge import Forge, PullRequest
from orchestra.journal.store import Store
from orchestra.report.pull_request import linked_issue
from orchestra.report.run_state import RunState
from orchestra.report.task_story import read_story

MAX_SEARCHED_RUNS = 1_000
_MAX_STACK = 100
_NUMBER = re.compile(r"/(\d{1,9})/?$")


def open_pull_of_issue(forge: Forge, number: int) -> PullRequest | None:
    """Return our open pull request that closes this issue: the oldest, should there be several."""
    return our_open_pull(forge, lambda pull: linked_issue(pull.body) == number)


def our_open_pull(forge: Forge, matches: Callable[[PullRequest], bool]) -> PullRequest | None:
    """Return the oldest of our open pull requests that matches."""
    pulls = sorted(forge.open_pull_requests(), key=lambda pull: pull.number)
    return next((pull for pull in pulls if matches(pull) and is_ours(forge, pull)), None)


def is_ours(forge: Forge, pull: PullRequest) -> bool:
    """Return whether Orchestra opened a pull request. Anyone can copy the mark, so its author counts too."""
    if not (is_marked(pull.body) and (pull.push_branch or "").startswith(BRANCH_PREFIX)):
        return False
    # The forges' own CI accounts are not among a repository's writers.
    is_app = pull.author.endswith("[bot]") or (forge.server.kind, pull.author) == ("gitea", "gitea-actions")
    return is_app or pull.author == forge.login() or forge.can_write(pull.author)


def stored_runs(store: Store, root: str, matches: Callable[[RunSpec], bool]) -> list[RunState]:
    """Return the matching runs among a repository's latest, oldest first. Runs that only read are left out."""
    found = []
    for row in reversed(store.runs(repository=root, limit=MAX_SEARCHED_RUNS, trials=False)):
        first = store.events(row.id, kinds=[RunSpec.kind])
        if first and matches(spec := RunSpec.of(first[0])) and not (spec.read_only or spec.prove_only):
            found.append(RunState.of(store.events(row.id)).standing_at(row.status))
    return found


def runs_on_branch(store: Store, spec: RunSpec) -> list[RunState]:
    """Return the stored runs of the task that this run belongs to, oldest first."""
    return stored_runs(store, spec.repository, lambda other: other.branch == spec.branch)


def pull_number(runs: Sequence[RunState]) -> int | None:
    """Return the number of the pull request that a task's runs last opened or continued."""
    for run_state in reversed(runs):
        if match := _NUMBER.search(run_state.pr_url or ""):
            return int(match[1])
        if run_state.spec.pull:
            return run_state.spec.pull
    return None


def pull_of_task(forge: Forge, runs: Sequence[RunState]) -> PullRequest | None:
    """Return a task's pull request, open or not."""
    branch = runs[-1].spec.branch
    if found := forge.find_pull_request(branch):
        return found
    return forge.pull_request(number) if (number := pull_number(runs)) else None


def parent_of(forge: Forge, pull: PullRequest) -> PullRequest | None:
    """Return the pull request that this one is stacked on."""
    story = read_story(pull.body)
    return forge.pull_request(story.after) if story and story.after else None


def merged_into(forge: Forge, pull: PullRequest) -> str:
    """Return the branch that a merged pull request's work has reached, through parents that have merged too."""
    for _ in range(_MAX_STACK):
        parent = parent_of(forge, pull) if pull.base.startswith(BRANCH_PREFIX) else None
        if not (parent and parent.merged and parent.head == pull.base):
            break
        pull = parent
    return pull.base
