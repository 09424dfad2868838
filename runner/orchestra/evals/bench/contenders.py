"""Who takes part: each team on each model, and one agent alone on each model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra.config.resolve import with_account
from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.core.tool_names import DEFAULT_TOOLS
from orchestra.evals.bench.tasks import Task
from orchestra.evals.trials import all_on

BASELINE = "one agent"
_OF_THE_RUN = ("max_budget", "state")


@dataclass(frozen=True)
class Contender:
    team: str
    model: str | None
    """None where each agent has its own."""
    request: RunRequest

    @property
    def name(self) -> str:
        return f"{self.team} on {self.model}" if self.model else self.team

    def request_for(self, task: Task) -> RunRequest:
        # The account waits for `change`, since it must suit the contender's model.
        settings = {**self.request.settings, "account": None}
        return replace(self.request, settings=settings, repo=task.repository, base=task.base, goal=task.goal)

    def change(self, team: Team) -> Team:
        team = all_on(alone(team) if self.team == BASELINE else team, self.model)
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
    """With no team named, the repository's. The baseline has the settings of the first."""
    teams = {
        **{str(path): replace(request, config=path) for path in configs},
        **{f"agent {id}": replace(request, agent=id) for id in agents},
        **{f"workflow {id}": replace(request, workflow=id) for id in workflows},
    } or {"team": request}
    if baseline:
        teams[BASELINE] = next(iter(teams.values()))
    chosen: list[str | None] = [*dict.fromkeys(models)] or [None]
    return [Contender(name, model, asked) for model in chosen for name, asked in teams.items()]


def alone(team: Team) -> Team:
    """The run's settings, with one agent that has the leader's model, the workspace tools and no instruction."""
    thinking = [agent for agent in team.all_agents() if not agent.kind]
    leader = next((agent for agent in thinking if agent.id == team.supervisor), next(iter(thinking), team))
    model = {name: getattr(leader, name) for name in ModelSettings.model_fields}
    group = Group(agents=[Agent(id="lead", tools=DEFAULT_TOOLS, **model)], supervisor="lead")
    return team.model_copy(
        update={name: getattr(group, name) for name in Group.model_fields if name not in _OF_THE_RUN}
    )
