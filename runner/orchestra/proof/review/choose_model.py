"""Choosing the model that reviews a run's change, if any."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestra.agents.model_choice import choice_of
from orchestra.config.model_choice import inherited
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.core.model import Model
from orchestra.models.pool import ModelPool
from orchestra.models.recorded import RecordedModel

REVIEWER = "auto-review"


@dataclass(frozen=True)
class ReviewerChoice:
    """Decides whether a team's change is reviewed, and on which model."""

    python_models: Mapping[str, Model]
    """The models that the caller passed as Python objects, by name."""
    is_replay: bool

    def is_reviewed(self, team: Team, models: ModelPool) -> bool:
        """Return whether the change gets a review.

        A person or a Python object reviews only when named, since its script may not expect the request.
        """
        if team.auto_review is not True or self._is_recorded:
            return self.named_reviewer(team) is not None
        return self.on_top_model(team, models) is not None

    def on_top_model(self, team: Team, models: ModelPool, *, any_model: bool = False) -> Agent | None:
        """Return an agent of the runner's own, with the top agent's model settings.

        Return None if that model is a person or a script, unless `any_model` will do.
        """
        if (top := _top_agent(team)) is None:
            return None
        name = models.for_agent(choice_of(top)).name
        is_scripted = self._is_recorded or name in self.python_models or name.partition("/")[0] == "manual"
        return _with_model_of(top) if any_model or not is_scripted else None

    def reviewer(self, team: Team) -> Agent:
        """Return the reviewer, on the model that `auto_review` names or else on the top agent's."""
        return self.named_reviewer(team) or _with_model_of(_top_agent(team) or team)

    def named_reviewer(self, team: Team) -> Agent | None:
        """Return the reviewer on the model that `auto_review` names, or None if it names none."""
        if isinstance(team.auto_review, bool) or self._is_recorded:
            return None
        agent = Agent(id=REVIEWER, model=team.auto_review)
        return agent.model_copy(update=inherited(agent, team))

    @property
    def _is_recorded(self) -> bool:
        models = self.python_models.values()
        return self.is_replay or any(isinstance(model, RecordedModel) for model in models)


def _with_model_of(source: ModelSettings) -> Agent:
    return Agent(id=REVIEWER).model_copy(
        update={key: getattr(source, key) for key in ModelSettings.model_fields}
    )


def _top_agent(group: Group) -> Agent | None:
    """Return the supervisor, or else the first agent that has a model."""
    members = sorted(group.agents, key=lambda member: member.id != group.supervisor)
    for member in members:
        if isinstance(member, Agent) and not member.kind:
            return member
        nested = member.team if isinstance(member, Agent) else member
        if nested and (found := _top_agent(nested)):
            return found
    return None
