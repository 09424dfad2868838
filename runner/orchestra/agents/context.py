"""The API that topologies use to give tasks to their members."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

from orchestra.agents.control_tools import ControlTool
from orchestra.agents.outcome import Outcome
from orchestra.agents.services import RunServices
from orchestra.config.schema import Agent, Group
from orchestra.core.codec import to_data
from orchestra.core.effects import Announced, Checked, Checkpointed, Remembered, TaskEnded, TaskGiven
from orchestra.core.errors import AgentFailed, Suspension
from orchestra.core.media import Media
from orchestra.core.proof import Proof
from orchestra.core.workspace import Workspace
from orchestra.journal.scope import Scope
from orchestra.models.choice import Cap, CapKind

T = TypeVar("T")
Member = Agent | Group
Work = Callable[[str], Awaitable[Outcome]]
"""A started member: a function from a task to its outcome."""


class Members(Protocol):
    """The functions of `agents/members.py`. They use topologies, which use `Context`, so it is given them."""

    async def start_member(self, context: "Context", member: Member) -> Work: ...

    async def task_with_state(self, context: "Context", member: Member, task: str) -> str: ...

    async def run_all(
        self, context: "Context", jobs: Sequence[tuple[Member, str]], *, may_fail: bool
    ) -> list[Outcome]: ...


@dataclass(frozen=True)
class Context:
    """A position in the team: its part of the journal, its workspace and the shared state.

    A resumed run calls a topology again from the top. The methods here record their results, so that nothing
    is done or paid for twice.
    """

    services: RunServices
    members: Members
    scope: Scope
    workspace: Workspace
    state: MutableMapping[str, Any]
    caps: tuple[Cap, ...] = ()
    may_fail: bool = False
    """Whether an enclosing invocation will continue if the work here fails."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What a topology keeps from one task to the next, such as its supervisor's conversation."""
    controls: tuple[ControlTool, ...] = ()
    """The tools that the enclosing topologies add to agents here, such as `exit_loop`."""
    media: tuple[Media, ...] = ()
    """What each agent here is shown with its first task, besides the run's attachments."""

    def seat(
        self, member: Member, *, controls: Sequence[ControlTool] = (), may_fail: bool = False
    ) -> "Invocation":
        """Return a new conversation with a member, to which `give` sends tasks.

        `controls` are tools to add to its agents. With `may_fail`, or `on_error: continue`, the member's
        failure is returned as an outcome instead of raised.
        """
        catches = may_fail or member.on_error == "continue"
        kind: CapKind = "agent" if isinstance(member, Agent) else "workflow"
        cap = () if member.max_budget is None else (Cap(kind, member.id, member.max_budget),)
        inner = replace(
            self,
            scope=self.scope.child(member.id),
            caps=(*self.caps, *cap),
            may_fail=self.may_fail or catches,
            memory={},
            controls=(*self.controls, *controls),
        )
        return Invocation(inner, member, catches=catches)

    async def run(self, member: Member, task: str) -> Outcome:
        """Give a member one task in a new conversation."""
        return await self.seat(member).give(task)

    async def run_all(self, jobs: Sequence[tuple[Member, str]], *, may_fail: bool = False) -> list[Outcome]:
        """Run members in parallel from the current files and state, then merge both in the jobs' order."""
        return await self.members.run_all(self, jobs, may_fail=may_fail)

    async def remember(self, name: str, find: Callable[[], Awaitable[object]]) -> Any:
        """Call `find` and record its JSON result. A resumed run gets that result without the call."""

        async def perform() -> Remembered:
            return Remembered(to_data(await find()))

        return (await self.scope.effect(f"remember_{name}", perform)).value

    async def announce(self, text: str, *, warning: bool = False) -> None:
        """Show the user a line of progress. A warning also goes in the report."""

        async def say() -> Announced:
            return Announced(self.services.redact(text), warning)

        await self.scope.effect("announce", say)

    async def checkpoint(self) -> str:
        """Return a commit that holds the current files."""

        async def take() -> Checkpointed:
            await self.workspace.checkpoint(thorough=True)
            return Checkpointed(self.workspace.head)

        return await self._record_files("checkpoint", take)

    async def adopt(self, commit: str) -> None:
        """Replace the current files with those of `commit`."""

        async def restore() -> Checkpointed:
            await self.workspace.restore(commit)
            return Checkpointed(commit)

        await self._record_files("adopt", restore)

    async def check(self, commit: str, *asked: str) -> Proof:
        """Run the project's checks on `commit` in a fresh sandbox. `asked` counts as part of the goal."""

        async def verify() -> Checked:
            return Checked(await self.services.verifier.verify(commit, asked))

        return (await self.scope.effect("check", verify, inputs=commit)).proof

    async def _record_files(self, series: str, perform: Callable[[], Awaitable[Checkpointed]]) -> str:
        done = await self.scope.effect(series, perform, workspace=self.workspace, changes_files=True)
        await self.scope.settle()
        return done.commit

    async def together(self, jobs: Iterable[Awaitable[T]]) -> list[T]:
        """Await the jobs concurrently, and return their results in order.

        A failure cancels nothing. If one job suspends the run, the others finish the calls that they have
        paid for, and then stop.
        """

        async def watched(job: Awaitable[T]) -> T | Exception:
            try:
                return await job
            except Exception as error:
                if isinstance(error, Suspension):
                    self.services.limits.suspension = self.services.limits.suspension or error
                return error

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(watched(job)) for job in jobs]
        results: list[T] = []
        for result in (task.result() for task in tasks):
            if isinstance(result, Exception):
                raise self.services.limits.suspension or result
            results.append(result)
        return results

    def writes(self, member: Member) -> bool:
        """Return whether any agent in `member` can change files."""
        return any(self.services.toolbox.writes(agent.tools or ()) for agent in agents_in(member))


class Invocation:
    """One conversation with a member. An agent that is given a second task remembers the first."""

    def __init__(
        self, context: Context, member: Member, *, catches: bool = False, work: Work | None = None
    ) -> None:
        """With `catches`, a failure is returned as an outcome. `work` replaces the member's loop or topology."""
        self.context = context
        self.member = member
        self.catches = catches
        self._work = work

    async def give(self, task: str) -> Outcome:
        """Give the member a task, and return its outcome. The task's start and end are recorded."""
        context, member = self.context, self.member

        async def give() -> TaskGiven:
            text = await context.members.task_with_state(context, member, task)
            return TaskGiven(context.services.redact(text), context.workspace.head)

        given = await context.scope.effect("task", give, inputs=task, workspace=context.workspace)
        try:
            self._work = self._work or await context.members.start_member(context, member)
            outcome = await self._work(given.text)
            if outcome.failed:
                raise AgentFailed(outcome.text)
        except AgentFailed as failure:
            if not self.catches:
                raise
            outcome = Outcome(str(failure), failed=True)
            if member.on_error == "continue":
                await context.announce(f"Went on without `{member.id}`. {failure}", warning=True)
        outcome = replace(outcome, files=await self._end(given, outcome))
        if member.output_key:
            context.state[member.output_key] = outcome.output
        return outcome

    async def _end(self, given: TaskGiven, outcome: Outcome) -> tuple[str, ...]:
        """Record the end of a task, and return the paths that changed during it."""
        context = self.context

        async def end() -> TaskEnded:
            head = context.workspace.head
            files: tuple[str, ...] = ()
            if head != given.head and context.writes(self.member):
                changes = await asyncio.to_thread(context.services.checkpoints.changes, given.head, head)
                files = tuple(change.path for change in changes)
            return TaskEnded(
                outcome.text, outcome.title, files, outcome.failed, outcome.outcome, outcome.test_changes
            )

        return (await context.scope.effect("task_end", end, workspace=context.workspace)).files


def agents_in(member: Member) -> list[Agent]:
    """Return every agent in `member` at any depth, including `member` itself if it is one."""
    if isinstance(member, Group):
        return list(member.all_agents())
    return [member, *(member.team.all_agents() if member.team else ())]
