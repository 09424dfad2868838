"""Lists what a benchmark compares: each team on each model, and a single agent on each as the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra.config.resolve import with_account
from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.evals.bench.tasks import Task
from orchestra.evals.eval_run import with_only_model
from orchestra.tools.registry import DEFAULT_TOOLS

BASELINE = "one agent"
_OF_THE_RUN = ("max_budget", "state")


@dataclass(frozen=True)
class Contender:
    """One team on one model."""

    team: str
    model: str | None
    """None where each agent has its own."""
    request: RunRequest

    @property
    def name(self) -> str:
        return f"{self.team} on {self.model}" if self.model else self.team

    def request_for(self, task: Task) -> RunRequest:
        """Return the request for a run of this contender on a task."""
        # The account waits for `change`, since it must suit the contender's model.
        settings = {**self.request.settings, "account": None}
        return replace(self.request, settings=settings, repo=task.repository, base=task.base, goal=task.goal)

    def change(self, team: Team) -> Team:
        """Return a loaded team with this contender's agents, model and account."""
        team = with_only_model(baseline_team(team) if self.team == BASELINE else team, self.model)
        account = self.request.settings.get("account")
        return with_account(team, account) if account else team


def contenders(
    request: RunRequest,
    *,
    configs: Sequence[Path] = (),
    agents: Sequence[str] = (),
    workflows: Sequence[str] = (),
    models: Sequence[str] = (),
    baseline: bool = True,
) -> list[Contender]:
    """Return each team on each model.

    If no team is named, it is the repository's. The baseline has the settings of the first.
    """
    teams = {
        **{str(path): replace(request, config=path) for path in configs},
        **{f"agent {id}": replace(request, agent=id) for id in agents},
        **{f"workflow {id}": replace(request, workflow=id) for id in workflows},
    } or {"team": request}
    if baseline:
        teams[BASELINE] = next(iter(teams.values()))
    chosen: list[str | None] = [*dict.fromkeys(models)] or [None]
    return [Contender(name, model, asked) for model in chosen for name, asked in teams.items()]


def baseline_team(team: Team) -> Team:
    """Return the team's run settings with one agent in place of its members.

    That agent has the leader's model, the workspace tools and no instruction.
    """
    with_models = [agent for agent in team.all_agents() if not agent.kind]
    leader = next(
        (agent for agent in with_models if agent.id == team.supervisor), next(iter(with_models), team)
    )
    model = {name: getattr(leader, name) for name in ModelSettings.model_fields}
    group = Group(agents=[Agent(id="lead", tools=DEFAULT_TOOLS, **model)], supervisor="lead")
    return team.model_copy(
        update={name: getattr(group, name) for name in Group.model_fields if name not in _OF_THE_RUN}
    )
