"""Collects what the runner has to tell an agent before a step."""

from orchestra.agents.services import RunServices
from orchestra.config.schema import Agent


class Notices:
    """Tells one agent of near limits and of what fails on the base, each only once."""

    def __init__(self, services: RunServices, agent: Agent) -> None:
        self._services = services
        self._agent = agent
        self._warned: set[str] = set()

    def take(self, *others: str | None) -> str:
        """Return the new warnings, followed by `others`, as lines for the model."""
        warnings = self._services.limits.warnings(self._agent)
        if failures := self._services.base_failures():
            warnings["base"] = failures
        notices = [text for name, text in warnings.items() if name not in self._warned]
        self._warned.update(warnings)
        notices += filter(None, others)
        return self._services.redact("\n".join(f"[Runner] {notice}" for notice in notices))
