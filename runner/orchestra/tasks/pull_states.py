"""The last known state of a repository's pull requests, and how it is brought up to date."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from orchestra.core.codec import from_data, to_data
from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.tasks.list_cache import ListCache

if TYPE_CHECKING:
    from orchestra.forges.forge import Forge, PullRequest

LOOKUPS_AT_ONCE = 50


@dataclass(frozen=True)
class KnownPull:
    """A pull request, as it was last seen."""

    number: int
    state: Literal["open", "merged", "closed"]
    url: str = ""
    branch: str = ""
    """Empty for a fork's, and for one that the forge no longer has."""
    base: str = ""
    head: str = ""
    draft: bool = False

    @classmethod
    def of(cls, pull: "PullRequest") -> "KnownPull":
        state: Literal["open", "merged", "closed"] = (
            "merged" if pull.merged else "open" if pull.is_open else "closed"
        )
        return cls(pull.number, state, pull.url, pull.push_branch or "", pull.base, pull.head_sha, pull.draft)


@dataclass(frozen=True)
class PullStates:
    """What is known of one repository's pull requests."""

    pulls: list[KnownPull] = field(default_factory=list)
    trouble: str = ""
    """Why the last look at the forge was not complete."""
    checked: float = 0.0
    """When the forge last answered, in seconds since 1970."""


def load_pull_states(home: OrchestraHome, root: str) -> PullStates:
    try:
        return from_data(PullStates, ListCache(home, root, "pulls").load())
    except (TypeError, ValueError):
        return PullStates()


def remember_pull(home: OrchestraHome, root: str, pull: KnownPull) -> None:
    """Record the state of one pull request."""
    states = load_pull_states(home, root)
    others = [known for known in states.pulls if known.number != pull.number]
    _save(home, root, replace(states, pulls=[*others, pull]))


def refresh_pull_states(home: OrchestraHome, root: str, numbers: Sequence[int]) -> None:
    """Ask the forge about these pull requests, the first ones first, and record its answers or its failure.

    It is asked for the open ones, and then only about those that have left that list since the last time.
    """
    # Imported late: a list of tasks with no open pull request needs no settings and no HTTP client.
    from orchestra.tasks.repository_forge import forge_of

    seen: dict[int, KnownPull] = {}
    checked = load_pull_states(home, root).checked
    try:
        forge = forge_of(home, root, patient=False)
        seen = {pull.number: KnownPull.of(pull) for pull in forge.open_pull_requests()}
        left = [number for number in numbers if number not in seen]
        for number in left[:LOOKUPS_AT_ONCE]:
            seen[number] = _look_up(forge, number)
        checked, later = time.time(), len(left) - LOOKUPS_AT_ONCE
        trouble = f"{later:,} older ones are left for the next look at the forge." if later > 0 else ""
    except OrchestraError as error:
        trouble = str(error)
    # Read again, since a merge from the board may have been recorded while the forge was being asked.
    pulls = {pull.number: pull for pull in load_pull_states(home, root).pulls}
    for number in numbers if seen else ():
        if number in seen and not (number in pulls and pulls[number].state == "merged"):
            pulls[number] = seen[number]
    pulls |= {n: pull for n, pull in seen.items() if n in pulls and pulls[n].state == "closed"}
    _save(home, root, PullStates(list(pulls.values()), trouble, checked))


def _look_up(forge: "Forge", number: int) -> KnownPull:
    from orchestra.forges.errors import unless_gone

    with unless_gone():
        return KnownPull.of(forge.pull_request(number))
    return KnownPull(number, "closed")


def _save(home: OrchestraHome, root: str, states: PullStates) -> None:
    ListCache(home, root, "pulls").save(to_data(states))
