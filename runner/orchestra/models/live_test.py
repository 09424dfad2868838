"""One tool round trip with a real model: it must call a tool, and then repeat what the tool answered."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from orchestra.core.errors import LimitReached, RunFailed
from orchestra.core.messages import Reply, Stop, ToolResult, Usage, UserMessage
from orchestra.core.model import Fault, ProviderError, Request
from orchestra.core.spending import dollars
from orchestra.core.text import one_line
from orchestra.core.tool import ToolSpec
from orchestra.models.estimate import InputBound
from orchestra.models.registry import find_provider
from orchestra.models.routes import ModelRoute, key_variables

TIMEOUT_SECONDS = 120
# Enough for the smallest thinking budget, and a short answer after it.
_OUTPUT_TOKENS = 1500
_RESULT_TOKENS = 100
_TOOL = ToolSpec(
    "read_file",
    "Read a file.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
_SYSTEM = "This is a connection test. Be brief."
_TASK = UserMessage("Call read_file on code.txt. Then answer with the code that it holds.")
_NEEDS_TOOLS = "Choose a model that can call tools, or turn tool calling on in its server."
_REMEDIES = {
    Fault.TRANSIENT: "Check the network, any proxy, the base URL and the provider's status, then try again.",
    Fault.RATE_LIMIT: "Try again in a minute. A run waits for rate limits by itself.",
    Fault.QUOTA: "Check the account's billing and limits with the provider, or choose another model.",
    Fault.UNKNOWN_MODEL: "Check the model's name, and that this key may use it. `orchestra models --all` lists names.",
    Fault.OVERFLOW: "Give the model a larger context window in its server.",
    Fault.NO_TOOLS: _NEEDS_TOOLS,
}
_SETTINGS_REMEDY = (
    "Try without `api`, `reasoning_effort`, `temperature` and `provider_options`."
    " If it still fails, report this output as a bug."
)


@dataclass(frozen=True)
class ToolRoundTrip:
    """A test of one model, with the settings that an agent uses it with."""

    agent: str
    route: ModelRoute
    temperature: float | None
    reasoning_effort: str | None
    provider_options: dict[str, object]

    @property
    def worst_cost(self) -> float | None:
        """The most that the test can cost, or None if the price is unknown."""
        if not (tiered_price := self.route.tiered_price):
            return None
        request = self._request()
        first, output = InputBound().of(self.route.name, request), request.max_output_tokens
        second = first + output + _RESULT_TOKENS
        return tiered_price.worst_cost(Usage(first, output)) + tiered_price.worst_cost(Usage(second, output))

    async def run(self, attempt: Callable[[str, ModelRoute, Request], Awaitable[Reply]]) -> str:
        """Run the test, and return a line with its time and cost.

        Raises `RunFailed` with the cause and remedy.
        """
        started = time.monotonic()
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                replies = await self._round_trip(lambda request: attempt(self.agent, self.route, request))
        except TimeoutError:
            cause = f"{self.route.name}: no answer in {TIMEOUT_SECONDS} s."
            raise RunFailed(f"{cause}\n{_REMEDIES[Fault.TRANSIENT]}") from None
        except LimitReached as error:
            remedy = "Raise `max_budget`, or its account's budget."
            raise RunFailed(
                f"{self.route.name} was not tried, since the calls could pass a budget.\n{remedy}"
            ) from error
        except ProviderError as error:
            raise RunFailed(f"{error}\n{self._remedy(error.fault)}") from error
        costs = [reply.cost_usd for reply in replies if reply.cost_usd is not None]
        cost = dollars(sum(costs)) if len(costs) == len(replies) else "cost unknown"
        return f"{self.route.name} called a tool and read its result ({time.monotonic() - started:.1f} s, {cost})"

    async def _round_trip(self, ask: Callable[[Request], Awaitable[Reply]]) -> list[Reply]:
        request, code = self._request(), secrets.token_hex(3)
        first = await ask(request)
        if not any(call.name == _TOOL.name for call in first.calls):
            raise self._misbehaved("did not call the tool", first)
        results = [ToolResult(call.id, call.name, f"The code is {code}.") for call in first.calls]
        second = await ask(replace(request, messages=[_TASK, first, *results]))
        if code not in second.text.lower():
            raise self._misbehaved("did not repeat the tool's result", second)
        return [first, second]

    def _request(self) -> Request:
        thinking = self.provider_options.get("thinking")
        # Claude refuses an output limit below the thinking budget.
        budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
        limit = _OUTPUT_TOKENS + (budget if isinstance(budget, int) else 0)
        return Request(
            _SYSTEM,
            [_TASK],
            [_TOOL],
            min(limit, self.route.context_window // 2),
            self.temperature,
            self.reasoning_effort,
            self.provider_options,
            f"doctor/{self.agent}",
        )

    def _misbehaved(self, what: str, reply: Reply) -> RunFailed:
        said = one_line(reply.stop_detail or reply.text, 200) or "an empty reply"
        remedy = _NEEDS_TOOLS
        if reply.stop is Stop.CUT:
            remedy = "It used up this test's small output limit. Try with a lower `reasoning_effort`."
        return RunFailed(f"{self.route.name} {what}: {said}\n{remedy}")

    def _remedy(self, fault: Fault) -> str:
        if fault is not Fault.AUTH:
            return _REMEDIES.get(fault, _SETTINGS_REMEDY)
        provider = find_provider(self.route.name.partition("/")[0])
        variables = key_variables(provider, self.route.account) if provider else ()
        if variables:
            return (
                f"Set {' or '.join(variables)} to a key that is valid at this address and may use the model."
            )
        return "Sign in to the provider again, or give its account a `key_env`."
