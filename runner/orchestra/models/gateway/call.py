"""One model call of a program, which waits at the gateway until the runner answers it."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import takewhile

from orchestra.core.messages import Reply, Usage
from orchestra.core.model import Fault, ProviderError
from orchestra.models.gateway.api import HttpResponse
from orchestra.models.gateway.body import redacted
from orchestra.models.gateway.forwarder import Forwarder
from orchestra.models.gateway.request import CheckedRequest


class GatewayCall:
    """A checked call. The program sees nothing until `answer` or `refuse`."""

    def __init__(
        self, request: CheckedRequest, forwarder: Forwarder, redact: Callable[[str], str], window: int
    ) -> None:
        self.api = request.api.name
        self.model: str = request.body["model"]
        self.system, self.tools = request.system, request.tools
        self.messages = request.messages
        """The whole history."""
        self.new = tuple(takewhile(lambda each: not isinstance(each, Reply), reversed(self.messages)))[::-1]
        """The tool results and the user's text after the last reply."""
        self.place = next(reversed(list(request.places)), "")
        """Names the end of this request, and the same point in the later requests of its conversation."""
        self.outcome: asyncio.Future[HttpResponse] = asyncio.get_running_loop().create_future()
        """What the program gets. It is cancelled if the program hangs up."""
        self._request, self._forwarder, self._redact, self._window = request, forwarder, redact, window

    async def forward(self, added: Sequence[tuple[str, str]] = ()) -> Reply:
        """Buy the reply, raising what `AgentModel.complete` does. It is finished even if the program hangs up.

        `added` is every text that the runner has added to the conversation, each after its `place`.
        """
        return await self._forwarder.forward(self._request, added)

    def answer(self, reply: Reply) -> None:
        """Give the program a reply: one that was forwarded, now or in an earlier run, or plain text and calls."""
        api = self._request.api
        whole = (
            reply.raw["body"]
            if reply.raw.get("gateway") == api.name
            else redacted(api.rebuilt(reply, self.model), self._redact)
        )
        self._forwarder.learn(api, whole, reply.usage or Usage())
        self._end(api.answer(whole, self._request.body))

    def refuse(self, cause: str | Exception) -> None:
        """Say no, so that the program does not retry. After an overflow it may shorten its history and go on."""
        api = self._request.api
        if not isinstance(cause, ProviderError):
            self._end(api.error(api.refusal_status, self._redact(str(cause))))
        elif cause.fault is Fault.OVERFLOW:
            self._end(api.overflow(self._request.body, cause.limits.window or self._window))
        else:
            # The provider's own words can quote a part of the key, which no redaction would find.
            self._end(api.error(api.refusal_status, f"The call to the model failed: {cause.fault.value}."))

    def _end(self, answer: HttpResponse) -> None:
        if not self.outcome.done():
            self.outcome.set_result(answer)
