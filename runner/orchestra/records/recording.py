"""The recorded answers that a replay uses in place of models, people and services. All else really runs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestra.core.effects import Effect
from orchestra.core.errors import Suspension
from orchestra.core.messages import Reply
from orchestra.core.model import AgentModel, Request
from orchestra.core.status import Status
from orchestra.core.workspace import Workspace
from orchestra.models.agent_model import FallbackState, RoutedModel
from orchestra.models.choice import Cap, ModelChoice
from orchestra.models.pool import ModelPool
from orchestra.models.routes import DEFAULT_WINDOW, ModelRoute

ENDED = "The recording goes no further."


class RecordingEnded(Suspension):
    """The replay has reached the point where the original run stopped."""

    status = Status.CANCELLED

    def __init__(self) -> None:
        super().__init__(ENDED)


@dataclass(frozen=True)
class Recording:
    """The results that a replay reuses, each by its effect's key."""

    answers: Mapping[str, Effect]
    ends: Collection[str] = ()
    """Tool calls that the original never finished. It may have been stopped because one of them hung."""
    edits: Mapping[str, str] = field(default_factory=dict)
    """The commits that a person added to the branch before a follow-up."""

    async def stand_in(self, key: str, workspace: Workspace | None) -> Effect | None:
        """Return the recorded result for `key`, or None if the effect should really run."""
        if key in self.ends:
            raise RecordingEnded
        if workspace and key in self.edits:
            await workspace.restore(self.edits[key])
        return self.answers.get(key)


class NoModels(ModelPool):
    """The model pool of a replay, which needs no key and cannot reach any provider."""

    def check(self, choices: Iterable[ModelChoice], capped: Collection[str] = ()) -> None:
        """Accept every model, since none is called."""

    def for_agent(self, choice: ModelChoice, caps: Sequence[Cap] = ()) -> AgentModel:
        route = ModelRoute(choice.model or "", None, None, None, choice.context_window or DEFAULT_WINDOW)
        return _Absent(choice.agent, FallbackState([route]), caps, self._client)


class _Absent(RoutedModel):
    """Ends the replay when the loop or an engine's gateway needs a reply that the recording lacks."""

    async def call(self, *arguments: object, **options: object) -> Reply:
        raise RecordingEnded

    async def complete(self, request: Request) -> Reply:
        raise RecordingEnded

    async def can_reply(self, calls: int, input_tokens: int) -> bool:
        return False
