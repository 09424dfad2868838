"""A task: one issue or goal, with its branch, its pull request and all its runs."""

import re
from dataclasses import dataclass
from typing import Any

from orchestra.journal.store import RunRow
from orchestra.tasks.pull_states import KnownPull
from orchestra.tasks.watched import TaskState

_PUBLIC_FIELDS = ("id", "issue", "title", "state", "pr_url", "runs", "cost_usd")


@dataclass(frozen=True)
class Task:
    """A task, as a list shows it."""

    id: str
    """`issue-N`, or else the id of its first run."""
    issue: int | None
    title: str
    state: TaskState
    pr_url: str | None
    runs: tuple[str, ...]
    """The ids of its runs, oldest first. Some may have run on another machine."""
    cost_usd: float | None
    """None if a model's price is unknown."""
    repository: str
    updated: float
    reason: str = ""
    """Why it is in this state, where its run does not say."""
    issue_url: str = ""
    branch: str = ""
    head: str = ""
    """The last commit that one of its runs made."""
    verified: bool | None = None
    stored_runs: tuple[str, ...] = ()
    """Those of its runs that this machine has."""
    run: RunRow | None = None
    """The run that is live, or else the last that bears on its state."""
    pull: KnownPull | None = None

    @property
    def can_merge(self) -> bool:
        """Whether its pull request was last seen open and not a draft, with no run at work on it."""
        is_idle = self.state in ("in_review", "needs_you")
        return is_idle and self.pull is not None and self.pull.state == "open" and not self.pull.draft

    @property
    def cost(self) -> str:
        """Its cost to the cent, so that a column of costs lines up."""
        if self.cost_usd is None:
            return "cost unknown"
        return "<$0.01" if 0 < self.cost_usd < 0.005 else f"${self.cost_usd:,.2f}"

    def to_data(self) -> dict[str, Any]:
        """Return the task as `orchestra tasks --json` prints it."""
        return {name: getattr(self, name) for name in _PUBLIC_FIELDS}


def pull_number(url: str | None) -> int | None:
    """Return the number at the end of a pull request's address."""
    return int(match[1]) if url and (match := re.search(r"/(\d{1,12})/?$", url)) else None


def issue_url_beside(pr_url: str | None, issue: int | None) -> str:
    """Return the address of an issue in the same repository as a pull request, or an empty string."""
    match = issue and pr_url and re.fullmatch(r"(.*)/(?:pulls?|merge_requests)/\d+/?", pr_url)
    return f"{match[1]}/issues/{issue}" if match else ""
