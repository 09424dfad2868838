"""Records the pictures of a run's change, where the run has a plan for them."""

import asyncio
import re
from dataclasses import replace

from orchestra.agents.context import Context
from orchestra.core.browsing import Browsed
from orchestra.core.crash import describe
from orchestra.core.effects import Previewed
from orchestra.core.errors import ToolError
from orchestra.core.notes import ProgressNote
from orchestra.core.proof import Flag
from orchestra.core.spec import RunSpec
from orchestra.core.text import one_line
from orchestra.proof.preview.plan import Plan, plan_of

MAX_SECONDS = 1200.0
_REMOVAL = re.compile(
    r"\b(?:remove|delete|drop|retire|rename|move) (?:(?!(?:on|in|from|to|of|at|for)\b)[^\s.]{1,40} ){0,3}"
    r"(?:/\w|(?:page|route|url|endpoint|view)s?(?:[.,;\n]|$| (?:/|(?:to|and|at|for|from)\b)))"
    r"|\b(?:return|give|answer|respond)(?: with)?(?: an?)? 404\b",
    re.I,
)
"""A goal that may want an address to answer 404."""
_TIME_SHARE = 0.5
"""Of the run's remaining time, so that the review still fits."""


class Previewer:
    """Takes the pictures of each state of a change once. A failure is recorded, and never raised."""

    def __init__(self, spec: RunSpec, context: Context) -> None:
        self._spec = spec
        self._context = context
        self._taken: dict[tuple[Plan, str], Previewed] = {}
        self._last: Previewed | None = None

    @property
    def has_plan(self) -> bool:
        return self._plan() is not None

    async def preview(self, commit: str) -> Previewed | None:
        """Return the pictures of `commit`, and make them the last that are recorded. None if there is no plan."""
        if not (plan := self._plan()):
            return None
        known = self._taken.get((plan, commit))

        async def take() -> Previewed:
            return known or await self._take(plan, commit)

        if known is None or known is not self._last:
            self._last = self._taken[plan, commit] = await self._context.scope.effect(
                "preview", take, inputs=commit
            )
        return self._last

    def _plan(self) -> Plan | None:
        services = self._context.services
        # A resumed run must not see the steps that were taken in later rounds.
        end = self._context.scope.last("task_end").seq
        browsed = Browsed.all_in(event for event in services.journal.of_kind(Browsed.kind) if event.seq < end)
        return plan_of(services.team.preview, browsed) if self._spec.sandbox else None

    async def _take(self, plan: Plan, commit: str) -> Previewed:
        from orchestra.proof.preview.takes import compare

        services = self._context.services
        services.journal.note(ProgressNote("Taking pictures of the app before and after the change"))
        seconds = max(0.0, min(MAX_SECONDS, services.limits.seconds_left * _TIME_SHARE))
        try:
            async with asyncio.timeout(seconds):
                if self._spec.sandbox == "host":
                    # The team's own copy of the app holds the port.
                    await self._context.workspace.close_browsers()
                found = await compare(
                    plan, services.workspaces, services.toolbox.media, self._spec.base, commit
                )
        except TimeoutError:
            return Previewed(commit, (), f"They were not done in the {seconds:.0f} s that they had.")
        except Exception as error:
            problem = str(error) if isinstance(error, ToolError) else describe(error)
            return Previewed(commit, (), services.redact(problem))
        redact = services.redact
        redacted = (
            replace(
                each, name=redact(each.name), problem=redact(each.problem), breakage=redact(each.breakage)
            )
            for each in found
        )
        return Previewed(commit, tuple(redacted))


def breakages(previewed: Previewed, goal: str) -> tuple[Flag, ...]:
    """Return a flag for each way in which the app fails with the change and not without it."""
    screens = {each.breakage: each.name for each in reversed(previewed.comparisons) if each.breakage}
    if _REMOVAL.search(goal):
        screens = {
            how: name for how, name in screens.items() if not how.startswith("Request failed with 404")
        }
    return tuple(
        Flag(
            "app_broken",
            f"The app works without the change, and fails with it at {name}. {one_line(how, 1000)}",
        )
        for how, name in reversed(screens.items())
    )
