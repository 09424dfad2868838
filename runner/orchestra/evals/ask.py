"""Sends one prompt to one model, with no agent, repository or sandbox."""

import asyncio
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestra.agents.loop import DEFAULT_OUTPUT_TOKENS
from orchestra.agents.model_choice import choice_of
from orchestra.config.library import NoFiles
from orchestra.config.load import load_team
from orchestra.config.schema import Team
from orchestra.core.errors import LimitReached, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.messages import Reply, Stop, Usage, UserMessage
from orchestra.core.model import Model, Request
from orchestra.core.notes import Charged
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.text import encodable
from orchestra.evals.results import total_cost
from orchestra.evals.shared_budget import Share, with_budget
from orchestra.journal.store import new_id
from orchestra.models.spend_limits import run_limit
from orchestra.runs.prepare import MAX_GOAL_LENGTH
from orchestra.runs.resources import model_pool


@dataclass(frozen=True)
class Answer:
    """A model's reply to one prompt, with its tokens, cost and time."""

    model: str
    """As `provider/name`."""
    text: str
    stop: Stop = Stop.DONE
    """`cut` where the output limit or the budget ended it."""
    tokens: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0
    """With the charges for failed tries. None where the price is unknown."""
    seconds: float = 0.0


async def ask(
    prompt: str,
    *,
    system: str = "",
    history: Sequence[UserMessage | Reply] = (),
    models: Mapping[str, Model] | None = None,
    **settings: Any,
) -> Answer:
    """Send one prompt, after the earlier turns in `history`.

    `settings` (`model`, `max_budget`, `account_id`, `temperature`, `max_output_tokens`, ...) win over the
    user's own; no repository's are read. Raises `UsageError` before anything is spent, `ProviderError`, or
    another `OrchestraError` where the budget cannot pay for the call.
    """
    single_model = await SingleModel.of(settings, Extensions(models=models or {}))
    return await single_model.say(checked_prompt(prompt), Share(single_model.team.budget), system, history)


def checked_prompt(prompt: str) -> str:
    """Return the prompt, or raise `UsageError` if it is empty or too long."""
    if not prompt.strip():
        raise UsageError("The prompt is empty.")
    if len(prompt) > MAX_GOAL_LENGTH:
        raise UsageError(f"The prompt has {len(prompt):,} characters, and the limit is {MAX_GOAL_LENGTH:,}.")
    return prompt


@dataclass(frozen=True)
class SingleModel:
    """One model that is ready to call, held as a team of one agent."""

    team: Team
    extensions: Extensions

    @classmethod
    async def of(cls, settings: Mapping[str, Any], extensions: Extensions) -> "SingleModel":
        """Load the settings, and raise `UsageError` if the model cannot be used."""

        def load() -> Team:
            flags = {**settings, "topology": "hierarchical", "agents": [{"id": "prompt", "tools": []}]}
            team = load_team(NoFiles(), flags=flags, config=None, home=orchestra_home()).team
            model_pool("", team, extensions, orchestra_home())
            return team

        return cls(await asyncio.to_thread(load), extensions)

    async def say(
        self, prompt: str, allocation: Share, system: str = "", history: Sequence[UserMessage | Reply] = ()
    ) -> Answer:
        """Send a prompt and return the answer. Its cost is added to `allocation`, even if it fails."""
        costs: list[float | None] = []

        def note(payload: Payload) -> None:
            if isinstance(payload, Charged):
                costs.append(payload.cost_usd)
                allocation.add_assumed([payload.usage] if payload.cost_usd is None else [])

        team = await asyncio.to_thread(with_budget, self.team, allocation, allocation.left, self.extensions)
        agent, call_id = next(team.all_agents()), new_id()
        pool = await asyncio.to_thread(model_pool, call_id, team, self.extensions, orchestra_home(), (), note)
        redact = Redactor([*secret_values(os.environ), *pool.secrets()])
        try:
            model = pool.for_agent(choice_of(agent))
            request = Request(
                system=redact(encodable(system)) or "Answer the user.",
                messages=[
                    replace(message, text=redact(encodable(message.text)))
                    for message in (*history, UserMessage(prompt))
                ],
                max_output_tokens=agent.max_output_tokens
                or min(DEFAULT_OUTPUT_TOKENS, model.context_window // 4),
                temperature=agent.temperature,
                reasoning_effort=agent.reasoning_effort,
                provider_options=agent.provider_options,
                conversation=f"{call_id}/{agent.id}#1",
            )
            await pool.loaded()
            start = time.monotonic()
            reply = await model.complete(request)
            costs.append(reply.cost_usd)
            allocation.add_assumed([reply.usage] if reply.cost_usd is None else [])
            seconds = round(time.monotonic() - start, 3)
        except LimitReached as error:
            # Any other limit is an account's, which a larger allocation would not lift.
            raise (allocation.exhausted() if str(error).startswith(run_limit(0).title) else error) from None
        finally:
            await pool.close()
            allocation.pay(*costs)
        text = redact(encodable(reply.text))
        return Answer(reply.model, text, reply.stop, reply.usage or Usage(), total_cost(costs), seconds)
