"""A CI job's checkout, its forge, and the team on the default branch."""

import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestra.config.load import load_team
from orchestra.config.run_options import build_request
from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Team
from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.forges.decision import Rules
from orchestra.forges.errors import ForgeError
from orchestra.forges.events import Payload
from orchestra.forges.forge import Forge
from orchestra.publish.destination import Destination, destination_of
from orchestra.repo.repository import Repository


@dataclass(frozen=True)
class Inputs:
    """The inputs that the workflow gives to the action."""

    goal: str = ""
    model: str | None = None
    review: bool = False
    approve_plan: bool = False
    account: str | None = None

    def rules(self, team: Team) -> Rules:
        """Return the rules that decide which events start a run."""
        goal = self.goal.strip() or team.goal or ""
        return Rules(team.ci.label, goal, self.review, team.ci.max_runs, team.ci.max_budget)


@dataclass(frozen=True)
class Checkout:
    """The repository that a job runs in. `tip` is the default branch's commit, which `team` is read from."""

    home: OrchestraHome
    inputs: Inputs
    destination: Destination
    forge: Forge
    default_branch: str
    tip: str
    team: Team

    @classmethod
    def open(cls, home: OrchestraHome, inputs: Inputs) -> "Checkout":
        """Open the checkout in the current folder. Its files may be a pull request's, so none of them is
        read.
        """
        destination = destination_of(Repository.open(".", home), Team())
        forge = destination.require_forge("answer events")
        branch = forge.default_branch()
        if (tip := destination.tips(branch).get(branch)) is None:
            raise ForgeError("base_missing", f"`{destination.remote}` has no branch `{branch}`")
        team = _team_at(destination.repository, tip, home, inputs)
        return cls(home, inputs, destination, forge, branch, tip, team)

    @property
    def repository(self) -> Repository:
        return self.destination.repository

    def request(self, budget_usd: float) -> RunRequest:
        """Return a request for a run of the default branch's team, spending at most `budget_usd`."""
        options: dict[str, Any] = {"model": self.inputs.model, "account": self.inputs.account}
        if budget_usd < self.team.budget:
            options["max_budget"] = budget_usd
        return build_request({**options, "repo": self.repository.root, "team_from": self.tip, "trust": True})


def job_id() -> int | None:
    """Return the id of the GitHub Actions run that this process is in, if any."""
    number = os.environ.get("GITHUB_RUN_ID", "")
    return int(number) if number.isdecimal() else None


def local_team(payload: Payload, home: OrchestraHome, inputs: Inputs) -> Team:
    """Return the default branch's team as this clone last fetched it, for a decision made without the forge."""
    with suppress(OrchestraError, LookupError, TypeError):
        repository = Repository.open(".", home)
        branch = payload["repository"]["default_branch"]
        if tip := repository.find(f"refs/remotes/origin/{branch}") or repository.find(f"refs/heads/{branch}"):
            return _team_at(repository, tip, home, inputs)
    return Team()


def _team_at(repository: Repository, commit: str, home: OrchestraHome, inputs: Inputs) -> Team:
    return load_team(repository.files(commit), flags={"model": inputs.model}, config=None, home=home).team
