"""An agent's model settings, as the pool takes them."""

from orchestra.config.schema import Agent
from orchestra.models.choice import ModelChoice


def choice_of(agent: Agent) -> ModelChoice:
    return ModelChoice(
        agent.id,
        agent.provider,
        agent.model,
        agent.fallback or (),
        agent.account_id,
        agent.api,
        agent.context_window,
    )
