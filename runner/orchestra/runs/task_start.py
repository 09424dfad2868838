"""Deciding where a new run starts: on its task's earlier work, on the task that it comes after, or on the base."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Team
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import BACKGROUND, EarlierWork
from orchestra.forges.dependencies import depends_on, find_circle
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Forge, Issue, PullRequest
from orchestra.journal.store import Store
from orchestra.publish import task_pull
from orchestra.publish.continue_branch import change_between, diff_of, merge_task, merged
from orchestra.publish.destination import Destination, destination_of
from orchestra.repo.repository import Repository
from orchestra.report.pull_request import linked_issue
from orchestra.report.run_state import RunState
from orchestra.report.task_story import goal_key, goal_key_of, read_story, work_of
from orchestra.runs import task_state

MAX_LINKED_ISSUES = 200


@dataclass(frozen=True)
class _Parent:
    """The task that another comes after: its branch while it is unmerged, and then the branch that it went into."""

    commit: str
    branch: str | None
    pull: int | None = None
    is_merged: bool = False


class TaskStart:
    """Finds the tasks that a request continues or depends on. Nothing is asked of a forge unless it is needed."""

    def __init__(self, request: RunRequest, repository: Repository, team: Team, home: OrchestraHome) -> None:
        self._request = request
        self._repository = repository
        self._team = team
        self._home = home
        self._issues: dict[int, Issue] = {}

    def placed(self, goal: str) -> RunRequest | None:
        """Return the request with its goal and its start, or None if it simply starts from its base."""
        request = replace(self._request, goal=goal)
        if request.start or request.branch or request.base_branch or request.setup_only:
            return None
        try:
            placed = (None if request.read_only else self._continued(request)) or self._stacked(request)
        except ForgeError as error:
            raise UsageError(f"Could not find where this task starts, so nothing was run. {error}") from None
        if placed and request.include_dirty:
            raise UsageError(
                f"This task starts from `{placed.branch or placed.base_branch}`, which --include-dirty cannot"
                " add to. Commit your changes there, or drop the flag."
            )
        return placed

    def dependencies(self, number: int) -> list[int]:
        """Return what an issue depends on. One that is closed waits for nothing."""
        issue = self._issue(number)
        return depends_on(issue.body) if issue.is_open else []

    def refuse_circle(self, number: int) -> None:
        if circle := find_circle(number, self.dependencies):
            raise UsageError(
                f"These issues depend on each other in a circle: {' → '.join(f'#{n}' for n in circle)}."
                ' Take one "Depends on" out.'
            )

    def parent_for(self, number: int, dependency: int) -> _Parent | None:
        """Return the work that issue `number` waits for, or None if `dependency` is an issue that is closed."""
        issue = self._issue(dependency)
        if is_pull_request(self._forge, issue):
            return self._parent_pull(self._forge.pull_request(dependency))
        if not issue.is_open:
            return None
        if pull := task_pull.open_pull_of_issue(self._forge, dependency):
            return self._parent_pull(pull)
        runs = self._latest_task(self._runs_of_issue(dependency))
        if runs and (task_pull.pull_number(runs) or not self._request.pr):
            return self._parent_task(runs)
        raise UsageError(
            f"Issue {number} depends on #{dependency}, which has no pull request yet."
            f" Do both, with `--issue {dependency} {number}`, or close #{dependency}."
        )

    @cached_property
    def _destination(self) -> Destination:
        return destination_of(self._repository, self._team)

    @property
    def _forge(self) -> Forge:
        return self._destination.require_forge("read issues and pull requests")

    def _issue(self, number: int) -> Issue:
        if number not in self._issues:
            if len(self._issues) >= MAX_LINKED_ISSUES:
                raise UsageError(f"More than {MAX_LINKED_ISSUES} issues depend on each other. Close some.")
            try:
                self._issues[number] = self._forge.issue(number)
            except ForgeError as error:
                raise UsageError(f"Could not read issue {number}. {error}") from None
        return self._issues[number]

    def _runs_of_issue(self, number: int) -> list[RunState]:
        with Store(self._home) as store:
            return task_pull.stored_runs(store, str(self._repository.root), lambda spec: spec.issue == number)

    def _runs_on(self, branch: str) -> list[RunState]:
        with Store(self._home) as store:
            return task_pull.stored_runs(
                store, str(self._repository.root), lambda spec: spec.branch == branch
            )

    @staticmethod
    def _latest_task(runs: Sequence[RunState]) -> list[RunState]:
        """Return the runs on the branch that was last added to."""
        branch = next((run.spec.branch for run in reversed(runs) if run.head), None)
        return [run for run in runs if run.spec.branch == branch]

    def _continued(self, request: RunRequest) -> RunRequest | None:
        if request.issue is None:
            pull = self._pull_of_goal(request.goal or "") if request.pr else None
            return self._on_pull(request, pull) if pull else None
        runs = self._runs_of_issue(request.issue)
        task_state.refuse_live(runs)
        if pull := task_pull.open_pull_of_issue(self._forge, request.issue):
            return self._on_pull(request, pull)
        if not (runs := self._latest_task(runs)):
            return None
        if pull := task_pull.pull_of_task(self._forge, runs):
            return self._on_pull(request, pull) if pull.is_open else None
        return self._on_local_branch(request, runs)

    def _pull_of_goal(self, goal: str) -> PullRequest | None:
        key, base = goal_key(goal, self._team.model_dump(mode="json").get("state")), self._request.base

        def matches(pull: PullRequest) -> bool:
            if linked_issue(pull.body) or base not in (None, "HEAD", pull.base, f"origin/{pull.base}"):
                return False
            if story := read_story(pull.body):
                return story.goal_key == key
            return pull.head in stored

        with Store(self._home) as store:
            same = task_pull.stored_runs(store, str(self._repository.root), lambda s: goal_key_of(s) == key)
        stored = {run.spec.branch for run in same}
        try:
            return task_pull.our_open_pull(self._forge, matches)
        except (ForgeError, UsageError):
            # A forge that is down stops no run, and a missing one is reported with the other problems.
            return None

    def _on_pull(self, request: RunRequest, pull: PullRequest) -> RunRequest:
        runs, story = self._runs_on(pull.head), read_story(pull.body)
        task_state.refuse_live(runs)
        self._destination.deepen(pull.base)
        heads = [self._destination.head_of(pull), self._repository.find(f"refs/heads/{pull.head}")]
        last = next((run for run in reversed(runs) if run.head), None)
        is_latest = last and (not story or last.head == story.commit or last.head != last.pushed)
        earlier = work_of(last) if last and is_latest else task_state.work_of_pull(pull)
        request = replace(
            request, base_branch=pull.base, pull=pull.number, after_pull=story.after if story else None
        )
        return self._on_branch(request, pull.head, heads, self._destination.tip(pull.base), earlier)

    def _on_local_branch(self, request: RunRequest, runs: Sequence[RunState]) -> RunRequest | None:
        last = next(run for run in reversed(runs) if run.head)
        spec, head = last.spec, self._repository.find(f"refs/heads/{last.spec.branch}")
        if head is None or task_state.is_merged_locally(self._repository, self._home, runs):
            return None
        request = replace(request, base_branch=spec.base_branch, after_pull=spec.after_pull)
        return self._on_branch(request, spec.branch, [head], spec.base, work_of(last))

    def _on_branch(
        self, request: RunRequest, branch: str, heads: Sequence[str | None], target: str, earlier: EarlierWork
    ) -> RunRequest:
        repository = self._repository
        task_state.refuse_checked_out(repository, branch)
        start = merged(repository, self._home, list(filter(None, heads)))
        change = change_between(repository, target, start.commit)
        ask = [
            f"Your files hold that work.\n\n{diff_of(repository, change)}",
            *([merge_task(start)] if len(start.parents) > 1 else []),
            "Do what the goal still needs. Finish with a summary of the whole change, and a title for your own"
            " commit.",
        ]
        goal = request.goal or ""
        goal += "\n\n" if BACKGROUND in goal else BACKGROUND
        goal += task_state.briefing(earlier, "\n\n".join(ask))
        return replace(request, goal=goal, base=change.base, start=start, branch=branch, earlier=earlier)

    def _stacked(self, request: RunRequest) -> RunRequest | None:
        parents: dict[str, _Parent | None] = {}
        if request.after:
            with Store(self._home) as store:
                row = store.find(request.after, str(self._repository.root))
                named = RunState.of(store.events(row.id)).standing_at(row.status)
            if named.spec.repository != str(self._repository.root):
                raise UsageError(f"Run {row.id} is of another repository, {named.spec.repository}.")
            parents[f"run {row.id}"] = self._parent_task(self._runs_on(named.spec.branch) or [named])
        if request.issue and not request.read_only:
            self.refuse_circle(request.issue)
            parents |= {f"#{n}": self.parent_for(request.issue, n) for n in self.dependencies(request.issue)}
        parent = self._last_of(parents) if parents else None
        if parent is None:
            return None
        return replace(request, base=parent.commit, base_branch=parent.branch, after_pull=parent.pull)

    def _last_of(self, parents: dict[str, _Parent | None]) -> _Parent | None:
        """Return the parent that holds the work of all the others."""
        unmerged = {name: parent for name, parent in parents.items() if parent and not parent.is_merged}
        for parent in unmerged.values():
            if all(self._repository.is_ancestor(other.commit, parent.commit) for other in unmerged.values()):
                return parent
        if unmerged:
            raise UsageError(
                f"This task comes after {' and '.join(unmerged)}, and none of those holds the others' work."
                " A task is stacked on one branch: merge the others first."
            )
        if self._request.base:
            return None
        if merged_parent := next(filter(None, parents.values()), None):
            return merged_parent
        # Whatever closed those issues is on the remote, and may not have been pulled.
        branch = self._forge.default_branch()
        return _Parent(self._destination.tip(branch), branch, is_merged=True)

    def _parent_task(self, runs: Sequence[RunState]) -> _Parent:
        task_state.refuse_live(runs)
        spec = runs[-1].spec
        if task_pull.pull_number(runs) and (pull := task_pull.pull_of_task(self._forge, runs)):
            return self._parent_pull(pull)
        if not (head := task_state.local_head(self._repository, runs)):
            raise UsageError(f"Run {spec.id} changed nothing, so there is no branch to start from.")
        if spec.base_branch and task_state.is_merged_locally(self._repository, self._home, runs):
            tip = task_state.branch_tip(self._repository, spec.base_branch)
            return _Parent(tip or head, spec.base_branch, is_merged=True)
        if self._request.pr and not any(run.pushed for run in runs):
            raise UsageError(
                f"Run {spec.id} has no pull request yet, so there is none to stack on."
                f" Open it with `orchestra publish {spec.id}`, or drop --pr."
            )
        return _Parent(head, spec.branch)

    def _parent_pull(self, pull: PullRequest) -> _Parent:
        if pull.merged:
            branch = task_pull.merged_into(self._forge, pull)
            return _Parent(self._destination.tip(branch), branch, is_merged=True)
        if not pull.is_open:
            raise UsageError(f"This task comes after {pull.url}, which was closed without being merged.")
        if not pull.push_branch:
            raise UsageError(f"This task comes after {pull.url}, which is a fork's. Merge that first.")
        return _Parent(self._destination.head_of(pull), pull.head, pull.number)


def is_pull_request(forge: Forge, issue: Issue) -> bool:
    """Return whether what was read as an issue is a pull request, as it can be where they share their numbers."""
    return "/pull" in issue.url.removeprefix(f"{forge.server.web_url}/{forge.repository}")
