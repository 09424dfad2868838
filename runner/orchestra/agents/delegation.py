"""The `delegate` tool, with which a supervisor gives tasks to its workers."""

from collections.abc import Sequence
from dataclasses import replace

from orchestra.agents.context import Context, Member
from orchestra.agents.control_tools import Handled
from orchestra.agents.limits import routing_limit_error
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.roster import roster
from orchestra.config.schema import Agent, Group
from orchestra.core.effects import Remembered
from orchestra.core.errors import ToolError
from orchestra.core.messages import ToolCall
from orchestra.core.notes import ArtifactWritten
from orchestra.core.text import clip, count, suggest
from orchestra.journal.scope import Scope
from orchestra.tools import artifacts
from orchestra.tools.function import FunctionTool

MAX_INLINE_REPLY = 16_000
_MAX_FILES_NAMED = 50


def delegate(agent: str, task: str) -> None:
    """Give a task to one of your workers, and get back its reply and the files that it changed."""


class Delegation:
    """Answers one supervisor's `delegate` calls. The calls of one reply run in parallel, as one round."""

    def __init__(self, context: Context, supervisor: Agent, workers: Sequence[Member], group: Group) -> None:
        self._context = context
        self._workers = {worker.id: worker for worker in workers}
        self._max_rounds = group.max_routing_loops
        self._rounds = 0
        self._tool = FunctionTool(delegate)
        self.spec = self._tool.spec
        when = (
            "Do the work yourself, unless a worker's role, a wide search or a second opinion is worth the cost."
            if context.services.toolbox.writes(supervisor.tools or ())
            else "Split the work into tasks, and delegate them."
        )
        self.prompt = prompt("supervisor", when=when, roster=roster(context, workers))
        """The part of the supervisor's system prompt that introduces its workers."""

    async def handle(self, calls: Sequence[ToolCall], scope: Scope) -> Sequence[Handled]:
        parsed = [self._parse(call) for call in calls]
        jobs = [job for job in parsed if not isinstance(job, ToolError)]
        if jobs:
            self._count_round()
        outcomes = iter(await replace(self._context, scope=scope).run_all(jobs, may_fail=True))
        return [
            job if isinstance(job, ToolError) else await self._report(job[0], next(outcomes), scope)
            for job in parsed
        ]

    def _parse(self, call: ToolCall) -> tuple[Member, str] | ToolError:
        try:
            arguments = self._tool.parse(call.arguments)
        except ToolError as error:
            return error
        name, task = arguments["agent"], arguments["task"]
        if name not in self._workers:
            return ToolError(f"You have no worker `{name}`. {suggest(name, self._workers)}")
        return (self._workers[name], task) if task.strip() else ToolError("`task` is empty.")

    def _count_round(self) -> None:
        if self._rounds >= self._max_rounds:
            raise routing_limit_error(
                "rounds of delegation", self._max_rounds, may_fail=self._context.may_fail
            )
        self._rounds += 1

    async def _report(self, worker: Member, outcome: Outcome, scope: Scope) -> Handled:
        """Return what the supervisor is told of a worker's outcome."""
        text = outcome.text
        if len(text) > MAX_INLINE_REPLY:
            name = await self._save(worker, text, scope)
            text = f"{clip(text, MAX_INLINE_REPLY // 4)}\n\n[Anyone can read it whole: read_file artifact:{name}]"
        if outcome.outcome and not outcome.failed:
            text += f"\n\n[Outcome: {outcome.outcome}]"
        if outcome.test_changes:
            text += f"\n\n[Its reason for changing tests or checks: {clip(outcome.test_changes, 2000)}]"
        if outcome.files:
            more = len(outcome.files) - _MAX_FILES_NAMED
            names = ", ".join(outcome.files[:_MAX_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
            text += f"\n\n[Files changed: {names}]"
        elif self._context.writes(worker):
            text += "\n\n[No files changed]"
        left = self._max_rounds - self._rounds
        if left <= 1:
            text += (
                f"\n[Runner] The limit on delegation is near: {count(left, 'round')} left. Plan to finish."
            )
        return ToolError(f"`{worker.id}` did not finish. {text}") if outcome.failed else text

    async def _save(self, worker: Member, text: str, scope: Scope) -> str:
        """Save a long reply as an artifact, and return its name."""

        async def save() -> Remembered:
            name = f"{worker.id}-reply-{len(scope.journal.payloads(ArtifactWritten)) + 1}.md"
            artifacts.save(scope.journal, worker.id, name, text)
            return Remembered(name)

        return str((await scope.effect("long_reply", save)).value)
