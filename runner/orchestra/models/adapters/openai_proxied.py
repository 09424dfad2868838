"""One of OpenAI's reasoning models behind another server, which may offer it on either API.

A gateway that translates takes tools on Chat Completions. One that passes requests on to OpenAI needs
Responses for them, and one that has no Responses can only have the model's reasoning turned off.
"""

from dataclasses import replace

from orchestra.core.messages import Reply
from orchestra.core.model import Endpoint, Fault, Model, ProviderError, Request
from orchestra.models.adapters import openai_chat, openai_responses
from orchestra.models.profiles import openai_profile

_REFUSALS = (Fault.REJECTED, Fault.NO_TOOLS, Fault.UNKNOWN_MODEL)


def create(endpoint: Endpoint) -> Model:
    ways = [openai_chat.create(endpoint), openai_responses.create(endpoint)]
    profile = openai_profile(endpoint.name)
    if profile.chat_tools_need_no_reasoning and "none" in profile.efforts:
        ways.append(openai_chat.create(replace(endpoint, api="chat")))
    return _FirstAccepted(ways)


class _FirstAccepted:
    """Tries several adapters in turn, and stays with the one that worked. Only a free refusal moves it on."""

    def __init__(self, ways: list[Model]) -> None:
        self._ways = ways
        self._current = 0

    async def complete(self, request: Request) -> Reply:
        errors: list[ProviderError] = []
        for place in range(self._current, len(self._ways)):
            try:
                reply = await self._ways[place].complete(request)
            except ProviderError as error:
                if error.fault not in _REFUSALS or error.maybe_billed or error.usage or error.limits.output:
                    raise
                errors.append(error)
            else:
                self._current = max(self._current, place)
                return reply
        causes = list(dict.fromkeys(map(str, errors)))[:2]
        raise ProviderError(" On the other API: ".join(causes), errors[0].fault) from errors[0]

    async def close(self) -> None:
        for way in self._ways:
            await way.close()
