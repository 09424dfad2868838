"""All the models of one run."""

import asyncio
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from orchestra.core.accounts import Account, Price
from orchestra.core.errors import Problem, UsageError
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.messages import Reply
from orchestra.core.model import AgentModel, Endpoint, Model, Request
from orchestra.models.agent_model import FallbackState, RoutedModel
from orchestra.models.budget import Budget
from orchestra.models.choice import Cap, ModelChoice, Spend
from orchestra.models.client import ModelClient
from orchestra.models.pricing import Catalogue, price_advice
from orchestra.models.registry import BUILT_IN
from orchestra.models.retry import patience
from orchestra.models.routes import ModelResolver, ModelRoute


class ModelPool:
    """Gives each agent of a run its model. They share the run's budget and adapters."""

    def __init__(
        self,
        run_id: str,
        home: OrchestraHome,
        *,
        accounts: Iterable[Account] = (),
        prices: Mapping[str, Price] | None = None,
        max_budget: float,
        budget_is_set: bool,
        spent: Iterable[Spend] = (),
        note: Note,
        models: Mapping[str, Model] | None = None,
    ) -> None:
        """Create the pool.

        `spent` is every reply and charge in the journal; the caller closes its own `models`.
        """
        self._accounts = list(accounts)
        self._home, self._budget_is_set = home, budget_is_set
        catalogue = Catalogue(home, prices or {})
        self._resolver = ModelResolver(self._accounts, catalogue, models or {})
        self._budget = Budget(run_id, home, max_budget, spent, note, catalogue)
        self._client = ModelClient(self._budget, note, models or {})
        self._fallback_states: dict[ModelChoice, FallbackState] = {}
        self._first_needed: Endpoint | None = None

    def check(self, choices: Sequence[ModelChoice], capped: Collection[str] = ()) -> None:
        """Raise one `UsageError` with everything that is wrong with the choices. It blocks.

        `capped` are the agents that some `Cap` covers.
        """
        self._resolver.use_accounts_of(choices)
        problems: list[Problem] = []
        for choice in choices:
            try:
                routes = self._routes(choice, choice.agent in capped)
                self._first_needed = self._first_needed or routes[0].endpoint
            except UsageError as error:
                problems += error.problems
        try:
            patience()
        except UsageError as error:
            problems += error.problems
        if problems:
            raise UsageError(*dict.fromkeys(problems))

    async def start(self) -> None:
        """Begin to import the first agent's SDK, and charge what an interrupted process left unsettled."""
        if self._first_needed:
            self._client.load(self._first_needed)
        await self._budget.recover()

    async def loaded(self) -> None:
        """Wait for the first agent's SDK, for a caller that times its call. A failure shows in that call."""
        if self._first_needed:
            await asyncio.wait([self._client.load(self._first_needed)])

    def for_agent(self, choice: ModelChoice, caps: Sequence[Cap] = ()) -> AgentModel:
        routes = self._routes(choice, bool(caps))
        key = replace(choice, fallback=tuple(choice.fallback))
        state = self._fallback_states.setdefault(key, FallbackState(list(routes)))
        return RoutedModel(choice.agent, state, caps, self._client)

    def check_gateway(self, choice: ModelChoice, apis: Sequence[str], engine: str) -> str:
        """Return the API on which an engine can reach the agent's models, or raise `UsageError`. It blocks."""
        from orchestra.models.gateway.support import check_routes

        return check_routes(self.routes(choice), apis, engine)

    def routes(self, choice: ModelChoice) -> list[ModelRoute]:
        """Return the agent's model, then its fallbacks."""
        return self._resolver.routes(choice)

    async def attempt(self, agent: str, route: ModelRoute, request: Request) -> Reply:
        """Make one call within the budgets, with no retry and no fallback."""
        return await self._client.attempt(agent, route, (), request)

    def secrets(self) -> list[str]:
        """Return every provider's and account's key, whether or not this run uses it."""
        names = [
            name
            for provider in BUILT_IN.values()
            for name in (*provider.key_variables, *provider.secret_variables)
        ]
        names += [account.key_env for account in self._accounts if account.key_env]
        return [value for name in names if (value := os.environ.get(name, "").strip())]

    async def close(self) -> None:
        try:
            await self._client.close()
        finally:
            await self._budget.close()

    def _routes(self, choice: ModelChoice, capped: bool) -> list[ModelRoute]:
        routes = self._resolver.routes(choice)
        budgeted = capped or self._budget_is_set
        unpriced = [
            route for route in routes if not route.tiered_price and (budgeted or _has_budget(route.account))
        ]
        if unpriced:
            raise UsageError(*(_no_price(route, self._home) for route in unpriced))
        return routes


def _has_budget(account: Account | None) -> bool:
    return account is not None and (account.daily_budget, account.monthly_budget) != (None, None)


def _no_price(route: ModelRoute, home: OrchestraHome) -> Problem:
    cause = f"{route.name} has no known price, so the budget that you set cannot be kept."
    return Problem(cause, price_advice([route.name], home))
