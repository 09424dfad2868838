"""The reviewer, which reads a change against its goal and sees nothing of the team's conversation."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from orchestra.agents.context import Context
from orchestra.agents.control_tools import FinalTool
from orchestra.agents.inbox import NoMessages
from orchestra.agents.loop import AgentLoop
from orchestra.agents.members import MAX_RESULT_LENGTH
from orchestra.agents.model_choice import choice_of
from orchestra.agents.optional_work import OptionalWork, Stopped
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.agents.tool_executor import ToolExecutor
from orchestra.config.schema import Agent, Team
from orchestra.core.effects import AgentStarted, ModelCalled, Previewed, TaskEnded, TaskGiven
from orchestra.core.errors import AgentFailed, AgentLimitReached, ToolError
from orchestra.core.notes import ProgressNote
from orchestra.core.proof import Review
from orchestra.core.spec import RunSpec
from orchestra.core.text import encodable, one_line
from orchestra.journal.scope import Scope
from orchestra.proof.review.brief import brief
from orchestra.proof.review.choose_model import REVIEWER, ReviewerChoice
from orchestra.proof.review.pictures import pictures_for_review
from orchestra.proof.verdict import Work

MAX_STEPS = 8
MAX_FINDINGS = 20
_MAX_FINDING_LENGTH = 1000
_TOOLS = ("read_file", "search", "list_files")


def submit_review(meets_goal: bool, findings: list[str] | None = None) -> Outcome:
    """End your review. `meets_goal` says whether the change does all that the goal asks. Each of `findings` is
    one problem, with its file and line; give none for a change that is right.
    """
    texts = [
        text for finding in findings or () if (text := one_line(encodable(finding), _MAX_FINDING_LENGTH))
    ]
    if not (meets_goal or texts):
        raise ToolError("`findings` is empty. Say what keeps the change from meeting the goal.")
    return Outcome("", signal="submit_review", data=Review(meets_goal, tuple(texts[:MAX_FINDINGS])))


class Reviewer:
    """Has a model review each new state of a run's change, and remembers its last review."""

    def __init__(
        self, spec: RunSpec, context: Context, optional: OptionalWork, choice: ReviewerChoice
    ) -> None:
        self._spec = spec
        self._context = context
        self._optional = optional
        self._choice = choice
        self._last: Review | None = None
        self._last_subject: object = None

    async def review(
        self, work: Work, team: Team, messages: Sequence[str], previewed: Previewed | None = None
    ) -> Work:
        """Return `work` with its review, or with the reason why there is none. `messages` are the user's."""
        context, commit = self._context, work.proof.commit if work.proof else self._spec.base
        subject = commit, work.weakenings, work.weakenings and work.test_changes, tuple(messages)
        if subject == self._last_subject:
            return replace(work, review=self._last)

        async def is_due() -> bool:
            return self._choice.is_reviewed(team, context.services.models)

        # A replay gets the original's answer, and then the replies of the original's reviewer.
        if not await context.remember("review_due", is_due):
            return work
        scope = context.scope.child(REVIEWER)
        found = await self._optional.run(
            lambda: self._read(self._choice.reviewer(team), scope, work, commit, messages, previewed)
        )
        if isinstance(found, Stopped):
            # A goal that was found unmet stays so until a reviewer says otherwise.
            unmet = self._last if self._last and not self._last.meets_goal else None
            return replace(work, review=unmet, no_review=found.reason)
        self._last, self._last_subject = found, subject
        return replace(work, review=found)

    async def _read(
        self,
        agent: Agent,
        scope: Scope,
        work: Work,
        commit: str,
        messages: Sequence[str],
        previewed: Previewed | None,
    ) -> Review:
        """Run the reviewer's agent loop on a commit, with read-only tools, and return its review."""
        services, spec, workspace = self._context.services, self._spec, self._context.workspace
        model = services.models.for_agent(choice_of(agent))
        output_limit = min(MAX_RESULT_LENGTH, model.context_window * 3 // 4)
        tools = await services.toolbox.tools(REVIEWER, _TOOLS if spec.sandbox else (), output_limit)
        submit = FinalTool(submit_review)
        about_pictures, pictures = pictures_for_review(previewed)

        async def give() -> TaskGiven:
            # If the team continued others' work, only its own part is reviewed.
            old = spec.start.commit if spec.start and len(spec.start.parents) == 1 else spec.base
            patch = await asyncio.to_thread(services.checkpoints.patch, old, commit, binary=False)
            diff = services.redact(patch.decode(errors="replace"))
            text = brief(spec.goal, messages, work, diff, model.context_window * 3 // 4)
            services.journal.note(ProgressNote("Reviewing the change against the goal"))
            return TaskGiven(services.redact(text + about_pictures), commit)

        async def start() -> AgentStarted:
            system = prompt("review", identity=f"`{REVIEWER}`", steps=str(MAX_STEPS))
            guidance = services.guidance and f"\n\n# The project's guidance\n\n{services.guidance.strip()}"
            return AgentStarted(
                services.redact(system + guidance), (*(tool.spec for tool in tools), submit.spec)
            )

        given = await scope.effect("task", give, inputs=commit)
        started = await scope.effect("start", start)
        # Steps are counted by an agent's id over the whole run, and each review has its own allowance.
        earlier = sum(
            event.agent == REVIEWER and event.path != scope.path
            for event in services.journal.of_kind(ModelCalled.kind)
        )
        loop = AgentLoop(
            replace(services, inbox=NoMessages(services.journal)),
            agent.model_copy(update={"max_steps": earlier + MAX_STEPS}),
            scope,
            model,
            (),
            started,
            ToolExecutor(services, scope, workspace, tools, [submit], output_limit),
            may_fail=False,
            media=pictures,
        )
        review = await _submitted(loop, given.text)

        async def end() -> TaskEnded:
            verdict = "The change meets the goal." if review.meets_goal else "The goal is not met."
            return TaskEnded("\n".join([verdict, *(f"- {finding}" for finding in review.findings)]))

        review = replace(review, findings=tuple(map(services.redact, review.findings)))
        await scope.effect("task_end", end)
        return review


async def _submitted(loop: AgentLoop, task: str) -> Review:
    """Return the review that the loop submits. If its turn ends without one, remind it once."""
    for text in (task, "[Runner] Call `submit_review` now, with what you have found."):
        try:
            outcome = await loop.turn(text)
        except AgentLimitReached:
            raise AgentFailed(f"The reviewer gave no review in its {MAX_STEPS} steps.") from None
        if isinstance(outcome.data, Review):
            return outcome.data
    raise AgentFailed("The reviewer did not call `submit_review`.")
