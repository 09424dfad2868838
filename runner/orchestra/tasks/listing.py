"""Lists tasks, from the stored runs, what the watcher has seen, and the last known state of the forge."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.journal.moved_repos import follow_move
from orchestra.journal.store import Store
from orchestra.journal.usage import repositories
from orchestra.runs.fleet import fleet_of
from orchestra.tasks.forge_poller import ForgePoller
from orchestra.tasks.local_merges import Fate, fates_of
from orchestra.tasks.pull_states import KnownPull, load_pull_states
from orchestra.tasks.run_facts import StoredRun, stored_runs
from orchestra.tasks.task import Task, issue_url_beside, pull_number
from orchestra.tasks.watched import TaskState, WatchedTask, load_watched

ORDER: tuple[TaskState, ...] = ("needs_you", "working", "in_review", "queued", "blocked", "merged", "closed")
_FORGE_SECONDS = 20
_NEWEST_ON_A_FLEET = 50
_NOTHING_TO_DO = (Status.SUCCEEDED, Status.NO_CHANGES, Status.CANCELLED)
_UNFINISHED = (Status.WAITING, Status.INTERRUPTED)


@dataclass(frozen=True)
class Listing:
    """Tasks in the order of `ORDER`, each state's newest first. Merged and closed ones are mixed."""

    tasks: list[Task]
    warnings: list[str]
    """Says where the forge could not be asked, so that the last known states are shown."""
    unsettled: dict[str, list[int]]
    """For each repository, the pull requests that are not known to be merged or closed, newest first."""


async def list_tasks(*, repo: str | Path | None = None) -> list[Task]:
    """Return the tasks of a repository, or by default of all, with those that need a person first.

    If the forge cannot be asked, the last known states are returned, and a warning is logged.
    """
    listing = await current_listing(repo)
    for warning in listing.warnings:
        logging.getLogger("orchestra").warning(warning)
    return listing.tasks


async def current_listing(repo: str | Path | None) -> Listing:
    """Return the listing, after asking the fleet and the forge."""
    home = orchestra_home()
    here = await asyncio.to_thread(follow_move, repo or ".", home)
    if repo and not here:
        raise UsageError(f"{Path(repo).resolve()} is not in a Git repository.")
    if fleet := fleet_of(home):
        await fleet.discover(here, limit=_NEWEST_ON_A_FLEET)

    def look() -> Listing:
        roots = [here] if repo and here else known_repositories(home, here)
        listing = known_listing(home, roots)
        if not listing.unsettled:
            return listing
        poller = ForgePoller(home)
        poller.refresh_soon(listing.unsettled)
        is_done, listing = poller.wait(_FORGE_SECONDS), known_listing(home, roots)
        if not is_done:
            listing.warnings.append("The forge is slow to answer, so pull requests are shown as last seen.")
        return listing

    return await asyncio.to_thread(look)


def known_repositories(home: OrchestraHome, here: str | None) -> list[str]:
    """Return `here`, and then the repositories that have runs."""
    with Store(home) as store:
        return list(dict.fromkeys(filter(None, [here, *repositories(store)])))


def known_listing(home: OrchestraHome, roots: Iterable[str]) -> Listing:
    """Return the listing from what is on this machine, with no request to a forge."""
    listing = Listing([], [], {})
    for root in roots:
        _add_repository(listing, home, root)
    done = ORDER.index("merged")
    listing.tasks.sort(key=lambda task: (min(ORDER.index(task.state), done), -task.updated))
    return listing


@dataclass
class _Group:
    """What is known of one task."""

    issue: int | None
    runs: list[StoredRun] = field(default_factory=list)
    watched: WatchedTask | None = None

    @property
    def work(self) -> StoredRun | None:
        """The last run that landed a commit."""
        return next((run for run in reversed(self.runs) if run.facts.head), None)

    @property
    def current(self) -> StoredRun | None:
        """The last live run, or else the last that could change files, or else the last."""
        ranked = reversed(self.runs)
        return max(ranked, key=lambda run: (run.row.status.is_live, not run.facts.read_only), default=None)

    @property
    def published(self) -> tuple[str | None, str]:
        """The address and the branch of the latest pull request."""
        found = [(run.facts.pr_url, run.facts.branch) for run in self.runs if run.facts.pr_url][-1:]
        if self.watched and self.watched.pr_url:
            found.append((self.watched.pr_url, self.watched.branch))
        return max(found, key=lambda pair: pull_number(pair[0]) or 0, default=(None, ""))


class _Known(NamedTuple):
    """What is known of a repository, besides its runs."""

    root: str
    pulls: Mapping[int, KnownPull]
    checked: float
    """When the forge last answered."""
    fates: Mapping[str, Fate]
    any_pr_url: str | None
    """Shows where the repository's issues are."""


def _add_repository(listing: Listing, home: OrchestraHome, root: str) -> None:
    with Store(home) as store:
        groups = _grouped(stored_runs(store, root), load_watched(home, root))
    states = load_pull_states(home, root)
    pulls = {pull.number: pull for pull in states.pulls}
    local = [
        work.facts for group in groups if (work := group.work) and work.facts.branch != group.published[1]
    ]
    fates = fates_of(home, root, local)
    any_pr_url = next((pull.url for pull in states.pulls if pull.url), None)
    tasks = [_task(_Known(root, pulls, states.checked, fates, any_pr_url), group) for group in groups]
    listing.tasks.extend(tasks)
    settled = {pull.number for pull in states.pulls if pull.state != "open"}
    numbers = {pull_number(task.pr_url) for task in tasks if task.state != "merged"}
    if unsettled := sorted(filter(None, numbers - settled), reverse=True):
        listing.unsettled[root] = unsettled
        if states.trouble:
            listing.warnings.append(
                f"{Path(root).name}: pull requests are shown as last seen. {states.trouble}"
            )


def _grouped(runs: list[StoredRun], watched: list[WatchedTask]) -> list[_Group]:
    """Group by issue, or else by branch. A run with no issue joins the issue that its branch is for."""
    issues = {run.facts.branch: run.facts.issue for run in runs if run.facts.issue}
    issues |= {task.branch: task.issue for task in watched if task.issue}
    groups: dict[int | str, _Group] = {}

    def group_of(issue: int | None, branch: str, name: str) -> _Group:
        issue = issue or (issues.get(branch) if branch else None)
        return groups.setdefault(issue or branch or name, _Group(issue))

    of_run = {}
    for run in runs:
        of_run[run.row.id] = group = group_of(run.facts.issue, run.facts.branch, run.row.id)
        group.runs.append(run)
    for task in watched:
        own = None if task.issue or task.branch else next(filter(None, map(of_run.get, task.runs)), None)
        (own or group_of(task.issue, task.branch, task.title)).watched = task
    return list(groups.values())


def _task(known: _Known, group: _Group) -> Task:
    watched, current, work = group.watched, group.current, group.work
    pr_url, pr_branch = group.published
    pull = known.pulls.get(pull_number(pr_url) or 0)
    # The number may be from another remote than the one that was asked.
    pull = pull if pull and (not pr_branch or pull.branch in (pr_branch, "")) else None
    state, reason = _state(group, pull, known.fates.get(work.facts.head) if work else None)
    verified = work.facts.verified if work else watched.verified if watched else None
    is_seen_since = work and work.facts.pr_url and known.checked > work.row.updated
    if work and is_seen_since and pull and pull.head not in ("", work.facts.head):
        # The verdict of the stored run is about another commit.
        verified = watched.verified if watched and work.row.id not in watched.runs[-1:] else None
        reason = reason or "The pull request has other commits than its last run here." * (
            state == "in_review"
        )
    own = [run.row.id for run in group.runs]
    runs = tuple(dict.fromkeys([*(watched.runs if watched else ()), *own]))
    first_line = group.runs[0].row.goal.lstrip()[:500].partition("\n")[0].lstrip("# ") if own else ""
    title = one_line((watched and watched.title) or first_line, 140)
    return Task(
        id=f"issue-{group.issue}" if group.issue else runs[0] if runs else _id_without_runs(pr_url, title),
        issue=group.issue,
        title=title,
        state=state,
        pr_url=pr_url,
        runs=runs,
        cost_usd=_cost(group),
        repository=known.root,
        updated=max([watched.seen if watched else 0, *(run.row.updated for run in group.runs)]),
        reason=reason,
        issue_url=(watched and watched.issue_url)
        or issue_url_beside(pr_url or known.any_pr_url, group.issue),
        branch=work.facts.branch if work else pr_branch,
        head=work.facts.head if work else "",
        verified=verified,
        stored_runs=tuple(own),
        run=current.row if current else None,
        pull=pull,
    )


def _id_without_runs(pr_url: str | None, title: str) -> str:
    number = pull_number(pr_url)
    return f"pull-{number}" if number else "goal-" + "-".join(filter(str.isalnum, title.lower().split()))[:40]


def _state(group: _Group, pull: KnownPull | None, fate: Fate | None) -> tuple[TaskState, str]:
    """Return a task's state, and the reason for it unless that is its run's to give."""
    current, watched, (pr_url, pr_branch) = group.current, group.watched, group.published
    if current and current.row.status.is_live:
        return "working" if current.row.status is Status.RUNNING else "queued", ""
    # A later run on another branch has started the task again.
    is_restarted = bool(current and pr_branch and current.facts.branch != pr_branch and not _is_newer(group))
    is_awaited = watched is not None and watched.pr_url != pr_url and _is_newer(group)
    if pull and pull.state != "open" and not (is_restarted or is_awaited):
        return pull.state, ""
    has_open_pull = bool(pr_url) and (pull is None or pull.state == "open")
    if watched and (_is_newer(group) or (watched.state == "merged" and not is_restarted)):
        return watched.state, watched.reason
    assert current
    status = current.row.status
    if fate and not has_open_pull and current is group.work and status not in _UNFINISHED:
        return ("merged", "") if fate == "merged" else ("closed", "Its branch was deleted.")
    if status not in _NOTHING_TO_DO:
        return "needs_you", ""
    if has_open_pull:
        return "in_review", ""
    if fate == "merged":
        return "merged", ""
    work = group.work
    has_work = (
        work and not fate and work.facts.branch != pr_branch and work.row.status is not Status.CANCELLED
    )
    return "in_review" if has_work else "closed", ""


def _is_newer(group: _Group) -> bool:
    """Return whether the watcher's word on a task is later than anything that its stored runs did."""
    changes = (run.row.updated for run in group.runs if not run.facts.read_only)
    return group.watched is not None and group.watched.seen >= max(changes, default=0)


def _cost(group: _Group) -> float | None:
    costs = {run.row.id: run.row.cost_usd for run in group.runs}
    if None in costs.values():
        return None
    stored, watched = sum(filter(None, costs.values()), 0.0), group.watched
    if watched is None:
        return stored
    unreported = sum(cost or 0 for run_id, cost in costs.items() if run_id not in watched.runs)
    return max(stored, watched.cost_usd + unreported)
