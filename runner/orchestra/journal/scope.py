"""Runs each effect at most once: a recorded result is returned, and anything else is done and recorded."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar, cast

from orchestra.core.codec import to_json
from orchestra.core.effects import Effect
from orchestra.core.events import Event
from orchestra.core.workspace import Workspace
from orchestra.journal.journal import Journal

R = TypeVar("R", bound=Effect | None)
StandIn = Callable[[str, Workspace | None], Awaitable[Effect | None]]
"""In a replay, returns the recorded result for a key, or None if the effect should really run."""


def key_of(path: str, series: str, number: int) -> str:
    """Return the key under which an effect is recorded."""
    return f"{path}:{series}:{number}"


class Scope:
    """A sequence of effects that happen one after another. Each piece of concurrent work needs its own child."""

    def __init__(
        self,
        journal: Journal,
        path: str = "",
        unsettled: "set[asyncio.Task[None]] | None" = None,
        stand_in: StandIn | None = None,
    ):
        self.journal = journal
        self._stand_in = stand_in
        self.path = path
        self._counts: Counter[str] = Counter()
        self._saving: asyncio.Task[None] | None = None
        self._unsettled = set() if unsettled is None else unsettled

    def child(self, name: str) -> "Scope":
        """Return a new scope below this one.

        Create children in an order that does not depend on timing, since their ordinals are part of their keys.
        """
        self._counts[f"/{name}"] += 1
        path = f"{self.path}/{name}#{self._counts[f'/{name}']}".lstrip("/")
        return Scope(self.journal, path, self._unsettled, self._stand_in)

    def last(self, series: str) -> Event:
        """Return the event of this scope's latest effect in a series that is not `exact`."""
        event = self.journal.recorded(key_of(self.path, series, self._counts[series]))
        if event is None:
            raise LookupError(f"No `{series}` has been recorded.")
        return event

    def position(self) -> dict[str, int]:
        """Return how many effects each series has had so far."""
        return dict(self._counts)

    def advance_to(self, position: Mapping[str, int]) -> None:
        """Skip the effects up to a recorded `position`."""
        self._counts |= Counter(position)

    async def effect(
        self,
        series: str,
        perform: Callable[[], Awaitable[R]],
        *,
        inputs: object = None,
        exact: bool = False,
        workspace: Workspace | None = None,
        changes_files: bool = False,
        overlaps: bool = False,
    ) -> R:
        """Return the recorded result of the next effect in `series`, or else call `perform` and record it.

        Each series is counted separately, so code that adds a new one still finds the old records. A result
        that was recorded for other `inputs` is still used, since later replies were built on it, unless `exact`
        is set. A result of None is not recorded.

        With `changes_files`, the result is returned at once and recorded later, together with a checkpoint.
        Only an effect that `overlaps` may start before that is done.
        """
        digest = hashlib.sha256(to_json(inputs).encode()).hexdigest()[:16]
        key = key_of(self.path, series, self._counts[series] + 1) + (f":{digest}" if exact else "")
        if event := self.journal.recorded(key):
            self._counts[series] += 1
            return cast(R, event.payload)

        if not overlaps:
            await self.settle()
        given = await self._stand_in(key, workspace) if self._stand_in else None
        result = cast(R, given) if given else await perform()
        if result is None:
            return result
        self._counts[series] += 1
        earlier = self._saving

        async def save() -> None:
            if earlier:
                await earlier
            place = {"path": self.path, "key": key, "digest": digest}
            if workspace:
                place["workspace"] = workspace.name
                if changes_files:
                    await workspace.checkpoint()
                    place["checkpoint"] = workspace.head
            self.journal.append(result, **place)

        # A task of its own: what has been paid for is saved even if the run is cancelled meanwhile.
        self._saving = asyncio.create_task(save())
        self._unsettled.add(self._saving)
        self._saving.add_done_callback(self._unsettled.discard)
        if not changes_files:
            await self.settle()
        return result

    async def settle(self) -> None:
        """Wait until this scope's last effect is in the journal."""
        if self._saving:
            await asyncio.shield(self._saving)

    async def settle_all(self) -> None:
        """Wait until the effects of every scope in the run are in the journal."""
        await asyncio.gather(*self._unsettled, return_exceptions=True)
