"""What a topology works with: a place in the journal, a workspace, shared state, and members to call on."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from orchestra.agents.controls import Control
from orchestra.agents.crew import Crew
from orchestra.agents.outcome import Outcome
from orchestra.core.effects import TaskEnded, TaskGiven
from orchestra.core.errors import AgentFailed, Suspension
from orchestra.core.workspace import Workspace
from orchestra.journal.scope import Scope
from orchestra.models.choice import Cap
from orchestra.team.schema import Agent, Group

T = TypeVar("T")
Member = Agent | Group
Work = Callable[[str], Awaitable[Outcome]]


@dataclass(frozen=True)
class Context:
    crew: Crew
    scope: Scope
    workspace: Workspace
    state: dict[str, Any]
    caps: tuple[Cap, ...] = ()
    may_fail: bool = False
    """Someone above will carry on if the work here fails."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What a topology keeps from one task to the next, such as its supervisor's seat."""

    def seat(
        self, member: Member, *, controls: Sequence[Control] = (), duty: str = "", may_fail: bool = False
    ) -> "Seat":
        """One invocation of a member. `controls` and `duty` are what the topology adds to an agent.

        With `may_fail`, or `on_error: continue`, the member's failure is an outcome instead of an error.
        """
        catches = may_fail or member.on_error == "continue"
        kind = "agent" if isinstance(member, Agent) else "workflow"
        cap = () if member.max_budget is None else (Cap(f"{kind} `{member.id}`", member.max_budget),)
        inner = replace(
            self,
            scope=self.scope.child(member.id),
            caps=(*self.caps, *cap),
            may_fail=self.may_fail or catches,
            memory={},
        )
        return Seat(inner, member, controls, duty, catches=catches)

    async def run(self, member: Member, task: str) -> Outcome:
        return await self.seat(member).give(task)

    async def run_all(self, jobs: Sequence[tuple[Member, str]], *, may_fail: bool = False) -> list[Outcome]:
        """Side by side, except that members who can write take turns."""
        turns = asyncio.Lock()

        async def work(seat: Seat, task: str) -> Outcome:
            if not self.writes(seat.member):
                return await seat.give(task)
            async with turns:
                return await seat.give(task)

        return await self.together([work(self.seat(each, may_fail=may_fail), task) for each, task in jobs])

    async def together(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """If one job suspends the run, the others finish the calls that they have paid for, and then stop."""

        async def watched(job: Awaitable[T]) -> T | Exception:
            try:
                return await job
            except Exception as error:
                if isinstance(error, Suspension):
                    self.crew.limits.suspension = self.crew.limits.suspension or error
                return error

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(watched(job)) for job in jobs]
        results: list[T] = []
        for result in (task.result() for task in tasks):
            if isinstance(result, Exception):
                raise self.crew.limits.suspension or result
            results.append(result)
        return results

    def writes(self, member: Member) -> bool:
        return any(self.crew.toolbox.writes(agent.tools or ()) for agent in agents_in(member))


class Seat:
    """A member in its place. An agent that is given a second task remembers the first."""

    def __init__(
        self,
        context: Context,
        member: Member,
        controls: Sequence[Control] = (),
        duty: str = "",
        *,
        catches: bool = False,
    ) -> None:
        self.context = context
        self.member = member
        self._controls = controls
        self._duty = duty
        self._catches = catches
        self._work: Work | None = None

    async def give(self, task: str) -> Outcome:
        # Members and topologies seat other members, so they can only be imported from here once we exist.
        from orchestra.agents.members import begin, brief

        context, member = self.context, self.member

        async def give() -> TaskGiven:
            return TaskGiven(context.crew.redact(brief(context, member, task)), context.workspace.head)

        given = await context.scope.effect("task", give, inputs=task, workspace=context.workspace)
        try:
            self._work = self._work or await begin(context, member, self._controls, self._duty)
            outcome = await self._work(given.text)
        except AgentFailed as failure:
            if not self._catches:
                raise
            outcome = Outcome(str(failure), failed=True)
        outcome = replace(outcome, files=await self._end(given, outcome))
        if member.output_key:
            context.state[member.output_key] = outcome.text
        return outcome

    async def _end(self, given: TaskGiven, outcome: Outcome) -> tuple[str, ...]:
        context = self.context

        async def end() -> TaskEnded:
            head = context.workspace.head
            files: tuple[str, ...] = ()
            if head != given.head and context.writes(self.member):
                changes = await asyncio.to_thread(context.crew.history.changes, given.head, head)
                files = tuple(change.path for change in changes)
            return TaskEnded(outcome.text, outcome.title, files, outcome.failed)

        return (await context.scope.effect("task_end", end, workspace=context.workspace)).files


def agents_in(member: Member) -> list[Agent]:
    if isinstance(member, Group):
        return list(member.all_agents())
    return [member, *(member.team.all_agents() if member.team else ())]
