"""The repository that an Actions job or the watcher works on, its forge, and the team on its default branch."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from orchestra.config import trust
from orchestra.config.load import load_team
from orchestra.config.run_options import build_request
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.config.schema import USER_ONLY, Team
from orchestra.config.user_settings import user_settings
from orchestra.core.engines import OWN_LOOP, split_engine
from orchestra.core.errors import OrchestraError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.forges.decision import Rules
from orchestra.forges.events import Payload
from orchestra.forges.forge import Forge
from orchestra.publish.destination import Destination, destination_of, login_for
from orchestra.repo.repository import Repository
from orchestra.report.run_state import RunState
from orchestra.runs.detach import require_detachable
from orchestra.runs.fleet import fleet_settings
from orchestra.runs.resources import model_pool


@dataclass(frozen=True)
class Inputs:
    """The inputs that the workflow gives to the action, or the user to the watcher."""

    goal: str = ""
    model: str | None = None
    review: bool = False
    approve_plan: bool = False
    account: str | None = None
    engine: tuple[str, ...] = ()

    def rules(self, team: Team) -> Rules:
        """Return the rules that decide which events start a run."""
        goal = self.goal.strip() or team.goal or ""
        return Rules(team.ci.label, goal, self.review, team.ci.max_runs, team.ci.max_budget)


@dataclass(frozen=True)
class Checkout:
    """A repository and its forge. `tip` is the default branch's commit, which `team` is read from."""

    home: OrchestraHome
    inputs: Inputs
    destination: Destination
    forge: Forge
    default_branch: str
    tip: str
    team: Team
    is_in_job: bool = True
    """A job's machine is thrown away, so it trusts the default branch. The user's own machine does not."""

    @classmethod
    def open(cls, home: OrchestraHome, inputs: Inputs) -> "Checkout":
        """Open a job's checkout, in the current folder. Its files may be a pull request's, so none is read."""
        return cls._of(destination_of(Repository.open(".", home), Team()), home, inputs, is_in_job=True)

    @classmethod
    def on_this_machine(cls, repo: str, home: OrchestraHome, inputs: Inputs) -> "Checkout":
        """Open one of the user's repositories. Raise `UsageError` if its team lacks their trust, or a key."""
        repository = Repository.open(repo, home, login_for(repo, user_settings(home, "forge")))
        # The forge has to be known before its default branch can be read, so that comes from the files at hand.
        local = _trusted_team(RunRequest(repo=repo), repository, repository.resolve(), home)
        checkout = cls._of(destination_of(repository, local), home, inputs, is_in_job=False)
        team = _trusted_team(checkout.request(math.inf), repository, checkout.tip, home)
        require_detachable(team, Extensions())
        if fleet_settings(home) is None:
            model_pool("watch", team, Extensions(), home)
        return checkout

    @classmethod
    def _of(
        cls, destination: Destination, home: OrchestraHome, inputs: Inputs, *, is_in_job: bool
    ) -> "Checkout":
        forge = destination.require_forge("answer events")
        return cls(
            home, inputs, destination, forge, forge.default_branch(), "", Team(), is_in_job
        ).refreshed()

    def refreshed(self) -> "Checkout":
        """Return the checkout with the default branch's present commit and team."""
        if (tip := self.destination.tip(self.default_branch)) == self.tip:
            return self
        team = _team_at(self.repository, tip, self.home, self.inputs)
        if not self.is_in_job and "ask_user" not in team.model_fields_set:
            # A question costs nothing while it waits on the issue.
            team = team.model_copy(update={"ask_user": True})
        return replace(self, tip=tip, team=team)

    @property
    def rules(self) -> Rules:
        return self.inputs.rules(self.team)

    @property
    def engines(self) -> list[str]:
        """The names of the engines that a run would use."""
        own = (agent.engine for agent in self.team.all_agents() if agent.engine)
        return sorted({*own, *(split_engine(engine)[0] for engine in self.inputs.engine)} - {OWN_LOOP})

    def has_team_of(self, run_state: RunState) -> bool:
        """Return whether a run has the default branch's present team, apart from a budget that was lowered for it."""
        # Read again, so that a setting which the run predates has its default.
        teams = (self.team, Team.model_validate(run_state.spec.team))
        now, then = (team.model_dump(mode="json", exclude={*USER_ONLY, "max_budget"}) for team in teams)
        return now == then

    @property
    def repository(self) -> Repository:
        return self.destination.repository

    def request(self, budget_usd: float) -> RunRequest:
        """Return a request for a run of the default branch's team, spending at most `budget_usd`."""
        options: dict[str, Any] = {"model": self.inputs.model, "account": self.inputs.account}
        options["engine"] = self.inputs.engine
        if budget_usd < self.team.budget:
            options["max_budget"] = budget_usd
        if not self.is_in_job:
            options["ask_user"] = self.team.ask_user
        where = {"repo": self.repository.root, "team_from": self.tip}
        return build_request({**options, **where, "trust": self.is_in_job})


def _trusted_team(request: RunRequest, repository: Repository, base: str, home: OrchestraHome) -> Team:
    settings = resolve_settings(request, repository, base, home, Extensions())
    trust.require(home, repository.git_dir, settings.risks)
    return settings.loaded.team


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
    return load_team(
        repository.files(commit),
        flags={"model": inputs.model, "account": inputs.account},
        config=None,
        home=home,
        engines=inputs.engine,
    ).team
