"""Lists what a benchmark compares: each team on each engine and model, and a single agent on each as the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from orchestra.config.engines import variants
from orchestra.config.resolve import with_account
from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.evals.bench.tasks import BenchTask
from orchestra.evals.eval_run import on_engine, with_only_model
from orchestra.tools.registry import DEFAULT_TOOLS

BASELINE = "one agent"
_OF_THE_RUN = ("max_budget", "state")


@dataclass(frozen=True)
class Contender:
    """One team on one engine and model."""

    team: str
    model: str | None
    """None where each agent has its own."""
    request: RunRequest
    """Without the engine, which finding and grading tasks do not need."""
    engine: str | None = None

    @property
    def name(self) -> str:
        team = f"{self.team} ({self.engine})" if self.engine else self.team
        return f"{team} on {self.model}" if self.model else team

    @property
    def own_request(self) -> RunRequest:
        """The request with this contender's engine."""
        return on_engine(self.request, self.engine, self.model)

    def request_for(self, task: BenchTask) -> RunRequest:
        """Return the request for a run of this contender on a task."""
        # The account waits for `change`, since it must suit the contender's model.
        request = self.own_request
        settings = {**request.settings, "account": None}
        return replace(request, settings=settings, repo=task.repository, base=task.base, goal=task.goal)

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
    """Return each team on each of the request's engines, with each model that the engine can call.

    If no team is named, it is the repository's. The baseline has the settings of the first, and Orchestra's
    own loop.
    """
    pairs, request = variants(request.engine, [*dict.fromkeys(models)]), replace(request, engine=())
    teams = {
        **{str(path): replace(request, config=path) for path in configs},
        **{f"agent {id}": replace(request, agent=id) for id in agents},
        **{f"workflow {id}": replace(request, workflow=id) for id in workflows},
    } or {"team": request}
    found: list[Contender] = []
    for model in dict.fromkeys(pair.model for pair in pairs):
        engines = [pair.engine for pair in pairs if pair.model == model]
        found += (
            Contender(name, model, asked, engine) for engine in engines for name, asked in teams.items()
        )
        if baseline:
            found.append(Contender(BASELINE, model, next(iter(teams.values()))))
    return found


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
