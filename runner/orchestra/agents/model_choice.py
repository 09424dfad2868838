"""Converts an agent's settings into a choice of model."""

from orchestra.config.schema import Agent
from orchestra.models.choice import ModelChoice


def choice_of(agent: Agent) -> ModelChoice:
    """Return the agent's model settings in the form that the model pool takes."""
    return ModelChoice(
        agent.id,
        agent.provider,
        agent.model,
        agent.fallback or (),
        agent.account_id,
        agent.api,
        agent.context_window,
    )
