"""Which model reviews a run's change, if any."""

from orchestra.agents.model_choice import choice_of
from orchestra.config.model_choice import inherited
from orchestra.config.schema import Agent, Group, ModelSettings, Team
from orchestra.models.pool import ModelPool
from orchestra.models.recorded import RecordedModel
from orchestra.runs.extensions import Extensions

REVIEWER = "auto-review"


def reviewer_of(team: Team, extensions: Extensions) -> Agent:
    """The reviewer, on the model that `auto_review` names or else on the top agent's."""
    top = _top_agent(team) or team
    settings = {key: getattr(top, key) for key in ModelSettings.model_fields}
    return named_reviewer(team, extensions) or Agent(id=REVIEWER).model_copy(update=settings)


def is_reviewed(team: Team, extensions: Extensions, models: ModelPool) -> bool:
    """A person or a Python object reviews only when named, since its script may not expect the request."""
    if team.auto_review is not True or _is_recorded(extensions):
        return named_reviewer(team, extensions) is not None
    if (top := _top_agent(team)) is None:
        return False
    name = models.for_agent(choice_of(top)).name
    return name not in extensions.models and name.partition("/")[0] != "manual"


def named_reviewer(team: Team, extensions: Extensions) -> Agent | None:
    """The reviewer on the model that `auto_review` names."""
    if isinstance(team.auto_review, bool) or _is_recorded(extensions):
        return None
    agent = Agent(id=REVIEWER, model=team.auto_review)
    return agent.model_copy(update=inherited(agent, team))


def _is_recorded(extensions: Extensions) -> bool:
    models = extensions.models.values()
    return extensions.recording is not None or any(isinstance(each, RecordedModel) for each in models)


def _top_agent(group: Group) -> Agent | None:
    """The supervisor, or else the first agent that has a model."""
    members = sorted(group.agents, key=lambda member: member.id != group.supervisor)
    for member in members:
        if isinstance(member, Agent) and not member.kind:
            return member
        nested = member.team if isinstance(member, Agent) else member
        if nested and (found := _top_agent(nested)):
            return found
    return None
